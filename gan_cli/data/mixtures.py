"""Gaussian mixtures in one or two dimensions, which serve as datasets with a known density."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gan_cli.data.dataset import SampleDataset
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.seeds import create_rng

TRAIN_POINT_COUNT = 100_000  # too many for a network to memorize


@dataclass(frozen=True)
class GaussianMixture:
    """A mixture of isotropic Gaussians with equal weights.

    Attributes:
        means: The mean of each component, of shape [components, dim].
        std: The standard deviation of every component.
        has_modes: Whether the components are distinct modes, rather than overlapping into a curve.
    """

    means: Tensor
    std: float
    has_modes: bool = True

    @property
    def dim(self) -> int:
        """The number of coordinates of a point."""
        return self.means.shape[1]

    def create_dataset(self) -> SampleDataset:
        """Return a fixed training set. If the mixture has modes, each mode is a class."""
        parameters = (self.means.double().round(decimals=4).tolist(), self.std)
        fingerprint = compute_fingerprint(repr(parameters).encode())
        points, component_indices = self.sample(TRAIN_POINT_COUNT, "training")
        if not self.has_modes:
            return SampleDataset(points.numpy(), fingerprint)
        classes = [str(index) for index in range(len(self.means))]
        return SampleDataset(points.numpy(), fingerprint, component_indices.numpy(), classes)

    def sample(self, count: int, seed: int | str) -> tuple[Tensor, Tensor]:
        """Return points of shape [count, dim], and the component index of each point."""
        rng = create_rng(seed, "points")
        component_indices = torch.randint(len(self.means), [count], generator=rng)
        noise = torch.randn(count, self.dim, generator=rng)
        return self.means[component_indices] + self.std * noise, component_indices

    def compute_density(self, points: Tensor) -> Tensor:
        """Return the probability density at `points` [count, dim], with shape [count]."""
        exponents = -(points[:, None] - self.means).square().sum(2) / (2 * self.std**2)
        return exponents.exp().mean(1) / (math.sqrt(2 * math.pi) * self.std) ** self.dim
