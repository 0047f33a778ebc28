"""Inference of whether an array holds vectors or images, and of its channel axis."""

import math

from gan_cli.config.field_types import AUTO, IMAGE_SIDE_RANGE
from gan_cli.data.units import ArrayLayout
from gan_cli.utils.errors import UserError

MIN_IMAGE_SIDE = 8
MAX_IMAGE_SIDE = IMAGE_SIDE_RANGE[-1]
MAX_VECTOR_DIM = 2**16


def infer_layout(shape: tuple[int, ...], requested_layout: str) -> ArrayLayout:
    """Return the layout of an array of `shape`, given the value of data.layout.

    Raises:
        UserError: If no layout fits `shape`, or if several do.
    """
    if not 1 <= len(shape) <= 4 or shape[0] < 2 or 0 in shape:
        raise UserError(
            f"The array's shape is {list(shape)}. It must have at least 2 samples along its first "
            "axis: vectors [N, D], or images [N, H, W], [N, C, H, W] or [N, H, W, C]."
        )
    if requested_layout != AUTO and len(shape) != 4:
        raise UserError(
            f"data.layout={requested_layout} has no effect, because the array's shape is "
            f"{list(shape)}, which has no channel axis. Remove data.layout."
        )
    if len(shape) > 2:
        return _infer_image_layout(shape, requested_layout)
    if math.prod(shape[1:]) > MAX_VECTOR_DIM:
        raise UserError(
            f"The array's shape is {list(shape)}, and a vector can have at most "
            f"{MAX_VECTOR_DIM:,} values."
        )
    return "vectors"


def _infer_image_layout(shape: tuple[int, ...], requested_layout: str) -> ArrayLayout:
    """Return the only layout with a valid image size, or else the only one with square images."""
    image_sizes: dict[ArrayLayout, tuple[int, ...]]
    if len(shape) == 3:
        image_sizes = {"single": shape[1:]}
    else:
        image_sizes = {"first": shape[2:], "last": shape[1:3]}
    candidates = [
        layout
        for layout, size in image_sizes.items()
        if requested_layout in (AUTO, layout)
        and MIN_IMAGE_SIDE <= min(size) <= max(size) <= MAX_IMAGE_SIDE
    ]
    if not candidates:
        raise UserError(
            f"The array's shape is {list(shape)}, and no layout gives images with sides from "
            f"{MIN_IMAGE_SIDE} to {MAX_IMAGE_SIDE}. To train on it as vectors, reshape it to "
            "[N, -1]."
        )
    if len(candidates) > 1:
        candidates = [layout for layout in candidates if len(set(image_sizes[layout])) == 1]
    if len(candidates) != 1:
        raise UserError(
            f"The array's shape is {list(shape)}, which is ambiguous: its channels may be first "
            "or last. Add data.layout=first or data.layout=last."
        )
    return candidates[0]
