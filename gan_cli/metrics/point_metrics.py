"""The true distances between a Gaussian mixture and a generator's points.

A discriminator only estimates these distances, so they serve as its ground truth.
"""

import statistics

import torch
from torch import Tensor

from gan_cli.data.mixtures import GaussianMixture

# Increment this when scores change, so that old and new runs are not ranked together.
SCORE_VERSION = 2
W1_SCORE_VERSION = 1  # the score is W1 alone, as in runs whose data.rules is under 3
MIN_GOOD_FRACTION = 0.05  # limits the factor by which the score exceeds W1
SAMPLE_COUNT = 2**16  # generated points per histogram
TRANSPORT_SAMPLE_COUNT = 1000  # points per set in 2-D, where exact transport takes cubic time
GOOD_SAMPLE_STDS = 3  # the maximum distance of a good sample from a component's mean
# A mode is covered if its good samples are at least this fraction of its expected samples.
MODE_COVERAGE_FRACTION = 0.2
HISTOGRAM_MARGIN_STDS = 6
MAX_BINS_PER_AXIS = 1024
# KL(p || q) is reported only if less than this mass of p lies in bins where q is empty.
MAX_UNSUPPORTED_MASS = 0.02


def compute_wasserstein_distance(source: Tensor, target: Tensor) -> float:
    """Return the exact W1 between two equally large point sets, [count, dim].

    W1 is the mean distance in the optimal one-to-one matching.
    """
    if source.shape[1] == 1:  # in 1-D, the optimal matching pairs the sorted points
        return float((source.sort(0).values - target.sort(0).values).abs().mean())
    from scipy.optimize import linear_sum_assignment  # slow to import

    distances = torch.cdist(source.double(), target.double()).numpy()
    return float(distances[linear_sum_assignment(distances)].mean())


def compute_kl_divergence(p: Tensor, q: Tensor) -> float:
    """Return KL(p || q), in nats, of the probabilities `p` and `q`, each [bins]."""
    return float((p.xlogy(p) - p.xlogy(q)).sum())


def compute_js_divergence(p: Tensor, q: Tensor) -> float:
    """Return the Jensen-Shannon divergence, in nats, of probabilities `p` and `q`, each [bins]."""
    midpoint = (p + q) / 2
    return (compute_kl_divergence(p, midpoint) + compute_kl_divergence(q, midpoint)) / 2


class PointSetScorer:
    """Compares generated points with a Gaussian mixture in one or two dimensions.

    A generator has no density to evaluate, so the divergences compare histograms.

    The score is W1 divided by the fraction of good samples. W1 alone would rank a blob in the
    middle of a ring ahead of a correct mode, and a smear along the ring level with all its modes.

    Attributes:
        real_baseline: The mean W1 between independent samples of the mixture.
    """

    def __init__(self, mixture: GaussianMixture, score_version: int = SCORE_VERSION) -> None:
        self._score_version = score_version
        self._mixture = mixture
        sample_count = SAMPLE_COUNT if mixture.dim == 1 else TRANSPORT_SAMPLE_COUNT
        self._real_points, _ = mixture.sample(sample_count, "score")
        self.real_baseline = statistics.fmean(
            compute_wasserstein_distance(self._real_points, mixture.sample(sample_count, seed)[0])
            for seed in range(3)
        )
        self._bin_edges = _compute_bin_edges(mixture)
        self._real_histogram = _compute_bin_probabilities(mixture, self._bin_edges)

    def __call__(self, fake_points: Tensor) -> dict[str, float]:
        """Return the metrics of `fake_points`, [SAMPLE_COUNT, dim], under their logged names."""
        distance = compute_wasserstein_distance(
            self._real_points, fake_points[: len(self._real_points)]
        )
        coverage = self._compute_coverage(fake_points[: SAMPLE_COUNT // 4])
        score = distance
        if self._score_version != W1_SCORE_VERSION:
            score /= max(coverage["good"], MIN_GOOD_FRACTION)
        return {
            "score": score,
            "w1": distance,
            "w1_floor": self.real_baseline,
            **self._compute_divergences(fake_points),
            **coverage,
        }

    def _compute_divergences(self, fake_points: Tensor) -> dict[str, float]:
        """Return "js", "kl" and "reverse_kl" of `fake_points`, [count, dim], in nats.

        KL(p || q) is omitted if MAX_UNSUPPORTED_MASS or more of p lies in bins where q is empty.
        """
        real_histogram = self._real_histogram
        fake_histogram = self._compute_histogram(fake_points)
        metrics = {"js": compute_js_divergence(real_histogram, fake_histogram)}
        # The samples cannot distinguish a smaller probability from zero.
        min_probability = 0.5 / len(fake_points)
        for name, p, q in (
            ("kl", real_histogram, fake_histogram),
            ("reverse_kl", fake_histogram, real_histogram),
        ):
            if p[q < min_probability].sum() < MAX_UNSUPPORTED_MASS:
                metrics[name] = compute_kl_divergence(p, q.maximum(p.clamp(max=min_probability)))
        return metrics

    def _compute_histogram(self, points: Tensor) -> Tensor:
        """Return the fraction of `points`, [count, dim], in each bin, [bins] in row-major order."""
        bin_indices = torch.bucketize(points.double(), self._bin_edges)  # [count, dim]
        flat_indices = bin_indices[:, 0]
        if points.shape[1] == 2:
            flat_indices = flat_indices * (len(self._bin_edges) + 1) + bin_indices[:, 1]
        return flat_indices.bincount(minlength=len(self._real_histogram)).double() / len(points)

    def _compute_coverage(self, fake_points: Tensor) -> dict[str, float]:
        """Return "good" of `fake_points`, [count, dim], and "modes" if the modes are separate."""
        means = self._mixture.means
        distances, nearest_modes = torch.cdist(fake_points.double(), means.double()).min(1)
        is_good = distances < GOOD_SAMPLE_STDS * self._mixture.std
        metrics = {"good": float(is_good.float().mean())}
        if self._mixture.has_modes:
            fractions = nearest_modes[is_good].bincount(minlength=len(means)) / len(fake_points)
            metrics["modes"] = int((fractions >= MODE_COVERAGE_FRACTION / len(means)).sum())
        return metrics


def _compute_bin_edges(mixture: GaussianMixture) -> Tensor:
    """Return the bin edges for `mixture`, float64 [edges], which all axes share."""
    means = mixture.means.double()
    margin = HISTOGRAM_MARGIN_STDS * mixture.std
    low = means.min() - margin
    high = means.max() + margin
    bin_width = mixture.std / (4 if mixture.dim == 1 else 1)
    bin_count = min(MAX_BINS_PER_AXIS, int((high - low) / bin_width))
    return torch.linspace(low, high, bin_count + 1, dtype=torch.float64)


def _compute_bin_probabilities(mixture: GaussianMixture, bin_edges: Tensor) -> Tensor:
    """Return the probability of `mixture` in each bin, [(len(bin_edges) + 1) ** dim].

    The outermost bins extend to infinity.
    """
    means = mixture.means.double()
    cdf = torch.special.ndtr((bin_edges - means.T[..., None]) / mixture.std)
    zeros = torch.zeros(*cdf.shape[:2], 1)
    marginals = cdf.diff(prepend=zeros, append=zeros + 1)  # [dim, components, bins]
    mass = marginals[0].sum(0) if mixture.dim == 1 else marginals[0].T @ marginals[1]
    return (mass / len(means)).flatten()
