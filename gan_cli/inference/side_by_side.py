"""Telling a side-by-side file, which has an input and its target, from a single image."""

import numpy as np

from gan_cli.images.page import DecodedPage, apply_exif_orientation
from gan_cli.utils.size import Size

ASPECT_RATIO_TOLERANCE = 0.03
SEAM_CONTEXT_COLUMNS = 6  # on each side of the middle
# At a seam, at least half of the rows change by MIN_SEAM_RATIO times as much as in the columns
# nearby, plus MIN_SEAM_LEVELS.
MIN_SEAM_RATIO = 3
MIN_SEAM_LEVELS = 8


def detect_side_by_side(page: DecodedPage, training_size: Size) -> bool:
    """Return whether `page` has halves of `training_size`'s aspect ratio, or a central seam.

    A page that has that aspect ratio as a whole is one image, even with an edge in its middle.
    """
    relative_ratio = page.aspect_ratio / (training_size.width / training_size.height)
    if abs(relative_ratio - 1) <= ASPECT_RATIO_TOLERANCE:
        return False
    return abs(relative_ratio / 2 - 1) <= ASPECT_RATIO_TOLERANCE or _has_seam(page)


def _has_seam(page: DecodedPage) -> bool:
    image = apply_exif_orientation(page.image, page.image.getexif())
    half_width = image.width // 2
    if half_width < SEAM_CONTEXT_COLUMNS:
        return False
    left = half_width - SEAM_CONTEXT_COLUMNS
    strip = np.array(image.crop((left, 0, image.width - left, image.height)).convert("RGB"), float)
    steps = np.abs(np.diff(strip, axis=1)).max(2)
    # An odd width has a divider column, and so two steps in the middle.
    context_count = SEAM_CONTEXT_COLUMNS - 1
    seam_steps = steps[:, context_count:-context_count].max(1)
    context_steps = np.hstack([steps[:, :context_count], steps[:, -context_count:]]).mean(1)
    return bool(np.mean(seam_steps > MIN_SEAM_RATIO * context_steps + MIN_SEAM_LEVELS) >= 0.5)
