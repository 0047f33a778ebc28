"""Rendering generated images as pixel batches, grids, style-mixing tables and animation frames."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image
from torch import Tensor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.config.requests import SampleRequest
from gan_cli.images.animations import validate_animation
from gan_cli.images.conversion import pixels_to_image, upscale_pixels
from gan_cli.images.display import render_pixels
from gan_cli.images.grids import GRID_PADDING, PADDING_LEVEL, make_grid, make_mosaic
from gan_cli.images.raster import Raster
from gan_cli.inference.interpolation import (
    FRAMES_PER_KEYFRAME,
    interpolate_keyframes,
    interpolate_random_latents,
)
from gan_cli.inference.latent_space import LatentSpace
from gan_cli.inference.selection import generate_selected_samples
from gan_cli.sampling import Sampler
from gan_cli.utils.errors import UserError

# The limit for a grid, or for all frames of an animation together. Both are built in memory.
MAX_OUTPUT_PIXELS = 150_000_000
MAX_CLASS_COLUMNS = 20

# Converts float [batch, channels, height, width] to uint8 [batch, height, width, channels].
Quantizer = Callable[[Tensor], np.ndarray]


@dataclass(frozen=True)
class SampleRenderer:
    """Renders the images that `request` selects, in each layout that gan-sample offers.

    "Pixels" and PIL images are 8-bit renderings for display. Rasters have the values of the
    training files, whose format is `description`. A run on an array has no description: `quantize`
    renders its samples, and its rasters are those renderings.
    """

    sampler: Sampler
    request: SampleRequest
    labels: list[int] | None
    description: DomainDescription | None = None
    quantize: Quantizer | None = None

    @property
    def has_data_values(self) -> bool:
        """Whether the samples have bits or bands that a rendering for display would lose."""
        description = self.description
        return description is not None and (
            description.is_multiband or not description.is_eight_bit
        )

    @property
    def sample_indices(self) -> list[int] | range:
        """The indices of the selected samples in the sequence of `request.seed`."""
        return self.request.picks or range(self.request.n)

    @property
    def column_count(self) -> int:
        """The number of images in a row of the grid."""
        if self.request.picks or self.request.like is not None:
            return compute_column_count(self.request.sample_count, class_count=0)
        class_count = len(self.labels) if self.labels else self.sampler.shapes.classes
        return compute_column_count(self.request.n, class_count)

    @property
    def frame_count(self) -> int:
        """The number of animation frames. By default it grows with the number of `picks`."""
        if self.request.picks and "frames" not in self.request.model_fields_set:
            return FRAMES_PER_KEYFRAME * len(self.request.picks)
        return self.request.frames

    @property
    def images_per_frame(self) -> int:
        """The number of images in one animation frame."""
        return 1 if self.request.picks else self.request.n

    def render_rasters(self) -> Iterator[list[Raster]]:
        """Return lazy batches of the selected samples, in the format of the training files."""
        return map(self._convert_to_rasters, self._generate_batches())

    def render_pixels(self) -> np.ndarray:
        """Return all selected samples as one uint8 array [count, height, width, channels]."""
        return np.concatenate(list(map(self._convert_to_pixels, self._generate_batches())))

    def render_mosaic(self) -> Raster:
        """Return a grid of the selected samples, in the format of the training files."""
        rasters = list(itertools.chain.from_iterable(self.render_rasters()))
        return make_mosaic(rasters, self.column_count)

    def render_grid(self) -> Image.Image:
        """Return a grid of the selected samples, captioned with their indices if requested."""
        captions = self._format_indices() if self.request.numbers else []
        return make_grid(self.render_pixels(), self.column_count, captions)

    def render_style_mix(self) -> Image.Image:
        """Return a table with fine styles from the top row and coarse ones from the left column."""
        mixed_batches = LatentSpace(self.sampler).mix_styles(self._compute_codes())
        rows = [self._convert_to_pixels(batch) for batch in mixed_batches]
        sources = self.render_pixels()
        source_captions = self._format_indices()

        cells = [np.full_like(sources[:1], PADDING_LEVEL), sources]
        captions = ["", *source_captions]
        for source, caption, row in zip(sources, source_captions, rows, strict=True):
            cells += [source[None], row]
            captions += [caption] + [""] * len(row)
        if not self.request.numbers:
            captions = []
        return make_grid(np.concatenate(cells), len(sources) + 1, captions)

    def render_frames(self) -> Iterator[Image.Image]:
        """Yield frames: one image that visits the `picks`, or else a grid of `n` loops."""
        for batch in self._generate_frames():
            pixels = self._convert_to_pixels(batch)
            if self.request.picks:
                yield pixels_to_image(pixels[0])
            else:
                yield make_grid(pixels, self.column_count)

    def render_frame_rasters(self) -> Iterator[Raster]:
        """Return the lazy frames of `render_frames`, in the format of the training files."""
        if not self.has_data_values:
            return map(Raster.from_image, self.render_frames())
        batches = map(self._convert_to_rasters, self._generate_frames())
        return (make_mosaic(rasters, self.column_count) for rasters in batches)

    def validate_animation(self, extension: str) -> None:
        """Raise UserError if the animation exceeds a limit of memory or of its file format."""
        buffered_frame_count = 1 if extension == ".mp4" else self.frame_count  # video is streamed
        self.validate_image_count(self.images_per_frame * buffered_frame_count)
        column_count = 1 if self.request.picks else self.column_count
        cell_size = max(self.sampler.shapes.picture) * self.request.scale + GRID_PADDING
        validate_animation(extension, self.request.fps, cell_size * column_count)

    def validate_image_count(self, image_count: int) -> None:
        """Raise UserError if `image_count` images in one file exceed MAX_OUTPUT_PIXELS."""
        pixels_per_image = self.sampler.shapes.picture.area * self.request.scale**2
        if self.description:  # the limit is for pixels of up to 4 bytes
            pixel_bytes = self.description.channels * np.dtype(self.description.dtype).itemsize
            pixels_per_image *= math.ceil(pixel_bytes / 4)
        max_image_count = MAX_OUTPUT_PIXELS // pixels_per_image
        if image_count > max_image_count:
            raise UserError(
                f"The output file would contain {image_count:,} images, but at most "
                f"{max_image_count:,} fit in memory. Lower n=, frames= or scale=, or set out= to "
                "a directory."
            )

    def _format_indices(self) -> list[str]:
        return [str(index) for index in self.sample_indices]

    def _compute_codes(self) -> Tensor:
        z, labels = self.sampler.get_inputs(self.request.seed, self.sample_indices, self.labels)
        return LatentSpace(self.sampler).compute_codes(z, labels, self.request.truncation)

    def _convert_to_pixels(self, images: Tensor) -> np.ndarray:
        if self.quantize:
            return upscale_pixels(self.quantize(images), self.request.scale)
        return upscale_pixels(render_pixels(images, self.description), self.request.scale)

    def _convert_to_rasters(self, images: Tensor) -> list[Raster]:
        if self.description is None:
            return [Raster.from_pixels(pixels) for pixels in self._convert_to_pixels(images)]
        rasters = Raster.from_network_values(images, self.description)
        scale = self.request.scale
        if scale == 1:
            return rasters
        size = (scale * rasters[0].width, scale * rasters[0].height)
        return [raster.resize(size, Image.Resampling.LANCZOS) for raster in rasters]

    def _generate_batches(self) -> Iterator[Tensor]:
        return generate_selected_samples(self.sampler, self.request, self.labels)

    def _generate_frames(self) -> Iterator[Tensor]:
        """Return a lazy batch for each frame, [images_per_frame, channels, height, width]."""
        if self.request.picks:
            latent_space = LatentSpace(self.sampler)
            return interpolate_keyframes(latent_space, self._compute_codes(), self.frame_count)
        return interpolate_random_latents(
            self.sampler,
            seed=self.request.seed,
            sample_count=self.request.n,
            labels=self.labels,
            truncation=self.request.truncation,
            frame_count=self.frame_count,
        )


def compute_column_count(image_count: int, class_count: int) -> int:
    """Return the column count of a nearly square grid of `image_count` images.

    With up to MAX_CLASS_COLUMNS classes, the result is a multiple of `class_count`. Samples cycle
    through the classes, so each column then shows one class.
    """
    column_count = math.ceil(math.sqrt(image_count))
    if 0 < class_count <= MAX_CLASS_COLUMNS:
        return class_count * max(1, round(column_count / class_count))
    return column_count
