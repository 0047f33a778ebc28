"""Sweeps and hyperparameter searches: planning, launching, resuming and ranking their jobs."""
