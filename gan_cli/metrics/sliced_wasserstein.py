"""The score for vectors: the sliced Wasserstein distance (Rabin et al. 2011), in scaled units.

W1 along one direction needs only a sort. Its mean over many directions needs no density and no
pretrained network, and stays cheap in many dimensions.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.utils.seeds import create_rng, fork_seeded_rng

# Increment this when scores change, so that old and new runs are not ranked together.
SCORE_VERSION = 1
DIRECTION_COUNT = 64  # each of principal components, coordinate axes and random directions
DIVERSITY_COMPONENT_COUNT = 6
MIN_VARIANCE = 1e-8  # gives constant data a diversity too


class SlicedWassersteinScorer:
    """Compares generated vectors with real ones along fixed directions.

    Attributes:
        mean: The mean of the real vectors, [dim].
        principal_components: Their top principal components, [dim, components].
        real_baseline: The distance between two halves of the real vectors.
    """

    def __init__(self, real_vectors: Tensor) -> None:
        """Choose the directions for `real_vectors`, [count, dim]."""
        self._real_vectors = real_vectors
        self.mean = real_vectors.mean(0)
        with fork_seeded_rng("principal axes"):
            rank = min(DIRECTION_COUNT, *real_vectors.shape)
            _, _, self.principal_components = torch.pca_lowrank(real_vectors, rank, niter=4)
        # High-dimensional data looks Gaussian along a random direction. Principal components and
        # coordinate axes reveal the remaining structure.
        dim = real_vectors.shape[1]
        rng = create_rng("directions")
        coordinate_axes = F.one_hot(torch.randperm(dim, generator=rng)[:DIRECTION_COUNT], dim).T
        random_directions = F.normalize(torch.randn(dim, DIRECTION_COUNT, generator=rng), dim=0)
        self._directions = torch.cat(
            [self.principal_components, coordinate_axes.float(), random_directions], 1
        )
        self.real_baseline = self.compute_distance(*real_vectors.chunk(2))

    def __call__(self, fake_vectors: Tensor) -> float:
        """Return the distance between the real vectors and `fake_vectors`, [count, dim]."""
        return self.compute_distance(self._real_vectors, fake_vectors)

    def compute_diversity(self, fake_vectors: Tensor) -> float:
        """Return the ratio of generated to real variance along the top principal components.

        `fake_vectors` is [count, dim]. The ratio is a geometric mean, in which each component is
        weighted by its real variance.
        """
        components = self.principal_components[:, :DIVERSITY_COMPONENT_COUNT]
        real_variances = (self._real_vectors @ components).var(0, correction=0) + MIN_VARIANCE
        fake_variances = (fake_vectors @ components).var(0, correction=0) + MIN_VARIANCE
        weights = real_variances / real_variances.sum()
        return float((weights @ (fake_variances / real_variances).log()).exp())

    def compute_distance(self, source: Tensor, target: Tensor) -> float:
        """Return the mean W1 over all directions of `source`, [n, dim], and `target`, [m, dim]."""
        level_count = max(len(source), len(target))
        levels = (torch.arange(level_count) + 0.5) / level_count
        source_quantiles = self._compute_quantiles(source, levels)
        target_quantiles = self._compute_quantiles(target, levels)
        return float((source_quantiles - target_quantiles).abs().mean())

    def _compute_quantiles(self, vectors: Tensor, levels: Tensor) -> Tensor:
        """Return the quantiles of `vectors`, [count, dim], at `levels`, [levels, directions]."""
        return (vectors @ self._directions).sort(0).values[(levels * len(vectors)).long()]
