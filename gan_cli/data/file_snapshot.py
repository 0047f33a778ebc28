"""Private copies of array files, so that rewriting a file does not affect a run that reads it."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from gan_cli.utils.cache import create_private_directory, get_cache_directory
from gan_cli.utils.errors import UserError

MAX_IN_MEMORY_BYTES = 2**24
COPY_CHUNK_BYTES = 2**22
MAX_FREE_SPACE_FRACTION = 0.25  # of the cache's disk that one copy may take


def create_temporary_file(byte_count: int) -> IO[bytes]:
    """Open a file with space for `byte_count` bytes, which is deleted once nothing maps it.

    It is in the cache directory, because the system's temporary directory may be in memory.
    """
    directory = get_cache_directory()
    free_bytes = _get_free_bytes()
    if byte_count > free_bytes:
        raise UserError(
            f"The data needs {byte_count / 1e6:,.0f} MB, and {directory} has "
            f"{free_bytes / 1e6:,.0f} MB free."
        )
    return tempfile.TemporaryFile(dir=directory)


def _get_free_bytes() -> int:
    create_private_directory(get_cache_directory())
    return shutil.disk_usage(get_cache_directory()).free


class FileGuard:
    """Detects that the file at `path` has been rewritten in place since this object was created."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._status = path.stat()

    def check_unchanged(self) -> None:
        """Raise UserError if the content that a memory map of the file shows has changed.

        A map still shows the old content if the file was deleted, or replaced by a rename.
        """
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return
        is_modified = status.st_mtime_ns != self._status.st_mtime_ns
        is_resized = status.st_size != self._status.st_size
        if os.path.samestat(status, self._status) and (is_modified or is_resized):
            raise UserError(
                f"{self.path} was rewritten while it was being read. Restore it, or resume on its "
                "new content with new_data=true."
            )


def snapshot_array(array: np.ndarray) -> tuple[np.ndarray, FileGuard | None]:
    """Return `array` or, if it maps a named file, a private copy, and a guard or None.

    Without space for a copy, `array` is returned with a guard to check before each read.
    """
    path = _find_mapped_path(array)
    if path is None:
        return array, None
    guard = FileGuard(path)
    if array.nbytes <= MAX_IN_MEMORY_BYTES:
        snapshot = np.array(array)
    elif _can_copy_to_cache(array.nbytes):
        snapshot = _copy_to_cache(array, guard)
    else:
        return array, guard
    guard.check_unchanged()
    return snapshot, None


def _find_mapped_path(array: Any) -> Path | None:
    """Return the existing file of the memory map that `array` is a view of, if there is one."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.filename and Path(array.filename).is_file():
            return Path(array.filename)
        array = array.base
    return None


def _can_copy_to_cache(byte_count: int) -> bool:
    try:
        return byte_count <= MAX_FREE_SPACE_FRACTION * _get_free_bytes()
    except OSError:  # the cache directory cannot be created
        return False


def _copy_to_cache(array: np.ndarray, guard: FileGuard) -> np.ndarray:
    chunk_size = max(1, COPY_CHUNK_BYTES * len(array) // array.nbytes)
    with create_temporary_file(array.nbytes) as file:
        for start in range(0, len(array), chunk_size):
            guard.check_unchanged()
            file.write(array[start : start + chunk_size].tobytes())
        file.flush()
        return np.asarray(np.memmap(file, array.dtype, "r", shape=array.shape))
