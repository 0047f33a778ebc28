"""Scoring and rendering of a generator's samples, during training and in gan-eval."""
