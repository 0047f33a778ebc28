"""The console commands. Each module parses its arguments and delegates to the lower layers."""
