"""Detection of samples that copy a training image, even if flipped, shifted or blurred.

A copy is much nearer to one training image than to the next nearest ones, as in Yoon et al.
(2023). The threshold on that distance ratio is calibrated on the training images, each of which is
a novel sample with respect to the others. Duplicates among the training images count as one image.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.config.domain_description import DomainDescription
from gan_cli.data.dataset import ImageDataset
from gan_cli.images.display import average_bands
from gan_cli.images.filters import gaussian_blur
from gan_cli.metrics.neighbor_index import NeighborIndex, quantize_vectors

THUMBNAIL_RESOLUTION = 32
MAX_THUMBNAIL_CHANNELS = 4
COARSE_RESOLUTION = 7  # of the first search pass, which selects the candidates
MAX_SHIFT = 3  # in thumbnail pixels, along each axis
CANDIDATE_COUNT = 24
NEIGHBOR_COUNT = 10  # the runners-up whose mean distance is the ratio's denominator
QUERY_BATCH_SIZE = 16
MIN_IMAGE_COUNT = 3  # among fewer images, no nearest neighbor can stand out
CALIBRATION_IMAGE_COUNT = 256
FALSE_POSITIVE_RATE = 0.01
MAX_THRESHOLD = 0.6  # applies to datasets that are too small or too sparse to calibrate on
DUPLICATE_RATIO = 0.2  # a training image with a lower ratio has a duplicate, so it is not novel
# Candidates are near-duplicates if their distances are under this fraction of the next one's.
DUPLICATE_GAP_RATIO = 0.6
IDENTICAL_DISTANCE = 0.01  # a smaller distance is rounding error
UNRELATED_DISTANCE = 2**0.5  # between orthogonal descriptors
MAX_STORED_DESCRIPTORS = 10_000  # those of a larger dataset are computed for each search


def create_thumbnails(images: Tensor, description: DomainDescription | None = None) -> Tensor:
    """Return blurred CPU thumbnails, [batch, at most MAX_THUMBNAIL_CHANNELS, 32, 32].

    `images` is [batch, channels, height, width]. Excess channels are averaged into bands if there
    is a `description`, and otherwise dropped.
    """
    if description is not None:
        images = average_bands(images, MAX_THUMBNAIL_CHANNELS)
    images = images[:, :MAX_THUMBNAIL_CHANNELS]
    size = (THUMBNAIL_RESOLUTION, THUMBNAIL_RESOLUTION)
    resized = F.interpolate(images.float(), size, mode="bilinear", antialias=True)
    return gaussian_blur(resized.contiguous(), 0.7).cpu()


class MemorizationDetector:
    """A nearest-neighbor index of all of a dataset's images.

    The index is built in one pass, and takes 49 bytes per image and thumbnail channel. Up to
    MAX_STORED_DESCRIPTORS images also keep their full-size descriptors in memory.
    The time and the memory of a search are bounded.

    Attributes:
        threshold: The distance ratio below which a sample counts as a copy.
    """

    def __init__(self, real_images: ImageDataset) -> None:
        self._real_images = real_images
        indices = real_images.sample_indices(len(real_images))
        is_small = len(indices) <= MAX_STORED_DESCRIPTORS
        fine_descriptors = []
        coarse_codes = []
        for thumbnails in self._iter_thumbnails(indices):
            crops = _crop_centers(thumbnails)
            coarse_codes.append(_compute_coarse_codes(crops))
            if is_small:
                fine_descriptors.append(_normalize_crops(crops).half())
        self._index = NeighborIndex(torch.cat(coarse_codes))
        self._indices = indices[self._index.positions]
        self._fine_descriptors = None
        if is_small:
            positions = torch.from_numpy(self._index.positions)
            self._fine_descriptors = torch.cat(fine_descriptors)[positions]
        self.threshold = self._calibrate_threshold()

    def compute_memorization_rate(self, thumbnails: Tensor) -> float:
        """Return the fraction of `thumbnails`, from `create_thumbnails`, that are copies."""
        distance_ratios, _ = self.find_nearest(thumbnails)
        return float((distance_ratios < self.threshold).float().mean())

    def find_nearest(
        self, thumbnails: Tensor, exclude_self: bool = False
    ) -> tuple[Tensor, np.ndarray]:
        """Find the nearest indexed image to each of `thumbnails`, over all flips and shifts.

        Args:
            thumbnails: The queries, from `create_thumbnails`.
            exclude_self: Whether query i is indexed image i, and so must not match itself.

        Returns:
            The distance to the nearest image divided by the mean distance to the next
            NEIGHBOR_COUNT images that are not its duplicates, [count], and the nearest image's
            dataset index, [count].
        """
        candidate_count = min(CANDIDATE_COUNT + int(exclude_self), len(self._index))
        distance_ratios = []
        nearest_rows = []
        for start in range(0, len(thumbnails), QUERY_BATCH_SIZE):
            queries = thumbnails[start : start + QUERY_BATCH_SIZE]
            crops = _extract_crops(queries, stride=MAX_SHIFT)
            # The central crop of the unflipped image, the fifth of nine, becomes view 0.
            candidates = self._index.search(
                _compute_coarse_codes(crops.roll(-4, 1)), candidate_count
            )
            fine_queries = _normalize_crops(_extract_crops(queries, stride=1))
            similarities = (fine_queries @ self._load_fine_descriptors(candidates).mT).amax(1)
            if exclude_self:
                own_rows = torch.arange(start, start + len(queries))
                similarities[candidates == own_rows[:, None]] = -2  # below any cosine
            distances, order = (2 - 2 * similarities).clamp(min=0).sqrt().sort(1)
            distances = distances[:, : candidate_count - int(exclude_self)]
            distance_ratios.append(_compute_distance_ratios(distances))
            nearest_rows.append(candidates.gather(1, order[:, :1])[:, 0])
        return torch.cat(distance_ratios), self._indices[torch.cat(nearest_rows).numpy()]

    def _iter_thumbnails(self, indices: np.ndarray) -> Iterator[Tensor]:
        for images in self._real_images.iter_chunks(indices, 256):
            yield create_thumbnails(images, self._real_images.description)

    def _load_fine_descriptors(self, rows: Tensor) -> Tensor:
        """Return the descriptors of the indexed images `rows`, [*rows.shape, dim]."""
        if self._fine_descriptors is not None:
            return self._fine_descriptors[rows].float()
        unique_rows, inverse = rows.unique(return_inverse=True)
        thumbnails = torch.cat(list(self._iter_thumbnails(self._indices[unique_rows.numpy()])))
        return _normalize_crops(_crop_centers(thumbnails))[inverse]

    def _calibrate_threshold(self) -> float:
        """Return the distance ratio that flags FALSE_POSITIVE_RATE of the unique real images."""
        if len(self._index) < MIN_IMAGE_COUNT:
            return MAX_THRESHOLD
        thumbnails = torch.cat(list(self._iter_thumbnails(self._indices[:CALIBRATION_IMAGE_COUNT])))
        distance_ratios, _ = self.find_nearest(thumbnails, exclude_self=True)
        distance_ratios = distance_ratios[distance_ratios > DUPLICATE_RATIO]
        if len(distance_ratios) == 0:
            return MAX_THRESHOLD
        return min(MAX_THRESHOLD, float(distance_ratios.quantile(FALSE_POSITIVE_RATE)))


_detector_cache: dict[tuple[object, ...], MemorizationDetector] = {}


def get_memorization_detector(real_images: ImageDataset) -> MemorizationDetector | None:
    """Return a detector for `real_images`, or None if there are fewer than MIN_IMAGE_COUNT.

    The most recent detector is cached, so that the jobs of a sweep share it.
    """
    if len(real_images) < MIN_IMAGE_COUNT:
        return None
    cache_key = (
        real_images.fingerprint,
        real_images.sample_shape,
        real_images.indices.tobytes(),
        torch.get_num_threads(),
    )
    if cache_key not in _detector_cache:
        _detector_cache.clear()
        _detector_cache[cache_key] = MemorizationDetector(real_images)
    return _detector_cache[cache_key]


def _compute_distance_ratios(distances: Tensor) -> Tensor:
    """Return `find_nearest`'s ratios, [queries], of sorted `distances`, [queries, candidates]."""
    nearest_distances = distances[:, 0].where(distances[:, 0] > IDENTICAL_DISTANCE, 0)
    if distances.shape[1] == 1:
        return nearest_distances / UNRELATED_DISTANCE
    distances = distances.clamp(min=IDENTICAL_DISTANCE)
    ranks = torch.arange(1, distances.shape[1])
    gap_ratios, gap_indices = (distances[:, :-1] / distances[:, 1:]).min(1, keepdim=True)
    first_ranks = (gap_indices + 1).where(gap_ratios < DUPLICATE_GAP_RATIO, 1)
    is_runner_up = (ranks >= first_ranks) & (ranks < first_ranks + NEIGHBOR_COUNT)
    return nearest_distances * is_runner_up.sum(1) / (distances[:, 1:] * is_runner_up).sum(1)


