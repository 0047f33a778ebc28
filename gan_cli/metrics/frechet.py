"""The score of image runs: a Frechet distance between features of real and generated images.

Photos use DINOv2 features. Digits, and any images if DINOv2 cannot be downloaded, use patch
features fitted to the dataset. Neither depends on the model or its backbone, so the scores of runs
on the same data are comparable.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gan_cli.data.dataset import ImageDataset
from gan_cli.images.display import to_photo_channels
from gan_cli.metrics.dinov2 import get_dinov2
from gan_cli.metrics.feature_cache import get_cached_features
from gan_cli.metrics.patch_features import ImageFunction, create_patch_extractors

# Increment this when scores change, so that old and new runs are not ranked together.
SCORE_VERSION = 1
MAX_COMPONENT_COUNT = 64
DIVERSITY_COMPONENT_COUNT = 6
REAL_IMAGE_COUNTS = {"patches": 4096, "dinov2": 512}
PATCH_SOURCE_IMAGE_COUNT = 256
# The total variance to which each extractor's real features are scaled. The patch extractors are
# shape, coarse color and fine texture. DINOv2 is a single extractor.
EXTRACTOR_WEIGHTS = (1.0, 0.25, 0.25)
MAX_CACHED_SCORERS = 4


@dataclass(frozen=True)
class FrechetResult:
    """The metrics of one set of generated images.

    Attributes:
        score: The Frechet distance, in percent of the real features' variance. Lower is better.
        diversity: The ratio of generated to real variance along the top principal components.
    """

    score: float
    diversity: float


class _FeatureStatistics(NamedTuple):
    """A Gaussian fit to a set of features."""

    mean: Tensor
    covariance: Tensor  # along the real features' principal components
    total_variance: float  # over all dimensions


class FrechetScorer:
    """Compares generated images with the feature statistics of a real dataset."""

    def __init__(
        self, real_images: ImageDataset, device: torch.device, feature_type: str = "patches"
    ) -> None:
        """Fit the statistics of `real_images`. `feature_type` is "patches" or "dinov2"."""
        indices = real_images.sample_indices(REAL_IMAGE_COUNTS[feature_type])
        batches = (chunk.to(device) for chunk in real_images.iter_chunks(indices))
        self._extractors: list[ImageFunction]
        if feature_type == "dinov2":
            network = get_dinov2(real_images.size.resolution, device)
            description = real_images.description
            self._extractors = [lambda images: network(to_photo_channels(images, description))]
            extractor_key = (network.fingerprint, device.type, torch.get_num_threads())
            feature_groups = [
                get_cached_features(
                    lambda: self._run_extractors(batches)[0], extractor_key, real_images, indices
                )
            ]
        else:
            patch_indices = indices[:PATCH_SOURCE_IMAGE_COUNT]
            self._extractors = create_patch_extractors(real_images, patch_indices, device)
            feature_groups = self._run_extractors(batches)
        self._scales = [
            (weight / _compute_total_variance(features)) ** 0.5
            for weight, features in zip(EXTRACTOR_WEIGHTS, feature_groups, strict=False)
        ]
        real_features = self._combine_feature_groups(feature_groups)
        del feature_groups  # lowers the peak memory of the eigendecomposition
        self._fit_real_statistics(real_features)

    def __call__(self, batches: Iterable[Tensor]) -> FrechetResult:
        """Return the score and diversity of `batches`, each [batch, channels, H, W] in [-1, 1]."""
        return self.score_features(self.extract_features(batches))

    def extract_features(self, batches: Iterable[Tensor]) -> Tensor:
        """Return scaled CPU features, [count, dim], of `batches` as `__call__` takes them."""
        return self._combine_feature_groups(self._run_extractors(batches))

    def score_features(self, features: Tensor) -> FrechetResult:
        """Return the score and diversity of `features`, [count, dim] from `extract_features`."""
        statistics = self._compute_statistics(features)
        # Classes are separated along the top components, so losing classes shrinks that volume.
        log_diversity = _compute_log_volume(statistics) - _compute_log_volume(self._real_statistics)
        return FrechetResult(
            score=self._compute_distance(statistics, self._real_statistics),
            diversity=float(log_diversity.exp()),
        )

    def estimate_real_baseline(self, sample_count: int) -> float:
        """Return the expected score of `sample_count` samples from the real distribution.

        The score is extrapolated from that between two halves of the real images. The bias of a
        Frechet distance is proportional to 1 / count for each set (Chong and Forsyth 2020).
        """
        inverse_count_sum = 1 / sample_count + 1 / self._real_count
        return self._split_half_distance * inverse_count_sum / (4 / self._real_count)

    def compute_paired_distance(self, output_features: Tensor, target_features: Tensor) -> float:
        """Return the mean squared distance between matching rows of two [count, dim] tensors.

        The result is scaled so that pairs of unrelated real images give 100.
        """
        distance = float((output_features - target_features).square().sum(1).mean())
        return 100 * distance / (2 * self._real_statistics.total_variance)

    def _fit_real_statistics(self, features: Tensor) -> None:
        """Fit the principal components and statistics of `features`, [count, dim].

        `features` is centered in place.
        """
        mean = features.mean(0)
        features -= mean
        component_count = max(1, min(MAX_COMPONENT_COUNT, len(features) // 2))
        # The ridge changes no eigenvector, but without it LAPACK can fail on identical images.
        scatter = features.T @ features + 1e-6 * torch.eye(features.shape[1])
        self._components = torch.linalg.eigh(scatter).eigenvectors[:, -component_count:]
        self._real_statistics = self._compute_statistics(features)._replace(mean=mean)
        self._real_count = len(features)
        halves = [self._compute_statistics(half) for half in features.chunk(2)]
        self._split_half_distance = self._compute_distance(halves[0], halves[-1])

    def _compute_statistics(self, features: Tensor) -> _FeatureStatistics:
        """Fit a Gaussian to `features`, [count, dim]."""
        projected = (features @ self._components).double()
        projected -= projected.mean(0)
        return _FeatureStatistics(
            mean=features.mean(0),
            covariance=projected.T @ projected / len(projected),
            total_variance=_compute_total_variance(features),
        )

    def _compute_distance(self, source: _FeatureStatistics, target: _FeatureStatistics) -> float:
        """Return the Frechet distance, in percent of the real features' total variance.

        The covariance is full along the principal components. The remaining dimensions, whose
        covariance few samples could not estimate, count as one more component.
        """
        source_residual = (source.total_variance - source.covariance.trace()).clamp(0)
        target_residual = (target.total_variance - target.covariance.trace()).clamp(0)
        cross_term = torch.linalg.eigvals(source.covariance @ target.covariance).sqrt().real.sum()
        cross_term += (source_residual * target_residual).sqrt()
        mean_term = (source.mean - target.mean).square().sum()
        distance = mean_term + source.total_variance + target.total_variance - 2 * cross_term
        return 100 * max(0.0, float(distance)) / self._real_statistics.total_variance

    def _run_extractors(self, batches: Iterable[Tensor]) -> list[Tensor]:
        """Return one unscaled CPU tensor of features, [count, dim], for each extractor."""
        outputs = [[extractor(batch) for extractor in self._extractors] for batch in batches]
        return [torch.cat(chunks).cpu() for chunks in zip(*outputs, strict=True)]

    def _combine_feature_groups(self, feature_groups: list[Tensor]) -> Tensor:
        """Scale `feature_groups`, each [count, dim], in place, and return [count, total dim]."""
        for features, scale in zip(feature_groups, self._scales, strict=True):
            features.mul_(scale)
        return torch.cat(feature_groups, 1)


_scorer_cache: dict[tuple[str, str, torch.device, int], FrechetScorer] = {}


def get_frechet_scorer(
    real_images: ImageDataset, device: torch.device, feature_type: str
) -> FrechetScorer:
    """Return a cached scorer for `real_images`, which the jobs of a sweep share."""
    # The last digits of a score depend on the thread count.
    cache_key = (real_images.fingerprint, feature_type, device, torch.get_num_threads())
    if cache_key not in _scorer_cache:
        if len(_scorer_cache) == MAX_CACHED_SCORERS:
            oldest_key = next(iter(_scorer_cache))
            del _scorer_cache[oldest_key]
        _scorer_cache[cache_key] = FrechetScorer(real_images, device, feature_type)
    return _scorer_cache[cache_key]


def format_scorer_id(dataset_fingerprint: str, feature_type: str) -> str:
    """Return the ID that result.json stores as "judge". Equal IDs mean comparable scores."""
    prefix = "" if feature_type == "patches" else f"{feature_type}-"
    return f"{prefix}{SCORE_VERSION}-{dataset_fingerprint}"


def _compute_total_variance(features: Tensor) -> float:
    """Return the variance of `features`, [count, dim], summed over dim, plus an epsilon.

    The epsilon gives identical images a finite score.
    """
    return float(features.var(0, correction=0).sum()) + 1e-3


def _compute_log_volume(statistics: _FeatureStatistics) -> Tensor:
    """Return the mean log eigenvalue of the covariance along the top principal components."""
    covariance = statistics.covariance[-DIVERSITY_COMPONENT_COUNT:, -DIVERSITY_COMPONENT_COUNT:]
    return (torch.linalg.eigvalsh(covariance) + 1e-6).log().mean()
