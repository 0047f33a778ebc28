"""Pseudo-labels from k-means, for the self-conditioned GAN of Liu et al. (2020).

A generator is continuous, so to cover separate modes it must also generate samples between them.
Conditioning it on a cluster removes that need, and prevents it from dropping a cluster.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.utils.seeds import create_rng

CLUSTERING_RESOLUTION = 14  # Images are downsampled to about this resolution for clustering.
KMEANS_ITERATIONS = 30
FINAL_BALANCING_ITERATIONS = 5  # The last iterations balance the sizes and move no centroid.
BALANCING_STEPS_PER_ITERATION = 5
BALANCING_STEP_SIZE = 0.03  # In units of the data's total variance.
# The scale of the one-hot cluster input, relative to the noise. A scale of 4 reduced the
# diversity within each cluster.
CLUSTER_INPUT_SCALE = 1.5
SOFT_CLUSTER_SHARPNESS = 8  # The inverse temperature of the softmax over clusters.


def _extract_clustering_features(samples: Tensor) -> Tensor:
    """Flatten `samples` [batch, ...] to [batch, features], after downsampling any images."""
    if samples.ndim == 4:
        stride = max(1, round(min(samples.shape[2:]) / CLUSTERING_RESOLUTION))
        samples = F.avg_pool2d(samples.contiguous(), 2 * stride - 1, stride, padding=stride - 1)
    return samples.flatten(1)


class BalancedKMeans(nn.Module):
    """Maps samples to cluster indices [batch]. All clusters have about the same size.

    The centroids are blurred training images, so they are never saved. Call `fit` at every start.
    """

    centroids: Tensor  # [cluster_count, features]
    distance_offsets: Tensor  # [cluster_count], added to squared distances to balance the sizes

    def __init__(self, cluster_count: int) -> None:
        super().__init__()
        self.cluster_count = cluster_count

    def fit(self, real_batches: Iterable[Tensor]) -> None:
        """Fit `centroids` and `distance_offsets` to `real_batches`, each of shape [batch, ...].

        The computation uses float64, so that all machines agree.
        """
        points = torch.cat([_extract_clustering_features(batch) for batch in real_batches]).double()
        permutation = torch.randperm(len(points), generator=create_rng("clusters"))
        centroids = points[permutation.repeat(self.cluster_count)[: self.cluster_count]]
        distance_offsets = points.new_zeros(self.cluster_count)
        total_variance = points.var(0, correction=0).sum()
        for iteration in range(KMEANS_ITERATIONS):
            # Squared distances without each point's squared norm, which does not affect argmin.
            distances = centroids.square().sum(1) - 2 * points @ centroids.T
            for _ in range(BALANCING_STEPS_PER_ITERATION):
                assignments = (distances + distance_offsets).argmin(1)
                sizes = assignments.bincount(minlength=self.cluster_count)
                relative_excess = (sizes * self.cluster_count / len(points) - 1).clamp(max=1)
                distance_offsets += BALANCING_STEP_SIZE * total_variance * relative_excess
            if iteration < KMEANS_ITERATIONS - FINAL_BALANCING_ITERATIONS:
                sums = torch.zeros_like(centroids).index_add_(0, assignments, points)
                centroids = torch.where(sizes[:, None] > 0, sums / sizes[:, None], centroids)
        self.register_buffer("centroids", centroids.float(), persistent=False)
        self.register_buffer("distance_offsets", distance_offsets.float(), persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        points = _extract_clustering_features(samples)
        distances = (points[:, None] - self.centroids).square().sum(2)
        return (distances + self.distance_offsets).argmin(1)


class ClusteredGenerator(nn.Module):
    """A generator whose z is `noise_dim` noise values followed by one logit for each cluster.

    The largest logit selects the cluster, so a Gaussian z selects clusters uniformly.
    """

    def __init__(self, net: nn.Module, noise_dim: int, cluster_count: int) -> None:
        super().__init__()
        self.net = net
        self.noise_dim = noise_dim
        self.cluster_count = cluster_count
        self.latent = noise_dim + cluster_count

    def forward(self, z: Tensor) -> Tensor:
        cluster_indices = z[:, self.noise_dim :].argmax(1)
        return self.generate_from_clusters(z[:, : self.noise_dim], cluster_indices)

    def generate_from_clusters(self, noise: Tensor, cluster_indices: Tensor) -> Tensor:
        """Map `noise` [batch, noise_dim] and `cluster_indices` [batch] to samples [batch, ...]."""
        one_hot = cluster_indices[:, None] == torch.arange(self.cluster_count, device=noise.device)
        return self.generate_from_weights(noise, one_hot.float())

    def generate_with_soft_clusters(self, z: Tensor) -> Tensor:
        """Return samples [batch, ...] for `z` [batch, latent], with a softmax over the clusters.

        Unlike in `forward`, the samples are a continuous function of `z`, which interpolation
        needs.
        """
        cluster_weights = (SOFT_CLUSTER_SHARPNESS * z[:, self.noise_dim :]).softmax(1)
        return self.generate_from_weights(z[:, : self.noise_dim], cluster_weights)

    def generate_from_weights(self, noise: Tensor, cluster_weights: Tensor) -> Tensor:
        """Return samples [batch, ...] for `noise` [batch, noise_dim] and a mixture of clusters.

        `cluster_weights` is [batch, cluster_count].
        """
        return self.net(torch.cat([noise, CLUSTER_INPUT_SCALE * cluster_weights], 1))
