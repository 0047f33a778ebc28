"""Layout of several images in one grid image."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gan_cli.images.conversion import pixels_to_image
from gan_cli.images.raster import Box, Raster
from gan_cli.utils.size import Size

GRID_PADDING = 2  # pixels between adjacent images
PADDING_LEVEL = 96  # the gray level of the padding
COLUMN_COUNT_BY_MAX_RESOLUTION = {32: 10, 64: 8, 128: 6, 256: 4, 512: 3}
MIN_COLUMN_COUNT = 2


def get_grid_column_count(size: Size) -> int:
    """Return the number of columns, and of rows, in a run's sample grid for images of `size`."""
    for max_resolution, column_count in COLUMN_COUNT_BY_MAX_RESOLUTION.items():
        if size.resolution <= max_resolution:
            return column_count
    return MIN_COLUMN_COUNT


def make_grid(pixels: np.ndarray, column_count: int, captions: Sequence[str] = ()) -> Image.Image:
    """Arrange images in rows of `column_count`, without resizing them.

    Args:
        pixels: The images, as uint8 [count, height, width, channels].
        column_count: The maximum number of images in a row.
        captions: Either empty, or one text to draw below each image.
    """
    count, height, width, channels = pixels.shape
    column_count = min(count, column_count)
    row_count = math.ceil(count / column_count)
    font_size = max(10, width // 10)
    cell_width = width + GRID_PADDING
    cell_height = height + GRID_PADDING
    if captions:
        cell_height += font_size + 1

    grid_height = row_count * cell_height + GRID_PADDING
    grid_width = column_count * cell_width + GRID_PADDING
    canvas = np.full((grid_height, grid_width, channels), PADDING_LEVEL, np.uint8)
    caption_positions = []
    for index, sample in enumerate(pixels):
        row, column = divmod(index, column_count)
        left = GRID_PADDING + column * cell_width
        top = GRID_PADDING + row * cell_height
        canvas[top : top + height, left : left + width] = sample
        caption_positions.append((left + width / 2, top + height))

    grid = pixels_to_image(canvas)
    if captions:
        grid = grid.copy()  # an image that shares an array's memory is read-only
        draw = ImageDraw.Draw(grid)
        font = ImageFont.load_default(font_size)
        for position, caption in zip(caption_positions, captions, strict=True):
            draw.text(position, caption, "white", font, anchor="ma")
    return grid


def make_mosaic(images: Sequence[Raster], column_count: int) -> Raster:
    """Arrange `images` of one size and format in rows of `column_count`, without any padding."""
    width, height = images[0].size
    column_count = min(len(images), column_count)
    row_count = math.ceil(len(images) / column_count)
    mosaic = Raster.create_blank(images[0].description, (column_count * width, row_count * height))
    for index, image in enumerate(images):
        row, column = divmod(index, column_count)
        box = Box(column * width, row * height, (column + 1) * width, (row + 1) * height)
        mosaic.values[box.slices] = image.values
    return mosaic


def make_labeled_grid(pixels: np.ndarray, row_labels: Sequence[str]) -> Image.Image:
    """Arrange uint8 [count, height, width, channels] in one row per label, labeled on the left."""
    grid = make_grid(pixels, len(pixels) // len(row_labels))
    font = ImageFont.load_default(max(11, pixels.shape[1] // 8))
    margin = int(max(font.getlength(label) for label in row_labels)) + 4 * GRID_PADDING
    canvas = Image.new(grid.mode, (margin + grid.width, grid.height), grid.getpixel((0, 0)))
    canvas.paste(grid, (margin, 0))
    draw = ImageDraw.Draw(canvas)
    for row, label in enumerate(row_labels):
        center_y = (row + 0.5) * grid.height / len(row_labels)
        draw.text((margin - GRID_PADDING, center_y), label, "white", font, anchor="rm")
    return canvas


def concatenate_grids(grids: Sequence[Image.Image]) -> Image.Image:
    """Join grids of equal size horizontally, with white spacing between them."""
    spacing = 4 * GRID_PADDING
    stride = grids[0].width + spacing
    canvas = Image.new(grids[0].mode, (len(grids) * stride - spacing, grids[0].height), "white")
    for index, grid in enumerate(grids):
        canvas.paste(grid, (index * stride, 0))
    return canvas