def _crop_centers(thumbnails: Tensor) -> Tensor:
    return thumbnails[..., MAX_SHIFT:-MAX_SHIFT, MAX_SHIFT:-MAX_SHIFT]


def _extract_crops(thumbnails: Tensor, stride: int) -> Tensor:
    """Return the flipped and shifted crops, [batch, flips * shifts, channels, height, width]."""
    crop_size = THUMBNAIL_RESOLUTION - 2 * MAX_SHIFT
    flips = torch.stack([thumbnails, thumbnails.flip(3)], 1)
    crops = flips.unfold(3, crop_size, stride).unfold(4, crop_size, stride)
    return crops.permute(0, 1, 3, 4, 2, 5, 6).flatten(1, 3)


def _normalize_crops(crops: Tensor) -> Tensor:
    """Flatten `crops`, [..., channels, height, width], to zero-mean unit vectors, [..., dim]."""
    vectors = crops.flatten(-3)
    return F.normalize(vectors - vectors.mean(-1, keepdim=True), dim=-1, eps=1e-3)


def _compute_coarse_codes(crops: Tensor) -> Tensor:
    """Return int8 codes, [..., dim], of `crops`, [..., C, H, W], pooled to COARSE_RESOLUTION."""
    pooled = F.adaptive_avg_pool2d(crops.flatten(0, -4), COARSE_RESOLUTION)
    return quantize_vectors(_normalize_crops(pooled)).unflatten(0, crops.shape[:-3])
