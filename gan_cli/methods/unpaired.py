"""The base class of CycleGAN and XGAN: two unpaired domains, each with its own discriminator."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gan_cli.methods.adversarial import (
    AdversarialLoss,
    Features,
    average_terms,
    build_feature_heads,
)
from gan_cli.methods.forward_cache import ForwardCache
from gan_cli.methods.method import Alternating, Batch, Parts, Terms
from gan_cli.nets.translation import DIRECTIONS, Translator
from gan_cli.utils.errors import UserError

DOMAINS = ("a", "b")
# These are also logged per domain, because each discriminator overfits at a different rate.
ADA_STATISTICS = ("real_sign", "augment_p")


@dataclass(frozen=True)
class Translation:
    """The generator's output for one direction.

    Attributes:
        images: The translated images, [batch, channels, height, width].
        compute_auxiliary_losses: Returns the method's non-adversarial losses for this direction.
            It is deferred because only the generator phase needs them.
    """

    images: Tensor
    compute_auxiliary_losses: Callable[[], Terms]


@dataclass(frozen=True)
class TranslationFeatures:
    """A translation with its features and those of the real images of `target_domain`."""

    translation: Translation
    target_domain: str
    real: Features
    fake: Features


class DomainDiscriminator(nn.Module):
    """The discriminator, augmentation state and backbone heads of one domain."""

    def __init__(self, discriminator: nn.Module, parts: Parts, domain: str) -> None:
        super().__init__()
        self.discriminator = discriminator
        self.augment = copy.deepcopy(parts.augment)
        if domain in parts.shapes.domains:
            self.augment.domains = (parts.shapes.domains[domain],)
        self.heads = build_feature_heads(discriminator, parts)


class UnpairedTranslationMethod(Alternating):
    """Trains a translator between domains "a" and "b", summing the losses of both directions."""

    generator: Translator

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.shapes = parts.shapes
        self.critic_steps = parts.critic_steps
        self.generator, discriminators = parts.networks(parts.shapes)
        if not isinstance(self.generator, Translator):
            raise UserError(
                "This model translates between two domains, but the net's generator, "
                f"{type(self.generator).__name__}, is not a translator. "
                "Use net=cyclegan or net=xgan."
            )
        domain_modules = {
            domain: DomainDiscriminator(discriminators[domain], parts, domain) for domain in DOMAINS
        }
        self.discriminator = nn.ModuleDict(domain_modules)
        self.adversarial_losses = {
            domain: AdversarialLoss(modules, parts) for domain, modules in domain_modules.items()
        }
        self.forward_cache: ForwardCache[list[TranslationFeatures]] = ForwardCache()

    def translate_batch(self, batch: Batch, source_domain: str, target_domain: str) -> Translation:
        """Return the translation of `batch[source_domain]` to `target_domain`."""
        raise NotImplementedError

    def select_discriminator_fakes(self, fake: Tensor, domain: str) -> Tensor:
        """Return the fakes [batch, channels, height, width] for the discriminator of `domain`.

        The default is `fake` itself.
        """
        return fake

    def discriminator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return both discriminators' summed losses and mean statistics, and cache the fakes."""
        self.forward_cache.clear()
        direction_features = self._compute_features(batch)
        self.forward_cache.store(direction_features)

        domain_losses = []
        domain_statistics = []
        ada_statistics: Terms = {}
        for features in direction_features:
            losses, statistics = self._compute_discriminator_terms(features)
            domain_losses.append(losses)
            domain_statistics.append(statistics)
            for name in ADA_STATISTICS:
                if name in statistics:
                    ada_statistics[f"{name}_{features.target_domain}"] = statistics[name]
        return _sum_directions(domain_losses), average_terms(domain_statistics) | ada_statistics

    def generator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return the scalar losses on `batch`, summed over both directions, and no statistics."""
        direction_features = self.forward_cache.pop() or self._compute_features(batch)
        direction_losses = []
        for features in direction_features:
            adversarial_loss = self.adversarial_losses[features.target_domain]
            sample_losses = adversarial_loss.compute_generator_loss_from_features(
                features.fake, features.real
            )
            losses = {"g_loss": sample_losses.mean()}
            direction_losses.append(losses | features.translation.compute_auxiliary_losses())
        return _sum_directions(direction_losses), {}

    def compute_mean_logit(self, batch: Batch) -> Tensor:
        """Return the scalar mean of both discriminators' logits on the real images in `batch`."""
        logit_a = self.adversarial_losses["a"].compute_mean_logit(batch["a"], batch["a"])
        logit_b = self.adversarial_losses["b"].compute_mean_logit(batch["b"], batch["b"])
        return (logit_a + logit_b) / 2

    def after_discriminator(self, terms: Terms) -> None:
        """Finish each discriminator's update, using the ADA statistic of its own domain."""
        for domain, adversarial_loss in self.adversarial_losses.items():
            domain_terms = dict(terms)
            if adversarial_loss.modules.augment.is_adaptive:
                domain_terms["real_sign"] = terms[f"real_sign_{domain}"]
            adversarial_loss.finish_discriminator_update(domain_terms)

    def _compute_features(self, batch: Batch) -> list[TranslationFeatures]:
        """Translate `batch` in both directions, and return the features for each direction."""
        direction_features = []
        for source_domain, target_domain in DIRECTIONS:
            adversarial_loss = self.adversarial_losses[target_domain]
            translation = self.translate_batch(batch, source_domain, target_domain)
            fake = adversarial_loss.extract_features(translation.images)
            real = adversarial_loss.extract_features(batch[target_domain])
            direction_features.append(
                TranslationFeatures(translation, target_domain, real=real, fake=fake)
            )
        return direction_features

    def _compute_discriminator_terms(self, features: TranslationFeatures) -> tuple[Terms, Terms]:
        """Return the losses and statistics of the discriminator of `features.target_domain`."""
        adversarial_loss = self.adversarial_losses[features.target_domain]
        images = features.translation.images
        fake = features.fake
        with torch.no_grad():
            selected_images = self.select_discriminator_fakes(images, features.target_domain)
            if selected_images is not images:
                fake = adversarial_loss.extract_features(selected_images)
        return adversarial_loss.compute_discriminator_terms_from_features(features.real, fake)


def _sum_directions(direction_losses: list[Terms]) -> Terms:
    """Return the sum of each loss over the two translation directions."""
    forward_losses, reverse_losses = direction_losses
    return {name: forward_losses[name] + reverse_losses[name] for name in forward_losses}
