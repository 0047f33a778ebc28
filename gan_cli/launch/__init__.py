"""Parsing a gan-train command line into a typed command, and executing that command."""
