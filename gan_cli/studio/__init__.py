"""The local web application of gan-studio: its server, its backends and its page."""
