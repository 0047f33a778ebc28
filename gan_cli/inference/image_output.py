"""Writing generated images as single files, a grid, a style-mixing table or an animation."""

import enum
import math
import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gan_cli.config.domain_description import DomainDescription
from gan_cli.config.requests import SampleRequest
from gan_cli.images.animations import ANIMATION_EXTENSIONS, write_animation
from gan_cli.images.encode import (
    encode_pages,
    get_lossless_extension,
    get_writable_format,
    render_for_format,
)
from gan_cli.images.raster import Raster
from gan_cli.inference.array_output import read_class_table, write_class_table
from gan_cli.inference.model import TrainedModel
from gan_cli.inference.output_paths import PHOTO_DESCRIPTION, names_file
from gan_cli.inference.rendering import Quantizer, SampleRenderer
from gan_cli.inference.selection import get_sample_classes
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import (
    check_output_file,
    create_output_directory,
    open_atomic,
    to_absolute_path,
)
from gan_cli.utils.formatting import format_count, format_path
from gan_cli.utils.log import logger


class OutputFormat(enum.StrEnum):
    """The values of gan-sample's `format=` key."""

    FILES = "files"
    GRID = "grid"
    INTERPOLATION = "interpolation"
    FRAMES = "frames"
    MIX = "mix"


DEFAULT_MIX_SAMPLE_COUNT = 6
DEFAULT_OUTPUT_NAMES = {
    OutputFormat.FILES: "pictures",
    OutputFormat.GRID: "grid.png",
    OutputFormat.INTERPOLATION: "interpolation.gif",
    OutputFormat.FRAMES: "frames",
    OutputFormat.MIX: "mix.png",
}
GRID_EXTENSIONS = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".avif", ".webp", ".gif")
# For the formats that write one file. Without `format=`, the first match of `out=` is selected.
FILE_EXTENSIONS = {
    OutputFormat.INTERPOLATION: ANIMATION_EXTENSIONS,
    OutputFormat.GRID: GRID_EXTENSIONS,
    OutputFormat.MIX: GRID_EXTENSIONS,
}
MAX_SIDE_BY_FORMAT = {"WEBP": 16_383, "AVIF": 16_384, "JPEG": 65_500, "GIF": 65_535}  # in pixels


def write_images(
    model: TrainedModel,
    request: SampleRequest,
    description: DomainDescription | None = None,
    quantize: Quantizer | None = None,
) -> None:
    """Generate the images that `request` selects and write them to `request.out`."""
    labels = model.resolve_labels(request.label)
    output_format, output_path = _resolve_output(request)
    _reject_unused_keys(request, output_format)
    has_selection = bool(request.picks) or "n" in request.model_fields_set
    if output_format is OutputFormat.MIX and not has_selection:
        request = request.model_copy(update={"n": DEFAULT_MIX_SAMPLE_COUNT})
    renderer = SampleRenderer(model.sampler, request, labels, description, quantize)

    summary = format_count(request.sample_count, "image")
    match output_format:
        case OutputFormat.FILES:
            _write_sample_files(renderer, output_path, get_sample_classes(model, request))
        case OutputFormat.GRID:
            _write_grid(renderer, output_path)
            summary = f"a grid of {summary}"
        case OutputFormat.MIX:
            _write_style_mix(renderer, output_path)
            summary = f"the style mixes of {summary}"
        case OutputFormat.FRAMES:
            _write_frame_files(renderer, output_path)
            summary = f"an animation of {summary}"
        case OutputFormat.INTERPOLATION:
            _write_animation_file(renderer, output_path)
            summary = f"an animation of {summary}"
    logger.info(f"Wrote {summary} to {format_path(output_path)}")


def _resolve_output(request: SampleRequest) -> tuple[OutputFormat, Path]:
    """Return the output format and absolute path of `request`, inferring whichever is unset."""
    output_format = OutputFormat(request.format or OutputFormat.FILES)
    output_path = to_absolute_path(request.out or DEFAULT_OUTPUT_NAMES[output_format])
    extension = output_path.suffix.lower()
    if not request.format:
        implied_formats = (name for name, valid in FILE_EXTENSIONS.items() if extension in valid)
        output_format = next(implied_formats, OutputFormat.FILES)
    valid_extensions = FILE_EXTENSIONS.get(output_format)
    if valid_extensions and extension not in valid_extensions:
        raise UserError(
            f"format={output_format} requires an out= with the extension "
            f"{' or '.join(valid_extensions)}, got out={request.out}."
        )
    if not valid_extensions and names_file(output_path):
        if request.format:
            raise UserError(
                f"format={output_format} writes a directory, but out={request.out} names a file."
            )
        raise UserError(
            f"out={request.out} has an extension that is not supported for images. Use a directory "
            "for single files, .png, .tif or .jpg for a grid, .npy or .npz for an array, or .gif, "
            ".webp or .mp4 for an interpolation."
        )
    return output_format, output_path


