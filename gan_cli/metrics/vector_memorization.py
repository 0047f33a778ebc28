"""Detection of generated vectors that copy a row of the training data."""

import numpy as np
import torch
from torch import Tensor

from gan_cli.metrics.memorization import FALSE_POSITIVE_RATE, MIN_IMAGE_COUNT, NEIGHBOR_COUNT

QUERY_COUNT = 256
MAX_THRESHOLD = 1 / 3  # the distance ratio that Yoon et al. (2023) use


class VectorMemorizationDetector:
    """Flags vectors that are much nearer to one real vector than to the next nearest ones.

    Discrete data repeats its rows, and so does a correct generator. The rate at which the real
    vectors copy each other is therefore subtracted.
    """

    def __init__(self, real_vectors: Tensor) -> None:
        """Index `real_vectors`, [count, dim], which are in random order."""
        unique_vectors, inverse, counts = np.unique(
            real_vectors.numpy(), axis=0, return_inverse=True, return_counts=True
        )
        self._unique_vectors = torch.from_numpy(unique_vectors).double()
        self._duplicate_rate = float((counts[inverse] > 1).mean())
        self._threshold = 0.0
        if len(unique_vectors) >= MIN_IMAGE_COUNT:
            distance_ratios = self._compute_distance_ratios(real_vectors, exclude_self=True)
            self._threshold = min(
                MAX_THRESHOLD, float(distance_ratios.quantile(FALSE_POSITIVE_RATE))
            )

    def compute_memorization_rate(self, fake_vectors: Tensor) -> float:
        """Return the fraction of copies in `fake_vectors`, minus the real duplicate rate.

        `fake_vectors` is [count, dim], of which the first QUERY_COUNT rows are searched. The result
        is at least 0.
        """
        copy_rate = (self._compute_distance_ratios(fake_vectors) < self._threshold).float().mean()
        return max(0.0, float(copy_rate) - self._duplicate_rate)

    def _compute_distance_ratios(self, vectors: Tensor, exclude_self: bool = False) -> Tensor:
        """Return the ratios, [queries], of the first QUERY_COUNT `vectors`, [count, dim].

        The ratio is the distance to the nearest real vector over the mean distance to the next
        NEIGHBOR_COUNT. `exclude_self` skips the nearest one, for queries that are real vectors.
        """
        neighbor_count = min(len(self._unique_vectors), 1 + NEIGHBOR_COUNT + exclude_self)
        nearest_distances = [
            torch.cdist(queries.double(), self._unique_vectors).topk(neighbor_count, largest=False)
            for queries in vectors[:QUERY_COUNT].split(32)
        ]
        distances = torch.cat([nearest.values for nearest in nearest_distances])
        distances = distances[:, int(exclude_self) :]
        return distances[:, 0] / distances[:, 1:].mean(1)
