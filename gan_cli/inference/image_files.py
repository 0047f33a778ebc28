"""Transforming each image file of a directory or zip archive into one output file."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tqdm import tqdm

from gan_cli.data.listing import find_image_files, open_source
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.encode import can_store, encode_pages, render_for_format
from gan_cli.images.formats import allow_large_images
from gan_cli.images.page import DecodedPage
from gan_cli.images.raster import Raster
from gan_cli.inference.image_input import (
    DecodedFile,
    decode_file,
    resolve_value_range,
    validate_channels,
)
from gan_cli.inference.output_paths import OutputPaths, map_to_directory
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import create_output_directory, open_atomic
from gan_cli.utils.formatting import format_count, format_path
from gan_cli.utils.log import logger, prefix_messages

PageTransform = Callable[[DecodedPage, DecodeOptions], Raster]


@dataclass(frozen=True)
class InputFiles:
    """The files that `input=` names: their directory or archive, and their names within it."""

    source: Path
    names: list[str]
    is_single_file: bool = False

    @classmethod
    def find(cls, input_path: Path, decode_options: DecodeOptions) -> Self:
        """Return the images in `input_path`, a directory or zip archive, or else that one file."""
        if not (input_path.is_dir() or input_path.suffix.lower() == ".zip"):
            return cls(input_path.parent, [input_path.name], is_single_file=True)
        records = find_image_files(input_path, decode_options.extensions)
        return cls(input_path, [record.name for record in records])

    @property
    def paths(self) -> list[Path]:
        """The files on disk that are read."""
        if self.source.is_dir():
            return [self.source / name for name in self.names]
        return [self.source]

    def map_to_directory(self, output_directory: Path) -> dict[str, Path]:
        """Return the path in `output_directory` that has the name of each file."""
        if self.is_single_file:
            return {name: output_directory / name for name in self.names}
        return map_to_directory(self.names, self.source, output_directory)


@allow_large_images()
def transform_files(
    inputs: InputFiles,
    output_paths: OutputPaths,
    decode_options: DecodeOptions,
    transform: PageTransform,
    side_by_side: bool | None = None,
) -> list[Path]:
    """Apply `transform` to every page of each input file, and return the files written.

    A file that cannot be decoded is skipped with a warning.

    Args:
        inputs: The files to read.
        output_paths: The file to write for each of them.
        decode_options: The run's options. The value range is chosen once for all inputs.
        transform: Computes the output image for one page.
        side_by_side: Whether inputs have two halves, as in training. With None, it is detected.
    """
    written_paths = []
    half_count = 0
    for name, decoded in _decode_inputs(inputs, decode_options, side_by_side):
        with prefix_messages(format_path(inputs.source / name)):
            pages = [transform(page, decoded.decode_options) for page in decoded.pages]
            output_path = output_paths.resolve_path(name, pages)
            _write_pages(pages, output_path, decode_options.background)
        written_paths.append(output_path)
        half_count += decoded.is_half
    if half_count and side_by_side is None:
        logger.info(
            f"Translated the input half of {format_count(half_count, 'side-by-side file')}. "
            "side_by_side=false translates whole files."
        )
    return written_paths


def _decode_inputs(
    inputs: InputFiles, decode_options: DecodeOptions, side_by_side: bool | None
) -> Iterator[tuple[str, DecodedFile]]:
    """Yield the name and the pages of each readable file, all in one value range."""
    hide_progress = True if len(inputs.names) == 1 else None  # None: hide it without a terminal
    with open_source(inputs.source) as open_file:

        def read_file(name: str, options: DecodeOptions) -> DecodedFile:
            with open_file(name) as file:
                decoded = decode_file(file, options, side_by_side)
            for page in decoded.pages:
                validate_channels(page, options)
            return decoded

        def iter_readable_files(options: DecodeOptions) -> Iterator[DecodedFile]:
            for name in inputs.names:
                with contextlib.suppress(Exception):  # the loop below reports it
                    yield read_file(name, options)

        is_range_resolved = False
        for name in tqdm(inputs.names, disable=hide_progress, leave=False):
            try:
                decoded = read_file(name, decode_options)
                if decoded.needs_value_range and not is_range_resolved:
                    all_files = iter_readable_files(decode_options)
                    decode_options = resolve_value_range(decode_options, all_files)
                    is_range_resolved = True
                    decoded = read_file(name, decode_options)
            except Exception as error:  # decoders raise many exception types
                logger.warning(f"Skipped {inputs.source / name}: {error}")
                continue
            yield name, decoded


def _write_pages(pages: list[Raster], path: Path, background: str) -> None:
    """Write `pages` to `path`, as an 8-bit rendering with a warning if the format needs one."""
    extension = path.suffix
    if len(pages) > 1 and not can_store(extension, pages[0].description, len(pages)):
        raise UserError(f"It has {len(pages)} pages, so out= must end in .tif.")
    if not can_store(extension, pages[0].description):
        logger.warning(
            f"{extension} cannot store its bit depth, bands or transparency, so "
            f"{format_path(path)} is an 8-bit rendering. A .tif file keeps them."
        )
        pages = [render_for_format(pages[0], extension, background)]
    create_output_directory(path.parent)
    with open_atomic(path) as file:
        encode_pages(pages, file, extension)
