"""GAN inversion by pivotal tuning (Roich et al., 2021).

First, a latent code is optimized until its image resembles the photo. Then a copy of the generator
is fine-tuned until it reproduces the photo at that code. Around the code, the copy retains the
variations that the generator has learned.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gan_cli.editing.latent_statistics import LatentStatistics, compute_texture_energy
from gan_cli.images.filters import gaussian_blur
from gan_cli.inference.latent_space import LatentSpace
from gan_cli.optimizers.standard import Adam

CANDIDATE_COUNT = 4  # initial latents, of which the best after CANDIDATE_STEPS is optimized further
CANDIDATE_STEPS = 20
LATENT_STEPS = 70
TUNING_STEPS = 100
LATENT_LEARNING_RATE = 0.15
TUNING_LEARNING_RATE = 3e-3
WARMUP_STEPS = 5

TEXTURE_LOSS_WEIGHT = 25
DETAIL_LOSS_WEIGHT = 8  # for high frequencies, which fine-tuning would otherwise learn last
PRIOR_LOSS_WEIGHT = 0.03  # the loss of a code that is one standard deviation from the mean


@dataclass(frozen=True)
class Inversion:
    """A latent code, and a generator that reproduces an image at that code."""

    code: Tensor  # [1, layers, code_dim]
    label: int
    generator: nn.Module
    is_out_of_distribution: bool = False


@dataclass(frozen=True)
class _LatentFit:
    """The result of optimizing a batch of latents against one image."""

    z: Tensor  # [batch, latent]
    codes: Tensor  # [batch, layers, code_dim]
    losses: Tensor  # [batch]


def invert_image(statistics: LatentStatistics, image: Tensor, pixel_weights: Tensor) -> Inversion:
    """Optimize a latent code and a copy of the generator to reproduce `image`.

    Args:
        statistics: The generator's latent statistics, which supply the initial latents.
        image: The target [1, channels, height, width] in [-1, 1], on the generator's device.
        pixel_weights: A map [1, 1, height, width] that is 0 for the pixels to ignore, else 1.
    """
    indices = statistics.find_nearest_samples(image, pixel_weights, CANDIDATE_COUNT)
    labels = statistics.labels[indices]
    initial_z = statistics.z[indices].to(image.device)
    candidates = _fit_latents(statistics, initial_z, labels, image, pixel_weights, CANDIDATE_STEPS)

    best_index = int(candidates.losses.argmin())
    best_z = candidates.z[[best_index]]
    best_labels = labels[[best_index]]
    code = _fit_latents(statistics, best_z, best_labels, image, pixel_weights, LATENT_STEPS).codes
    generator = _tune_generator(statistics.latent_space, code, image, pixel_weights)
    return Inversion(code=code, label=int(best_labels), generator=generator)


def minimize_loss(
    compute_loss: Callable[[], Tensor],
    parameters: list[Tensor],
    step_count: int,
    learning_rate: float,
) -> None:
    """Update `parameters` in place with Adam to minimize the sum of `compute_loss()`.

    The learning rate has a linear warmup, and decays linearly over the last third of the steps.
    """
    optimizer = Adam(parameters, lr=learning_rate, beta1=0.8, beta2=0.95).initialize_state()
    for step in range(step_count):
        with torch.enable_grad():
            compute_loss().sum().backward(inputs=parameters)
        warmup_factor = (step + 1) / WARMUP_STEPS
        decay_factor = 3 * (1 - step / step_count)
        optimizer.scale_learning_rate(min(warmup_factor, 1, decay_factor))
        optimizer.step()


def _compute_reconstruction_loss(generated: Tensor, image: Tensor, pixel_weights: Tensor) -> Tensor:
    """Return the loss, [batch], of `generated`, [batch, C, H, W], against `image`, [1, C, H, W].

    `pixel_weights`, [1, 1, H, W], is 0 for the pixels to ignore. A pixel loss alone would favor
    blurry images, so texture energy is compared too.
    """
    target = torch.lerp(generated.detach(), image, pixel_weights)
    pixel_errors = generated - target
    texture_errors = compute_texture_energy(generated) - compute_texture_energy(target)
    pixel_loss = pixel_errors.square().mean(1)
    texture_loss = (texture_errors.square() * pixel_weights).mean(1)
    return (pixel_loss + TEXTURE_LOSS_WEIGHT * texture_loss).mean((1, 2)) / pixel_weights.mean()


def _fit_latents(
    statistics: LatentStatistics,
    initial_z: Tensor,
    labels: Tensor,
    image: Tensor,
    pixel_weights: Tensor,
    step_count: int,
) -> _LatentFit:
    """Optimize each row of `initial_z`, and a per-layer offset of its code, to fit `image`.

    `initial_z` is [batch, latent] and `labels` is [batch]. `image` and `pixel_weights` are as in
    `invert_image`.
    """
    latent_space = statistics.latent_space
    z = initial_z.clone().requires_grad_()
    offsets = torch.zeros_like(statistics.codes[: len(z)], requires_grad=True)

    def compute_codes() -> Tensor:
        return latent_space.compute_codes(z, labels) + statistics.code_std * offsets

    def compute_losses() -> Tensor:
        prior_losses = z.square().mean(1) + offsets.square().mean((1, 2))
        generated = latent_space.generate_images(compute_codes())
        reconstruction_losses = _compute_reconstruction_loss(generated, image, pixel_weights)
        return reconstruction_losses + PRIOR_LOSS_WEIGHT * prior_losses

    minimize_loss(compute_losses, [z, offsets], step_count, LATENT_LEARNING_RATE)
    with torch.no_grad():
        return _LatentFit(z=z.detach(), codes=compute_codes(), losses=compute_losses())


def _tune_generator(
    latent_space: LatentSpace, code: Tensor, image: Tensor, pixel_weights: Tensor
) -> nn.Module:
    """Return a frozen copy of the generator that is fine-tuned to reproduce `image` at `code`.

    `code` is [1, layers, code_dim]. `image` and `pixel_weights` are as in `invert_image`.
    """
    generator = copy.deepcopy(latent_space.generator)
    # At ignored pixels, the target is the output of the original generator.
    target = torch.lerp(latent_space.generate_images(code), image, pixel_weights)
    parameters: list[Tensor] = [parameter.requires_grad_() for parameter in generator.parameters()]

    def compute_loss() -> Tensor:
        error = latent_space.generate_images(code, generator) - target
        pixel_loss = error.square().mean()
        detail_loss = (error - gaussian_blur(error, 1)).square().mean()
        return pixel_loss + DETAIL_LOSS_WEIGHT * detail_loss

    minimize_loss(compute_loss, parameters, TUNING_STEPS, TUNING_LEARNING_RATE)
    return generator.requires_grad_(False)
