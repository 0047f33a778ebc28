"""The labeled sample grids of translation runs, whose rows come from different domains."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn import functional as F

from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.conversion import quantize_images
from gan_cli.images.display import get_class_colors, split_into_views
from gan_cli.images.grids import GRID_PADDING, make_labeled_grid

LEGEND_FONT_SIZE = 11


class GridRow(NamedTuple):
    """The `images` of one row, [batch, channels, H, W] in [-1, 1], with their label and domain."""

    label: str
    images: Tensor
    description: DomainDescription | None


def render_rows(rows: Sequence[GridRow]) -> Image.Image:
    """Return a grid with one row for each view of each of `rows`, and a legend of any classes."""
    labels = []
    views = []
    for row in rows:
        for band_numbers, view in split_into_views(row.images, row.description).items():
            labels.append(f"{row.label} {band_numbers}".rstrip())
            views.append(view)
    channels = max(view.shape[1] for view in views)
    all_images = torch.cat([_expand_channels(view, channels) for view in views])
    grid = make_labeled_grid(quantize_images(all_images), labels)
    for description in dict.fromkeys(row.description for row in rows):
        if description is not None and description.is_label_map:
            grid = _append_legend(grid, description)
    return grid


def _expand_channels(images: Tensor, channels: int) -> Tensor:
    """Return `images`, [batch, C, H, W], with `channels` channels: gray repeated, alpha opaque."""
    if images.shape[1] == 1:
        images = images.expand(-1, min(3, channels), -1, -1)
    return F.pad(images, (0, 0, 0, 0, 0, channels - images.shape[1]), value=1)


def _append_legend(grid: Image.Image, description: DomainDescription) -> Image.Image:
    """Return `grid` with the color and name of each class of `description` below it."""
    font = ImageFont.load_default(LEGEND_FONT_SIZE)
    names = description.class_names
    line_height = LEGEND_FONT_SIZE + 2 * GRID_PADDING
    entry_width = 2 * line_height + int(max(font.getlength(name) for name in names))
    column_count = max(1, grid.width // entry_width)
    height = grid.height + line_height * math.ceil(len(names) / column_count)
    canvas = Image.new(grid.mode, (grid.width, height), grid.getpixel((0, 0)))
    canvas.paste(grid)
    draw = ImageDraw.Draw(canvas)
    for index, (name, color) in enumerate(zip(names, get_class_colors(description), strict=True)):
        row, column = divmod(index, column_count)
        left = GRID_PADDING + column * entry_width
        top = grid.height + row * line_height
        swatch = (left, top, left + LEGEND_FONT_SIZE, top + LEGEND_FONT_SIZE)
        draw.rectangle(swatch, tuple(color.tolist()))
        draw.text((left + line_height, top), name, "white", font)
    return canvas
