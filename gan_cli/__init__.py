"""Train generative adversarial networks. Importing this package does not import torch."""

from gan_cli.api import Run, load, train
from gan_cli.config.registry import register
from gan_cli.utils.errors import TrainingError, UserError

__all__ = ["Run", "TrainingError", "UserError", "load", "register", "train"]
