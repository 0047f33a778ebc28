"""Adversarial losses and discriminator penalties, as plain functions of tensors."""

from gan_cli.objectives.losses import Loss
from gan_cli.objectives.penalties import Penalty, Scored, gradient_norms

__all__ = ["Loss", "Penalty", "Scored", "gradient_norms"]
