"""Validation and normalization of a numeric array, in chunks so that it need not fit in memory."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gan_cli.config.field_types import AUTO
from gan_cli.data.array_layout import infer_layout
from gan_cli.data.file_snapshot import FileGuard, snapshot_array
from gan_cli.data.units import ArrayLayout, ArrayUnits
from gan_cli.utils.errors import UserError

CHUNK_VALUE_COUNT = 2**22
# Image channels share one scale if each of them spans at least this fraction of their joint range.
MIN_SHARED_SCALE_FRACTION = 0.1


class NormalizedArray:
    """A lazy float32 view of a channels-last array, which normalizes the samples that are indexed.

    Attributes:
        array: The original values, of shape [count, dim] or [count, height, width, channels].
        units: The scale of the normalization.
        fingerprint: A hash of the array and of the requested range.
        guard: The guard of the file that `array` maps, if others can rewrite that file.
    """

    def __init__(
        self, array: np.ndarray, units: ArrayUnits, fingerprint: str, guard: FileGuard | None = None
    ) -> None:
        self.array = array
        self.guard = guard
        self.units = units
        self.fingerprint = fingerprint
        self.shape = array.shape
        self.nbytes = array.size * np.dtype(np.float32).itemsize
        dtype = np.float64 if units.dtype == torch.float64 else np.float32
        low = np.array(units.low)
        high = np.array(units.high)
        self._center = (low / 2 + high / 2).astype(dtype)
        self._scale = (2 / _compute_range_widths(low, high)).astype(dtype)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, indices: Any) -> np.ndarray:
        if self.guard:
            self.guard.check_unchanged()
        centered = self.array[indices] - self._center
        samples = np.ascontiguousarray(centered * self._scale, np.float32)
        if self.units.layout != "vectors":
            samples.clip(-1, 1, out=samples)
        return samples

    def iter_original_chunks(self) -> Iterator[np.ndarray]:
        """Yield the values before normalization, in contiguous chunks of whole samples."""
        return _iter_chunks(self.array)


@dataclass(frozen=True)
class _ArraySummary:
    fingerprint: str
    minima: np.ndarray  # of each channel or column
    maxima: np.ndarray


def normalize_array(
    array: np.ndarray, requested_layout: str, value_range: str | Sequence[float]
) -> NormalizedArray:
    """Validate `array` and return its normalized view.

    Args:
        array: Vectors or images, with samples along the first axis.
        requested_layout: The value of data.layout.
        value_range: "auto", or the two values that are normalized to -1 and 1.
    """
    if array.dtype.kind not in "biuf":
        description = "an object array" if array.dtype.hasobject else f"of dtype {array.dtype}"
        raise UserError(f"The data is {description}. It must be one array of real numbers.")
    layout = infer_layout(array.shape, requested_layout)
    array, guard = snapshot_array(array)
    if array.ndim in (1, 3):
        array = array[..., None]
    if layout == "first":
        array = np.moveaxis(array, 1, -1)
    summary = _summarize_array(array, value_range)
    units = _compute_units(array, layout, summary, value_range)
    return NormalizedArray(array, units, summary.fingerprint, guard)


def _summarize_array(array: np.ndarray, value_range: str | Sequence[float]) -> _ArraySummary:
    """Return the hash and per-channel extremes of `array`, or raise UserError if not finite."""
    hashed_range = AUTO if value_range == AUTO else list(value_range)
    digest = hashlib.sha256(repr((array.shape, hashed_range)).encode())
    chunk_minima = []
    chunk_maxima = []
    start = 0
    for chunk in _iter_chunks(array):
        _check_finite(chunk, start)
        digest.update(chunk.data)
        chunk_minima.append(_reduce_per_channel(np.min, chunk))
        chunk_maxima.append(_reduce_per_channel(np.max, chunk))
        start += len(chunk)
    return _ArraySummary(
        fingerprint=digest.hexdigest()[:16],
        minima=np.min(chunk_minima, 0).astype(float),
        maxima=np.max(chunk_maxima, 0).astype(float),
    )


def _check_finite(chunk: np.ndarray, first_sample_index: int) -> None:
    is_finite = np.isfinite(chunk)
    if is_finite.all():
        return
    offset = int(is_finite.reshape(len(chunk), -1).all(1).argmin())
    invalid_value = "NaN" if np.isnan(chunk[offset]).any() else "an infinite value"
    raise UserError(
        f"Sample {first_sample_index + offset} contains {invalid_value}. Remove the sample, or "
        "replace the value."
    )


def _compute_units(
    array: np.ndarray,
    layout: ArrayLayout,
    summary: _ArraySummary,
    value_range: str | Sequence[float],
) -> ArrayUnits:
    """Choose the values that are normalized to -1 and 1.

    Unless `value_range` gives them, vector columns get mean 0 and variance 1, and images span
    [-1, 1], either jointly or channel by channel.
    """
    minima = summary.minima
    maxima = summary.maxima
    if value_range != AUTO:
        low = np.full_like(minima, value_range[0])
        high = np.full_like(maxima, value_range[1])
    elif layout == "vectors":
        mean, std = _compute_mean_and_std(array)
        is_constant = minima == maxima
        low = np.where(is_constant, minima, mean - std)
        high = np.where(is_constant, minima, mean + std)
    elif (maxima - minima).min() >= MIN_SHARED_SCALE_FRACTION * (maxima.max() - minima.min()):
        low = np.full_like(minima, minima.min())
        high = np.full_like(maxima, maxima.max())
    else:
        low = minima
        high = maxima

    max_magnitude = 1.0  # images are clipped
    if layout == "vectors":
        extremes = (2 * np.array([minima, maxima]) - low - high) / _compute_range_widths(low, high)
        max_magnitude = float(np.abs(extremes).max())
    return ArrayUnits(layout, low.tolist(), high.tolist(), max_magnitude)


def _compute_mean_and_std(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and population std of `vectors`, [count, dim], each float64 [dim]."""
    count = len(vectors)
    mean: Any = sum(chunk.sum(0, dtype=float) for chunk in _iter_chunks(vectors)) / count
    variance = sum(((chunk - mean) ** 2).sum(0) for chunk in _iter_chunks(vectors)) / count
    return mean, variance**0.5


def _compute_range_widths(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return `high - low`, with infinity for a constant channel so that it normalizes to 0."""
    return np.where(high == low, np.inf, high - low)


def _reduce_per_channel(reduce: Callable[..., np.ndarray], chunk: np.ndarray) -> np.ndarray:
    """Apply `reduce` to `chunk`, [..., channels], one axis at a time, and return [channels].

    This is faster than one reduction, in which numpy would process one pixel's channels at a time.
    """
    while chunk.ndim > 1:
        chunk = reduce(chunk, 0)
    return chunk


def _iter_chunks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield contiguous chunks of whole samples, in native byte order and at most 64 bits."""
    chunk_size = max(1, CHUNK_VALUE_COUNT // math.prod(array.shape[1:]))
    native_dtype = array.dtype.newbyteorder("=")
    if native_dtype.type is np.longdouble:  # it has padding bytes, and no Python equivalent
        native_dtype = np.dtype(np.float64)
    for start in range(0, len(array), chunk_size):
        yield np.ascontiguousarray(array[start : start + chunk_size], native_dtype)
