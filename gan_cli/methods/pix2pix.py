"""pix2pix (Isola et al. 2017): paired image translation with a conditional discriminator."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.config.components.models import Pix2PixModelOptions
from gan_cli.images.display import to_one_hot
from gan_cli.images.filters import compute_chroma_std
from gan_cli.methods.adversarial import Features
from gan_cli.methods.method import Batch, Parts, Terms
from gan_cli.methods.single_discriminator import BatchFeatures, SingleDiscriminatorMethod
from gan_cli.utils.errors import UserError

DEFAULT_OPTIONS = Pix2PixModelOptions()


def _validate_options(options: Pix2PixModelOptions, parts: Parts) -> None:
    """Raise a UserError if a loss in `options` lacks the backbone or the channels that it needs."""
    if options.matching and parts.backbone is None:
        raise UserError(
            f"model.matching={options.matching} needs a backbone. Add backbone=resnet18."
        )
    if options.colourfulness and parts.shapes.has_label_targets:
        raise UserError(
            f"model.colourfulness={options.colourfulness} needs RGB targets, but the targets are "
            "label maps. Remove it."
        )
    if options.colourfulness and parts.shapes.channels != 3:
        raise UserError(
            f"model.colourfulness={options.colourfulness} needs RGB targets, but the targets have "
            f"{parts.shapes.channels} channel(s). Remove it."
        )


@dataclass(frozen=True)
class _PairFeatures(BatchFeatures):
    """The features of a batch of pairs, with the generator's `output`, which may be logits."""

    output: Tensor


def _select_classes(logits: Tensor) -> Tensor:
    """Return the one-hot argmax of `logits` [batch, classes, height, width], in the same shape.

    Its gradient is that of the softmax (a straight-through estimator).

    A discriminator could tell probabilities from real label maps by their softness alone.
    """
    probabilities = logits.softmax(1)
    return to_one_hot(logits) + (probabilities - probabilities.detach())


class Pix2Pix(SingleDiscriminatorMethod):
    """Trains a generator to map the inputs `batch["a"]` to the targets `batch["b"]`.

    For label-map targets, the generator returns logits, and cross-entropy replaces the L1 loss.
    """

    def __init__(self, parts: Parts, options: Pix2PixModelOptions = DEFAULT_OPTIONS) -> None:
        _validate_options(options, parts)
        generator, discriminator = parts.networks(parts.shapes)
        super().__init__(generator, discriminator, parts)
        if domains := parts.shapes.domains:
            self.augment.domains = (domains["b"], domains["a"])
        self.reconstruction_weight = options.reconstruction
        self.matching_weight = options.matching
        self.colorfulness_weight = options.colourfulness

    def compute_mean_logit(self, batch: Batch) -> Tensor:
        """Return the discriminator's scalar mean logit on the real pairs in `batch`."""
        pairs = torch.cat([batch["b"], batch["a"]], 1)
        return self.adversarial_loss.compute_mean_logit(pairs, batch["b"])

    def discriminator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return the discriminator's scalar losses and statistics on `batch`, caching the fakes."""
        self.forward_cache.clear()
        features = self._compute_features(batch)
        self.forward_cache.store(features)
        return self.adversarial_loss.compute_discriminator_terms_from_features(
            features.real, features.fake
        )

    def generator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return the generator's scalar losses on `batch`, and no statistics.

        They are the adversarial and reconstruction losses and, if enabled, feature matching and
        colorfulness.
        """
        features = cast(_PairFeatures, self.forward_cache.pop() or self._compute_features(batch))
        target = features.real[0][:, : self.shapes.channels]
        if self.shapes.has_label_targets:
            output = features.output
            pixel_loss = F.cross_entropy(output, target)
        else:
            output = features.fake[0][:, : self.shapes.channels]
            pixel_loss = F.l1_loss(output, target)
        sample_losses = self.adversarial_loss.compute_generator_loss_from_features(
            features.fake, features.real
        )
        losses = {
            "g_loss": sample_losses.mean(),
            "reconstruction": self.reconstruction_weight * pixel_loss,
        }
        if self.matching_weight:
            level_errors = [
                F.l1_loss(fake, real)
                for fake, real in zip(features.fake[1:], features.real[1:], strict=True)
            ]
            losses["matching"] = self.matching_weight * torch.stack(level_errors).mean()
        if self.colorfulness_weight:
            # Without this term, gray minimizes the other losses wherever the color is ambiguous.
            chroma_difference = compute_chroma_std(output) - compute_chroma_std(target)
            losses["colourfulness"] = self.colorfulness_weight * chroma_difference.abs()
        return losses, {}

    def _compute_features(self, batch: Batch) -> _PairFeatures:
        """Translate the inputs, and return the features of the generated and the real pairs."""
        inputs = batch["a"]
        output = self.generator(inputs)
        fake = _select_classes(output) if self.shapes.has_label_targets else output
        fake_features = self._extract_pair_features(fake, inputs)
        real_features = self._extract_pair_features(batch["b"], inputs)
        return _PairFeatures(batch=batch, real=real_features, fake=fake_features, output=output)

    def _extract_pair_features(self, outputs: Tensor, inputs: Tensor) -> Features:
        """Return the features of `outputs` and `inputs`, each [batch, channels, height, width].

        Level 0 concatenates their channels, so both get the same augmentation. The backbone reads
        only `outputs`.
        """
        return self.adversarial_loss.extract_features(torch.cat([outputs, inputs], 1), outputs)