def _reject_unused_keys(request: SampleRequest, output_format: OutputFormat) -> None:
    """Raise UserError if `request` sets a key that has no effect on `output_format`."""
    request.check_selection_keys()
    if output_format not in (OutputFormat.FILES, OutputFormat.GRID):
        request.reject_keys(["like"], f"with format={output_format}")
    if output_format not in (OutputFormat.GRID, OutputFormat.MIX):
        request.reject_keys(["numbers"], "without a grid, such as out=grid.png")
    if request.like is not None:
        request.reject_keys(["numbers"], "with like=, because variations have no sample index")
    if output_format is not OutputFormat.INTERPOLATION:
        request.reject_keys(["fps"], "without an animation, such as out=loop.gif")
    if output_format not in (OutputFormat.INTERPOLATION, OutputFormat.FRAMES):
        request.reject_keys(["frames"], "without an interpolation, such as out=loop.gif")
    elif request.picks and len(set(request.picks)) < 2:
        raise UserError(
            f"picks= selects only sample {request.picks[0]}, but an interpolation requires at "
            "least two different samples, as in picks=3,17."
        )


def _write_grid(renderer: SampleRenderer, output_path: Path) -> None:
    check_output_file(output_path, renderer.request.overwrite)
    renderer.validate_image_count(renderer.request.sample_count)
    is_tiff = get_writable_format(output_path.suffix) == "TIFF"
    if is_tiff and renderer.has_data_values and not renderer.request.numbers:
        _save_image(renderer.render_mosaic(), output_path)
    else:
        _save_image(Raster.from_image(renderer.render_grid()), output_path)


def _write_style_mix(renderer: SampleRenderer, output_path: Path) -> None:
    check_output_file(output_path, renderer.request.overwrite)
    renderer.validate_image_count((renderer.request.sample_count + 1) ** 2)
    _save_image(Raster.from_image(renderer.render_style_mix()), output_path)


def _save_image(image: Raster, output_path: Path) -> None:
    extension = output_path.suffix
    max_side = MAX_SIDE_BY_FORMAT.get(get_writable_format(extension) or "", math.inf)
    if max(image.size) > max_side:
        raise UserError(
            f"The grid has a side of {max(image.size):,} px, and {extension} allows {max_side:,}. "
            "Write a .png, or lower n= or scale=."
        )
    create_output_directory(output_path.parent)
    with open_atomic(output_path) as file:
        encode_pages([render_for_format(image, extension)], file, extension)


def _write_animation_file(renderer: SampleRenderer, output_path: Path) -> None:
    check_output_file(output_path, renderer.request.overwrite)
    extension = output_path.suffix.lower()
    renderer.validate_animation(extension)
    create_output_directory(output_path.parent)
    frames = tqdm(renderer.render_frames(), total=renderer.frame_count, disable=None, leave=False)
    with open_atomic(output_path) as file:
        write_animation(frames, file, extension, renderer.request.fps)


def _write_frame_files(renderer: SampleRenderer, output_directory: Path) -> None:
    renderer.validate_image_count(renderer.images_per_frame)
    extension = _get_file_extension(renderer)
    _write_image_files(
        ([frame] for frame in renderer.render_frame_rasters()),
        image_count=renderer.frame_count,
        get_path=lambda index: output_directory / f"frame_{index:06d}{extension}",
        overwrite=renderer.request.overwrite,
    )


def _get_file_extension(renderer: SampleRenderer) -> str:
    return get_lossless_extension(renderer.description or PHOTO_DESCRIPTION)


def _write_sample_files(
    renderer: SampleRenderer, output_directory: Path, sample_classes: np.ndarray | None
) -> None:
    """Write a file for each sample, named after its label, seed and index, and list the classes."""
    request = renderer.request
    prefix = f"seed{request.seed}_"
    if request.label:
        prefix = re.sub(r"\W", "_", request.label) + "_" + prefix
    if request.like is not None:
        prefix += f"like{request.like}_"
    sample_indices = renderer.sample_indices
    extension = _get_file_extension(renderer)

    def get_path(index: int) -> Path:
        return output_directory / f"{prefix}{sample_indices[index]:06d}{extension}"

    classes_by_file = {}
    if sample_classes is not None:
        classes_by_file = read_class_table(output_directory, request.overwrite)
    _write_image_files(
        renderer.render_rasters(),
        image_count=request.sample_count,
        get_path=get_path,
        overwrite=request.overwrite,
    )
    if sample_classes is not None:
        for index, sample_class in enumerate(sample_classes):
            classes_by_file[get_path(index).name] = str(sample_class)
        write_class_table(output_directory, classes_by_file)


def _write_image_files(
    batches: Iterable[list[Raster]],
    *,
    image_count: int,
    get_path: Callable[[int], Path],
    overwrite: bool,
) -> None:
    """Write image i of `batches` to `get_path(i)`, encoding on all CPU cores.

    All paths are checked before the first file is written.
    """

    def write_chunk(start_index: int, chunk: list[Raster]) -> None:
        for index, image in enumerate(chunk, start_index):
            path = get_path(index)
            with path.open("wb") as file:
                encode_pages([image], file, path.suffix, compress_level=3)

    output_directory = get_path(0).parent
    if output_directory.exists():
        for index in range(image_count):
            check_output_file(get_path(index), overwrite)
    create_output_directory(output_directory)

    written_count = 0
    thread_count = os.cpu_count() or 1
    with (
        ThreadPoolExecutor(thread_count) as executor,
        tqdm(total=image_count, disable=None, leave=False) as progress_bar,
    ):
        for batch in batches:
            chunk_size = math.ceil(len(batch) / thread_count)
            futures = [
                executor.submit(
                    write_chunk, written_count + start, batch[start : start + chunk_size]
                )
                for start in range(0, len(batch), chunk_size)
            ]
            for future in futures:
                future.result()
            written_count += len(batch)
            progress_bar.update(len(batch))
