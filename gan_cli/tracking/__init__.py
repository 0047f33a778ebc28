"""Logging of a run's config, metrics and sample grids to TensorBoard, W&B, MLflow or a plug-in."""

from gan_cli.tracking.tracker import Tracked, Tracker

__all__ = ["Tracked", "Tracker"]
