"""Statistics of a generator's latent space, estimated from its samples without training data."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.images.filters import gaussian_blur
from gan_cli.inference.latent_space import LatentSpace
from gan_cli.sampling import latents

STATISTICS_SEED = "survey"  # it selects the samples, so changing it would change every edit
MIN_SAMPLE_COUNT = 1024
DESCRIPTOR_RESOLUTION = 16
DESCRIPTOR_TEXTURE_WEIGHT = 6
DIRECTION_COUNT = 16


def compute_texture_energy(images: Tensor) -> Tensor:
    """Return fine and coarse local contrast, [batch, 2, H, W], of `images`, [batch, C, H, W]."""
    luminance = images.mean(1, keepdim=True)
    sigma = max(1, min(images.shape[2:]) / 64)
    fine_blur = gaussian_blur(luminance, sigma)
    coarse_blur = gaussian_blur(luminance, 2.5 * sigma)
    bands = torch.cat([luminance - fine_blur, fine_blur - coarse_blur], 1)
    return gaussian_blur((bands.square() + 1e-4).sqrt(), 2 * sigma)


def compute_descriptors(images: Tensor) -> Tensor:
    """Return low-resolution descriptors [batch, channels + 2, 16, 16] of `images`, on the CPU.

    A descriptor has the image's channels, followed by the two channels of its texture energy.
    """
    colors = _downsample_maps(images)
    textures = _downsample_maps(compute_texture_energy(images))
    return torch.cat([colors, DESCRIPTOR_TEXTURE_WEIGHT * textures], 1)


def compute_sample_descriptors(latent_space: LatentSpace) -> Tensor:
    """Return the descriptors, [sample_count, channels + 2, 16, 16], of the statistics' samples."""
    sample_count = _get_sample_count(latent_space)
    batches = latent_space.sampler.generate_batches(STATISTICS_SEED, sample_count)
    return torch.cat([compute_descriptors(batch) for batch in batches])


class LatentStatistics:
    """A fixed set of latents with the descriptors of their images, and statistics of both.

    Attributes:
        z: The latents [sample_count, latent].
        labels: Their class labels [sample_count].
        codes: Their latent codes [sample_count, layers, code_dim].
        code_std: The standard deviation [layers, code_dim] of `codes`.
        descriptors: The result of `compute_sample_descriptors` for the same generator.
    """

    def __init__(self, latent_space: LatentSpace, descriptors: Tensor) -> None:
        sample_count = _get_sample_count(latent_space)
        labels = latent_space.sampler.cycle_labels(None, np.arange(sample_count))
        self.latent_space = latent_space
        self.z = latents(STATISTICS_SEED, sample_count, latent_space.shapes.latent)
        self.labels = torch.from_numpy(labels)
        self.codes = latent_space.compute_codes(self.z, self.labels)
        self.code_std = self.codes.std(0)
        self.descriptors = descriptors

    def find_nearest_samples(self, image: Tensor, pixel_weights: Tensor, count: int) -> Tensor:
        """Return the indices of the `count` samples whose descriptors are closest to `image`'s.

        `image` is [1, channels, height, width], and `pixel_weights`, [1, 1, height, width], is 0
        for the pixels to ignore.
        """
        squared_errors = (self.descriptors - compute_descriptors(image)).square()
        distances = (squared_errors * _downsample_maps(pixel_weights)).sum((1, 2, 3))
        return distances.argsort(stable=True)[:count]

    def compute_class_mean(self, label: int) -> Tensor:
        """Return the mean latent code [layers, code_dim] of class `label`.

        All classes use the same latents, so two means differ only because of the class.
        """
        labels = torch.full_like(self.labels, label)
        return self.latent_space.compute_codes(self.z, labels).mean(0)

    @functools.cached_property
    def directions(self) -> Tensor:
        """The edit directions [DIRECTION_COUNT, layers, code_dim], the most visible one first.

        Each is a step of one standard deviation. As in GANSpace (Härkönen et al., 2020), the
        principal components of the samples are mapped to the latents by least squares.
        """
        noise_dim = self.latent_space.noise_dim
        z = self.z[:, :noise_dim].double()
        z = z - z.mean(0)
        descriptors = self.descriptors.cpu().flatten(1).double()
        regression_weights = torch.linalg.solve(z.T @ z, z.T @ descriptors)
        latent_axes, _, image_axes = torch.linalg.svd(regression_weights, full_matrices=False)
        # The signs of singular vectors depend on the LAPACK build, so they are normalized.
        signs = image_axes.gather(1, image_axes.abs().argmax(1, keepdim=True)).sign()
        z_directions = (signs * latent_axes.T)[:DIRECTION_COUNT]

        # A central difference around every sample leaves its class and its cluster unchanged.
        half_steps = F.pad(z_directions.float() / 2, (0, self.z.shape[1] - noise_dim))
        code_directions = []
        for half_step in half_steps:
            forward_codes = self.latent_space.compute_codes(self.z + half_step, self.labels)
            backward_codes = self.latent_space.compute_codes(self.z - half_step, self.labels)
            code_directions.append((forward_codes - backward_codes).mean(0))
        return torch.stack(code_directions)


def _get_sample_count(latent_space: LatentSpace) -> int:
    """Return a sample count that suffices for the regression on z and covers every class."""
    return max(MIN_SAMPLE_COUNT, 4 * latent_space.noise_dim, latent_space.shapes.classes)


def _downsample_maps(maps: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(maps.cpu(), DESCRIPTOR_RESOLUTION)
