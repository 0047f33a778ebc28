"""The training of one run, independent of its method. `run.run_training` is the entry point."""
