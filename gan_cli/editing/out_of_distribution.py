"""Detecting photos whose subject differs from that of a run's training data.

A run stores no training image, so generated samples serve as the reference. The thresholds were
calibrated on photos of cats and flowers and on emoji, for a false positive rate of about 2%.
"""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.editing.cache import load_or_compute
from gan_cli.editing.latent_statistics import (
    STATISTICS_SEED,
    LatentStatistics,
    compute_descriptors,
)
from gan_cli.metrics.dinov2 import get_dinov2
from gan_cli.sampling import Sampler
from gan_cli.utils.hashing import compute_fingerprint

OUT_OF_DISTRIBUTION_WARNING = (
    "This photo is unlike the images that the run generates, so edits of it may look wrong."
)

REFERENCE_SAMPLE_COUNT = 64
MIN_SIMILARITY_RATIO = 0.55  # relative to the median nearest-neighbor similarity of the samples
PCA_COMPONENT_COUNT = 200
MAX_RESIDUAL_RATIO = 8  # relative to the median residual of held-out samples


@dataclass(frozen=True)
class _DescriptorPCA:
    """The principal components of the sample descriptors."""

    mean: Tensor  # [descriptor_dim]
    components: Tensor  # [component_count, descriptor_dim]
    median_residual: Tensor  # of the samples that were held out from the fit


def is_feature_outlier(image: Tensor, sampler: Sampler, generator_fingerprint: str) -> bool:
    """Return whether `image` has a low cosine similarity to all samples in DINOv2 features.

    Args:
        image: A tensor [1, channels, height, width] in [-1, 1].
        sampler: Generates the reference samples.
        generator_fingerprint: Identifies the generator in the cache of the samples' features.
    """
    feature_extractor = get_dinov2(sampler.shapes.picture.resolution, sampler.device)

    def extract_sample_features() -> dict[str, Tensor]:
        batches = sampler.generate_batches(STATISTICS_SEED, REFERENCE_SAMPLE_COUNT)
        return {"features": torch.cat([feature_extractor(batch) for batch in batches])}

    key = compute_fingerprint(f"{generator_fingerprint} {feature_extractor.fingerprint}".encode())
    sample_features = F.normalize(load_or_compute(key, extract_sample_features)["features"])
    image_features = F.normalize(feature_extractor(image).cpu())
    # Each sample is most similar to itself, so its nearest neighbor ranks second.
    median_similarity = (sample_features @ sample_features.T).topk(2).values[:, 1].median()
    max_similarity = (image_features @ sample_features.T).max()
    return bool(max_similarity < MIN_SIMILARITY_RATIO * median_similarity)


def is_descriptor_outlier(image: Tensor, statistics: LatentStatistics) -> bool:
    """Return whether the principal components of the samples reconstruct `image` poorly.

    `image` is [1, channels, height, width] in [-1, 1]. The test uses low-resolution descriptors,
    so no pretrained network is needed.
    """
    pca = _fit_descriptor_pca(statistics)
    centered_descriptor = compute_descriptors(image).flatten(1) - pca.mean
    residual = _compute_residuals(centered_descriptor, pca.components)
    return bool(residual > MAX_RESIDUAL_RATIO * pca.median_residual)


@functools.lru_cache(maxsize=1)  # all photos of a directory share the result
def _fit_descriptor_pca(statistics: LatentStatistics) -> _DescriptorPCA:
    """Fit the components to three quarters of the samples, and measure residuals on the rest."""
    descriptors = statistics.descriptors.flatten(1)
    mean = descriptors.mean(0)
    fit_count = 3 * len(descriptors) // 4
    decomposition = torch.linalg.svd(descriptors[:fit_count] - mean, full_matrices=False)
    components = decomposition.Vh[:PCA_COMPONENT_COUNT]
    residuals = _compute_residuals(descriptors[fit_count:] - mean, components)
    return _DescriptorPCA(mean=mean, components=components, median_residual=residuals.median())


def _compute_residuals(centered_descriptors: Tensor, components: Tensor) -> Tensor:
    """Return the squared distance [batch] of each descriptor from the span of `components`.

    `centered_descriptors` is [batch, dim], and `components` is [component_count, dim].
    """
    projections = centered_descriptors @ components.T @ components
    return (centered_descriptors - projections).square().sum(1)
