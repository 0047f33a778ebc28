"""Optimizers: Adam, RMSprop, SGD, SOAP, and an adapter for those that plug-ins register."""
