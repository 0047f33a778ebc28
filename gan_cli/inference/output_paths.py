"""Choosing an output file for each input file, so that no two inputs share one."""

import itertools
import mimetypes
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.encode import can_store, get_lossless_extension, get_writable_format
from gan_cli.images.formats import DICOM_EXTENSIONS, IMAGE_EXTENSIONS
from gan_cli.images.raster import Raster
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import check_output_file
from gan_cli.utils.formatting import format_path

PHOTO_DESCRIPTION = DomainDescription(channels=3)
# The extensions of data files that Python's table of media types lacks.
DATA_EXTENSIONS = (
    *(".npy", ".npz", ".pt", ".pth", ".pt2", ".pkl", ".safetensors", ".onnx", ".mat", ".hdf5"),
    *(".nii", ".gz", ".exr", ".hdr", ".jxl", ".parquet", ".jsonl", ".mkv", ".xlsx"),
)


def names_file(path: Path) -> bool:
    """Return whether `path` has the extension of a file type, unlike "run.v2" or "lr_0.3"."""
    _, standard_types = mimetypes.MimeTypes().types_map
    extensions = {*standard_types, *IMAGE_EXTENSIONS, *DATA_EXTENSIONS}
    return path.suffix.lower() in extensions and not path.is_dir()


def iter_candidate_paths(
    path: Path, description: DomainDescription, page_count: int = 1
) -> Iterator[Path]:
    """Yield endless distinct paths like `path` whose format can store the image, the best first.

    That is `path` itself if possible. Otherwise, the extension is replaced, which keeps the stem
    by which masks are matched to images. For a photo in a read-only format it is appended.
    """
    extension = path.suffix
    if can_store(extension, description, page_count):
        yield path
    elif extension.lower() in DICOM_EXTENSIONS:
        extension = ".tif"
        yield path.with_suffix(extension)
    else:
        extension = get_lossless_extension(description, page_count)
        is_photo = description.is_eight_bit and extension == ".png"
        if get_writable_format(path.suffix) or not is_photo:
            yield path.with_suffix(extension)
    yield path.with_name(f"{path.name}{extension}")
    for number in itertools.count(2):
        yield path.with_name(f"{path.name}.{number}{extension}")


def select_output_path(path: Path, pages: Sequence[Raster]) -> Path:
    """Return `path`, with another extension if its format cannot store `pages`."""
    return next(iter_candidate_paths(path, pages[0].description, len(pages)))


class OutputPaths:
    """The distinct output file of each input. All of them are checked before any is written.

    Args:
        preferred_paths: For each input's name, the path to use if it is free and has a format that
            can store the output.
        description: The expected format of the outputs.
        protected_paths: The input files, which are never overwritten.
        overwrite: Whether other existing files may be overwritten.
        is_fixed: Whether the user chose the paths, which then never change.
    """

    def __init__(
        self,
        preferred_paths: dict[str, Path],
        description: DomainDescription = PHOTO_DESCRIPTION,
        *,
        protected_paths: Iterable[Path] = (),
        overwrite: bool = False,
        is_fixed: bool = False,
    ) -> None:
        self.paths: dict[str, Path] = dict(preferred_paths)
        self._preferred_paths = preferred_paths
        self._protected_ids = {get_file_id(path) for path in protected_paths if path.exists()}
        self._overwrite = overwrite
        self._is_fixed = is_fixed
        self._reserved_keys = {
            _get_path_key(directory) for path in self.paths.values() for directory in path.parents
        }

        def needs_new_name(name: str) -> bool:
            return not can_store(preferred_paths[name].suffix, description)

        if not is_fixed:
            for name in sorted(preferred_paths, key=needs_new_name):  # unchanged names come first
                self._reserve_path(name, description, page_count=1)
        # Replacing an input is reported first, because overwrite=true would not resolve it.
        for path in self.paths.values():
            self._check_not_input(path)
        for path in self.paths.values():
            check_output_file(path, overwrite)

    def resolve_path(self, name: str, pages: Sequence[Raster]) -> Path:
        """Return the file for the `pages` of input `name`.

        The planned path is replaced if its format cannot store `pages`, unless `is_fixed`.
        """
        description = pages[0].description
        if not (self._is_fixed or can_store(self.paths[name].suffix, description, len(pages))):
            self._reserve_path(name, description, len(pages))
            self._check_not_input(self.paths[name])
            check_output_file(self.paths[name], self._overwrite)
        return self.paths[name]

    def _reserve_path(self, name: str, description: DomainDescription, page_count: int) -> None:
        candidates = iter_candidate_paths(self._preferred_paths[name], description, page_count)
        path = next(path for path in candidates if _get_path_key(path) not in self._reserved_keys)
        self._reserved_keys.add(_get_path_key(path))
        self.paths[name] = path

    def _check_not_input(self, path: Path) -> None:
        if path.exists() and get_file_id(path) in self._protected_ids:
            raise UserError(
                f"out= overlaps the input files: {format_path(path)} is an input, which is never "
                "overwritten. Choose another out=."
            )


def map_to_directory(names: Iterable[str], source: Path, output_directory: Path) -> dict[str, Path]:
    """Map the `names` of the files in `source` to the same relative paths in `output_directory`.

    Raises:
        UserError: If `output_directory` is `source` or is inside it.
    """
    # Files are compared by identity, because of links and case-insensitive file systems.
    resolved_directory = output_directory.resolve()
    if any(
        directory.exists() and directory.samefile(source)
        for directory in (resolved_directory, *resolved_directory.parents)
    ):
        raise UserError(
            f"out={format_path(output_directory)} overlaps the input files in "
            f"{format_path(source)}. Set out= to a directory outside input=."
        )
    # A name in an archive may be absolute. Names with ".." are not listed.
    return {name: output_directory / Path(name).relative_to(Path(name).anchor) for name in names}


def get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and inode numbers, which identify a file under any of its names."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _get_path_key(path: Path) -> str:
    """Return a key that is equal for two paths that this platform takes for the same file."""
    if sys.platform == "linux":
        return str(path)
    return unicodedata.normalize("NFC", str(path)).casefold()
