"""The base class of the methods that have one discriminator: GAN, InfoGAN and pix2pix."""

import copy
from dataclasses import dataclass

from torch import nn

from gan_cli.methods.adversarial import AdversarialLoss, Features, build_feature_heads
from gan_cli.methods.forward_cache import ForwardCache
from gan_cli.methods.method import Alternating, Batch, Parts, Terms


@dataclass(frozen=True)
class BatchFeatures:
    """The features of the real samples of `batch` and of the samples generated for it."""

    batch: Batch
    real: Features
    fake: Features


class SingleDiscriminatorMethod(Alternating):
    """Holds a generator, a discriminator with its backbone heads, and their adversarial loss."""

    def __init__(self, generator: nn.Module, discriminator: nn.Module, parts: Parts) -> None:
        super().__init__()
        # The order of these submodules is the order of the parameters and of the state dict.
        self.discriminator = discriminator
        self.augment = copy.deepcopy(parts.augment)
        self.heads = build_feature_heads(discriminator, parts)
        self.generator = generator

        self.shapes = parts.shapes
        self.backbone = parts.backbone
        self.critic_steps = parts.critic_steps
        self.adversarial_loss = AdversarialLoss(self, parts)
        self.forward_cache: ForwardCache[BatchFeatures] = ForwardCache()

    def get_discriminator_parameters(self) -> list[nn.Parameter]:
        """Return the parameters of the discriminator and of the backbone heads."""
        return [*self.discriminator.parameters(), *self.heads.parameters()]

    def after_discriminator(self, terms: Terms) -> None:
        """Apply the penalty's post-update hook and update the augmentation probability."""
        self.adversarial_loss.finish_discriminator_update(terms)
