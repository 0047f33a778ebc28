"""Estimation of the black and white levels of high-bit-depth images, which files do not store."""

from collections.abc import Sequence

import numpy as np

ValueRange = tuple[float, float]  # the black level and the white level

# This fraction of an image's values at each extreme, and at least this many, may be sensor faults.
OUTLIER_PIXEL_FRACTION = 0.001
MIN_OUTLIER_PIXELS = 2
# Up to this fraction of the images are ignored if they extend beyond the range of the other images
# by more than this multiple of its width.
OUTLIER_IMAGE_FRACTION = 0.05
OUTLIER_IMAGE_DISTANCE = 3
# Maps and scans mark missing data with these values, or with a very large magnitude.
NO_DATA_VALUES = (-9999, -32768, -99999, -(2**31))
NO_DATA_MAGNITUDE = 1e30
MAX_MEASURED_VALUES = 2**20  # per image
STANDARD_RANGES = [(0, 1), (-1, 1), (0, 255), (0, 65535)]
# Data has a standard range if it exceeds it by at most MAX_OVERSHOOT of the range's width, and
# covers at least MIN_COVERAGE of it.
MAX_OVERSHOOT = 0.02
MIN_COVERAGE = 0.5


def measure_value_range(colors: np.ndarray) -> list[ValueRange]:
    """Measure the minimum and maximum of one image, ignoring outliers and missing data.

    Args:
        colors: The image without alpha, as [height, width, channels].

    Returns:
        A list with that one range, or an empty list if `colors` has no valid value.
    """
    stride = int(np.ceil(np.sqrt(colors.size / MAX_MEASURED_VALUES)))
    subset = colors[::stride, ::stride]
    sorted_values = np.sort(subset[_find_valid_values(subset)])
    value_count = len(sorted_values)
    if value_count == 0:
        return []
    outlier_count = max(MIN_OUTLIER_PIXELS, int(OUTLIER_PIXEL_FRACTION * value_count))
    outlier_count = min(outlier_count, (value_count - 1) // 2)
    return [(float(sorted_values[outlier_count]), float(sorted_values[-1 - outlier_count]))]


def measure_extremes(colors: np.ndarray) -> list[ValueRange]:
    """Measure the range of `colors` like `measure_value_range`, but with its sparse highlights.

    Up to MIN_OUTLIER_PIXELS pixels at the limit of an integer dtype are ignored as stuck pixels.
    """
    is_valid = _find_valid_values(colors)
    if colors.dtype.kind != "f":
        is_saturated = colors == np.iinfo(colors.dtype).max
        if np.count_nonzero(is_saturated.any(2)) <= MIN_OUTLIER_PIXELS:
            is_valid &= ~is_saturated
    valid_values = colors[is_valid]
    return [(float(valid_values.min()), float(valid_values.max()))] if valid_values.size else []


def _find_valid_values(values: np.ndarray) -> np.ndarray:
    """Return a mask in the shape of `values`, true where finite and not a no-data value."""
    return (np.abs(values) < np.float64(NO_DATA_MAGNITUDE)) & ~np.isin(values, NO_DATA_VALUES)


def estimate_common_range(image_ranges: Sequence[ValueRange]) -> ValueRange:
    """Return one range for a dataset, so that its images keep their relative brightness.

    Data that covers much of a standard range gets that range, so it decodes like an 8-bit copy.
    """
    nonconstant_ranges = [(low, high) for low, high in image_ranges if low < high]
    minima, maxima = np.array(nonconstant_ranges or image_ranges).T
    outlier_count = int(OUTLIER_IMAGE_FRACTION * len(minima))
    if len(minima) > 2:
        outlier_count = max(outlier_count, 1)
    trimmed_low = np.sort(minima)[outlier_count]
    trimmed_high = np.sort(maxima)[-1 - outlier_count]
    tolerance = OUTLIER_IMAGE_DISTANCE * abs(trimmed_high - trimmed_low)
    low = minima[minima >= trimmed_low - tolerance].min()
    high = maxima[maxima <= trimmed_high + tolerance].max()

    for black, white in STANDARD_RANGES:
        if is_within((low, high), (black, white)) and high - low >= MIN_COVERAGE * (white - black):
            return float(black), float(white)
    if high <= low:
        high = low + max(1, abs(low))
    return float(low), float(high)


def estimate_full_range(
    image_ranges: Sequence[ValueRange], extremes: Sequence[ValueRange]
) -> ValueRange:
    """Return `estimate_common_range(image_ranges)`, widened so that it clips no highlight.

    `extremes` has the result of `measure_extremes` for each image. An image that the common range
    excludes as an outlier does not widen it.
    """
    common_range = estimate_common_range(image_ranges)
    bounds = [common_range]
    for image_range, image_extremes in zip(image_ranges, extremes, strict=True):
        if is_within(image_range, common_range):
            bounds.append(image_extremes)
    return min(low for low, _ in bounds), max(high for _, high in bounds)


def is_within(image_range: ValueRange, value_range: ValueRange) -> bool:
    """Return whether `image_range` exceeds `value_range` by at most MAX_OVERSHOOT of its width."""
    black, white = value_range
    margin = MAX_OVERSHOOT * (white - black)
    return black - margin <= image_range[0] and image_range[1] <= white + margin


def is_blank(image_range: ValueRange, value_range: ValueRange) -> bool:
    """Return whether `value_range` maps a nonconstant image to less than one 8-bit level."""
    black, white = value_range
    clipped_low, clipped_high = np.clip(image_range, min(value_range), max(value_range))
    is_nonconstant = image_range[0] < image_range[1]
    return is_nonconstant and clipped_high - clipped_low < abs(black - white) / 255
