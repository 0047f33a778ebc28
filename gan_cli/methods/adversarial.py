"""The adversarial loss of one discriminator, with its penalty, augmentation and backbone heads."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Protocol, cast

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from gan_cli.data.augmentation import Augmentation
from gan_cli.methods.method import Parts, Terms
from gan_cli.nets.base import has_batch_norm
from gan_cli.nets.heads import FeatureHead
from gan_cli.objectives import Scored
from gan_cli.utils.errors import UserError

# Maps (one level of Features, labels if any) to logits [batch] or [batch, patches].
Critic = Callable[..., Tensor]
# Level 0 holds the samples. Each further level holds a standardized backbone feature map of them.
Features = list[Tensor]


class DiscriminatorModules(Protocol):
    """The module that registers, and so saves, the networks that an `AdversarialLoss` uses."""

    discriminator: nn.Module
    augment: Augmentation
    heads: nn.ModuleList


def build_feature_heads(discriminator: nn.Module, parts: Parts) -> nn.ModuleList:
    """Return one head per level of `parts.backbone`, with batch norm if `discriminator` has it."""
    backbone = parts.backbone
    if backbone is None:
        return nn.ModuleList()
    norm = "batch" if has_batch_norm(discriminator) else "none"
    return nn.ModuleList(
        FeatureHead(statistics, backbone.head_width, norm, parts.shapes.classes)
        for statistics in backbone.feature_statistics
    )


class AdversarialLoss:
    """Computes the generator's and the discriminator's losses for one discriminator.

    With a backbone, each feature level has a head that is trained with the same loss. The penalty
    then bounds each head's gradient with respect to its own features, and all terms are averaged
    over the levels.

    Args:
        modules: The owner of the networks. This class is not an `nn.Module` and adds nothing to
            the state dict. It looks the networks up on every call, so that a Method subclass can
            replace its `discriminator` after construction.
        parts: Provides the loss, the penalty and the backbone.
    """

    def __init__(self, modules: DiscriminatorModules, parts: Parts) -> None:
        self.modules = modules
        self.loss = parts.loss
        self.penalty = parts.penalty
        self.backbone = parts.backbone

        uses_batch_norm = has_batch_norm(modules.discriminator)
        if uses_batch_norm and self.penalty.term:
            raise UserError(
                "A gradient penalty is incompatible with batch norm in the discriminator, because "
                "each logit would depend on the whole batch. Use penalty=none or, in a run that "
                "starts from scratch, remove the batch norm (net.d_norm=none for built-in nets)."
            )
        # One forward pass over both batches is faster, unless only one of them is differentiated.
        self.use_joint_forward = not uses_batch_norm and len(self.penalty.differentiates) != 1

    def compute_logits(self, samples: Tensor, *labels: Tensor) -> Tensor:
        """Augment `samples` [batch, ...], and return their logits, [batch] or [batch, patches].

        A penalty differentiates this function, so its gradient is with respect to unaugmented
        samples.
        """
        # Fused attention kernels have no second derivative, which a penalty needs.
        with sdpa_kernel(SDPBackend.MATH) if self.penalty.term else contextlib.nullcontext():
            logits = self.modules.discriminator(self.modules.augment(samples), *labels).float()
        return logits.reshape(len(samples), -1).squeeze(1)

    def extract_features(self, samples: Tensor, backbone_input: Tensor | None = None) -> Features:
        """Return `samples` [batch, ...], then one standardized feature map per backbone level.

        Each map is [batch, channels, height, width]. The backbone reads the images `backbone_input`
        if they are given, and otherwise the augmented `samples`.
        """
        if self.backbone is None:
            return [samples]
        if backbone_input is None:
            backbone_input = self.modules.augment(samples)
        features = [samples]
        for head, feature_map in zip(
            self.modules.heads, self.backbone(backbone_input), strict=True
        ):
            features.append(cast(FeatureHead, head).standardize(feature_map))
        return features

    def compute_mean_logit(
        self, samples: Tensor, backbone_input: Tensor, *labels: Tensor
    ) -> Tensor:
        """Return the scalar mean logit of unaugmented `samples` [batch, ...] over all levels.

        `backbone_input` holds the channels of `samples` that a backbone reads.
        """
        features = self.extract_features(samples, backbone_input)
        networks = [self.modules.discriminator, *self.modules.heads]
        level_means = [
            network(inputs, *labels).float().mean()
            for network, inputs in zip(networks, features, strict=True)
        ]
        return _average_tensors(level_means)

    def compute_discriminator_terms(
        self, real: Tensor, fake: Tensor, *labels: Tensor
    ) -> tuple[Terms, Terms]:
        """Return the discriminator's scalar losses and statistics on `real` and `fake`.

        Both are samples [batch, ...], and each of `labels` is [batch].
        """
        with torch.no_grad():
            real_features = self.extract_features(real)
            fake_features = self.extract_features(fake)
        return self.compute_discriminator_terms_from_features(real_features, fake_features, *labels)

    def compute_discriminator_terms_from_features(
        self, real: Features, fake: Features, *labels: Tensor
    ) -> tuple[Terms, Terms]:
        """Return the discriminator's scalar losses and statistics, averaged over the levels.

        `real` and `fake` are results of `extract_features`, and each of `labels` is [batch].
        """
        level_losses = []
        level_statistics = []
        for critic, real_inputs, fake_inputs in zip(self._get_critics(), real, fake, strict=True):
            losses, statistics = self._compute_level_terms(critic, real_inputs, fake_inputs, labels)
            level_losses.append(losses)
            level_statistics.append(statistics)
        return average_terms(level_losses), average_terms(level_statistics)

    def compute_generator_loss(self, fake: Tensor, real: Tensor, *labels: Tensor) -> Tensor:
        """Return the generator's loss [batch] on the samples `fake` [batch, ...].

        `real` has the same shape, and is read only if the loss has `generator_needs_real`.
        """
        with torch.no_grad():
            real_features = self.extract_features(real) if self.loss.generator_needs_real else []
        fake_features = self.extract_features(fake)
        return self.compute_generator_loss_from_features(fake_features, real_features, *labels)

    def compute_generator_loss_from_features(
        self, fake: Features, real: Features, *labels: Tensor
    ) -> Tensor:
        """Return the generator's loss [batch], averaged over the feature levels.

        `real` is read only if the loss has `generator_needs_real`.
        """
        level_losses = []
        for level, critic in enumerate(self._get_critics()):
            fake_logits = critic(fake[level], *labels)
            if self.loss.generator_needs_real:
                with torch.no_grad():
                    real_logits = critic(real[level], *labels)
                loss = self.loss.generator(real_logits, fake_logits)
            else:
                loss = self.loss.generator(fake_logits)
            level_losses.append(_average_patches(loss))
        return _average_tensors(level_losses)

    def finish_discriminator_update(self, terms: Terms) -> None:
        """Run the penalty's `after_update` hook, and adapt ADA to `terms["real_sign"]`."""
        if self.penalty.after_update:
            for network in (self.modules.discriminator, *self.modules.heads):
                self.penalty.after_update(network)
        if self.modules.augment.is_adaptive:
            self.modules.augment.update_probability(terms["real_sign"])

    def _get_critics(self) -> list[Critic]:
        """Return the function that computes the logits of each level of `Features`."""
        return [self.compute_logits, *self.modules.heads]

    def _compute_level_terms(
        self, critic: Critic, real: Tensor, fake: Tensor, labels: Sequence[Tensor]
    ) -> tuple[Terms, Terms]:
        """Return the scalar losses and statistics of `critic` on `real` and `fake` [batch, ...]."""
        real = real.detach().requires_grad_("real" in self.penalty.differentiates)
        fake = fake.detach().requires_grad_("fake" in self.penalty.differentiates)
        if self.use_joint_forward:
            logits = critic(torch.cat([real, fake]), *(label.repeat(2) for label in labels))
            real_logits, fake_logits = logits.chunk(2)
        else:
            real_logits = critic(real, *labels)
            fake_logits = critic(fake, *labels)

        losses = {"d_loss": self.loss.discriminator(real_logits, fake_logits).mean()}
        if self.penalty.term:
            scored = Scored(
                critic=lambda samples: _average_patches(critic(samples, *labels)),
                real=real,
                fake=fake,
                real_scores=_average_patches(real_logits),
                fake_scores=_average_patches(fake_logits),
            )
            losses["penalty"] = self.penalty.term(scored).mean()
        return losses, self._compute_statistics(real_logits, fake_logits, losses["d_loss"])

    @torch.no_grad()
    def _compute_statistics(
        self, real_logits: Tensor, fake_logits: Tensor, discriminator_loss: Tensor
    ) -> Terms:
        """Return scalar statistics of `real_logits` and `fake_logits`, [batch] or [batch, patches].

        They are the mean logits and, where applicable, the divergence estimate and ADA's
        statistics.
        """
        statistics = {"d_real": real_logits.mean(), "d_fake": fake_logits.mean()}
        if self.loss.estimates:
            statistics[self.loss.estimates] = self.loss.estimate(discriminator_loss)
        if self.modules.augment.is_adaptive:
            threshold: Tensor | float | None = self.loss.undecided
            if threshold is None:
                threshold = (statistics["d_real"] + statistics["d_fake"]) / 2
            statistics["real_sign"] = (real_logits - threshold).sign().mean()
            statistics["augment_p"] = self.modules.augment.probability.clone()
        return statistics


def average_terms(terms_list: Sequence[Terms]) -> Terms:
    """Return the mean of each term over `terms_list`, whose items have the same keys."""
    return {name: _average_tensors([terms[name] for terms in terms_list]) for name in terms_list[0]}


def _average_tensors(tensors: list[Tensor]) -> Tensor:
    return torch.stack(tensors).mean(0) if len(tensors) > 1 else tensors[0]


def _average_patches(values: Tensor) -> Tensor:
    """Reduce [batch, patches] to [batch], and return a [batch] tensor unchanged."""
    return values.mean(1) if values.ndim == 2 else values
