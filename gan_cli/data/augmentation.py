"""Differentiable augmentation of all discriminator inputs, both real and generated.

The transforms are those of DiffAugment (Zhao et al. 2020), which always applies them. ADA (Karras
et al. 2020) applies each with a probability that tracks the discriminator's overfitting. "light"
has no cutout and no zero padding, so a pretrained backbone still receives natural images.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from gan_cli.config.components.data import AdaAugmentOptions
from gan_cli.config.domain_description import DomainDescription
from gan_cli.data.transforms import adjust_color, shift_and_cutout, shift_and_flip

DIFFAUGMENT_TRANSFORM_COUNT = 5  # brightness, saturation, contrast, shift and cutout
ADA_INTERVAL = 4  # discriminator updates between adjustments of the probability
ADA_MAX_PROBABILITY = 0.8  # above it, Karras et al. saw transforms leak into generated images
# At 0.5, the generator would get no information about the true orientation of the images.
LIGHT_FLIP_PROBABILITY = 0.35


class Augmentation(nn.Module):
    """The base class of augmentations. It applies `transform`, or nothing if that is None.

    Every augmentation has ADA's buffers, so that a resumed run can switch to another one.

    Attributes:
        is_adaptive: Whether `update_probability` must be called after each discriminator update.
        batch_size: The run's batch size, with which ADA counts the images it has seen.
        domains: The domains whose channels a sample concatenates, if they have descriptions.
    """

    probability: Tensor
    sign_sum: Tensor
    updates: Tensor
    is_adaptive = False
    batch_size = 1
    domains: Sequence[DomainDescription] = ()

    def __init__(self, transform: Callable[[Tensor], Tensor] | None = None) -> None:
        super().__init__()
        self.transform = transform
        for name in ("probability", "sign_sum", "updates"):
            self.register_buffer(name, torch.zeros(()))

    def forward(self, samples: Tensor, group_count: int = 1) -> Tensor:
        """Augment `samples`, [batch, ...], which are `group_count` concatenated equal batches.

        A built-in augmentation uses the same random parameters for each of those batches.
        A plug-in's `transform` samples its own parameters.
        """
        return samples if self.transform is None else self.transform(samples)

    def augment_pair(self, first_batch: Tensor, second_batch: Tensor) -> tuple[Tensor, ...]:
        """Return both batches, each [batch, ...], augmented as two groups in one `forward` call."""
        return self(torch.cat([first_batch, second_batch]), group_count=2).chunk(2)

    def update_probability(self, real_sign: Tensor) -> None:
        """Adapt to `real_sign`, the mean sign of the discriminator's logits on real samples."""
        raise NotImplementedError


class LightAugmentation(Augmentation):
    """DiffAugment's color jitter at half strength, a shift with reflection padding, and a flip."""

    def forward(self, samples: Tensor, group_count: int = 1) -> Tensor:
        uniform = _sample_uniform(6, samples, group_count)[..., None]
        brightness, saturation, contrast = ((uniform[:3] - 0.5) / 2).view(3, -1, 1, 1, 1)
        images = adjust_color(
            samples.contiguous(), brightness, 1 + 2 * saturation, 1 + contrast, self.domains
        )
        return shift_and_flip(images, uniform[3:5], uniform[5] < LIGHT_FLIP_PROBABILITY)


class DiffAugment(Augmentation):
    """Color jitter, a shift and a cutout, all applied to every image."""

    def forward(self, samples: Tensor, group_count: int = 1) -> Tensor:
        enabled = samples.new_ones(DIFFAUGMENT_TRANSFORM_COUNT, len(samples), dtype=torch.bool)
        return _apply_diffaugment(samples, enabled, group_count, self.domains)


class AdaptiveAugmentation(Augmentation):
    """DiffAugment's transforms, each applied with a probability that ADA adjusts."""

    is_adaptive = True

    def __init__(self, options: AdaAugmentOptions) -> None:
        super().__init__()
        self.target_sign = options.target
        self.ramp_image_count = options.ramp

    def forward(self, samples: Tensor, group_count: int = 1) -> Tensor:
        uniform = _sample_uniform(DIFFAUGMENT_TRANSFORM_COUNT, samples, group_count)
        return _apply_diffaugment(samples, uniform < self.probability, group_count, self.domains)

    def update_probability(self, real_sign: Tensor) -> None:
        """Accumulate `real_sign`, and adjust the probability once every ADA_INTERVAL calls.

        The code has no branches, so that a CUDA graph can capture it.
        """
        self.sign_sum += real_sign
        self.updates += 1
        is_due = self.updates == ADA_INTERVAL
        direction = (self.sign_sum / ADA_INTERVAL - self.target_sign).sign()
        step_size = ADA_INTERVAL * self.batch_size / self.ramp_image_count
        self.probability.add_(is_due * direction * step_size).clamp_(0, ADA_MAX_PROBABILITY)
        self.sign_sum *= ~is_due
        self.updates *= ~is_due


def _sample_uniform(parameter_count: int, images: Tensor, group_count: int) -> Tensor:
    """Return [parameter_count, batch] in (0, 1), equal in each of `group_count` groups."""
    uniform = torch.rand(parameter_count, len(images) // group_count, device=images.device)
    return uniform.repeat(1, group_count) if group_count > 1 else uniform


def _apply_diffaugment(
    images: Tensor, enabled: Tensor, group_count: int, domains: Sequence[DomainDescription]
) -> Tensor:
    """Apply the transforms that `enabled` [DIFFAUGMENT_TRANSFORM_COUNT, batch] selects.

    `images` and the result are [batch, channels, height, width].
    """
    uniform = _sample_uniform(7, images, group_count)
    centered = uniform - 0.5  # multiplying by `enabled` makes a disabled transform the identity
    brightness, saturation, contrast = (centered[:3] * enabled[:3]).view(3, -1, 1, 1, 1)
    images = images.contiguous()  # with channels last, a CPU would vectorize over only 3 values
    images = adjust_color(images, brightness, 1 + 2 * saturation, 1 + contrast, domains)
    images = shift_and_cutout(
        images,
        shifts=centered[3:5] * enabled[3],
        cutout_centers=uniform[5:],
        cutout_mask=enabled[4],
    )
    return images.contiguous(memory_format=torch.channels_last)
