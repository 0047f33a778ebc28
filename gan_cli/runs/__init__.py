"""The files of a run: its directory, checkpoints and records, and their migrations."""
