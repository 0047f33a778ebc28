"""Atomic, durable file writes, and checks on output paths."""

import contextlib
import errno
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from gan_cli.utils.errors import DirectoryLostError, UserError
from gan_cli.utils.formatting import format_path

TEMPORARY_SUFFIX = ".unfinished"
WINDOWS_REPLACE_ATTEMPTS = 20


@dataclass(frozen=True)
class _DirectoryGuard:
    directory: Path
    is_owned: Callable[[], bool]


_directory_guards: list[_DirectoryGuard] = []


@contextlib.contextmanager
def guard_directory(directory: Path, is_owned: Callable[[], bool]) -> Iterator[None]:
    """In the block, make `check_ownership` raise below `directory` once `is_owned()` is false."""
    guard = _DirectoryGuard(directory.absolute(), is_owned)
    _directory_guards.append(guard)
    try:
        yield
    finally:
        _directory_guards.remove(guard)


def check_ownership(path: Path) -> None:
    """Raise DirectoryLostError if `path` is in a guarded directory that this process has lost.

    Call this function after opening a file, because an open file stays in its directory through any
    rename.
    """
    for guard in _directory_guards:
        if path.absolute().is_relative_to(guard.directory) and not guard.is_owned():
            raise DirectoryLostError(
                f"{guard.directory} was moved, deleted or replaced while this process was using "
                "it, so nothing more is written there."
            )


@contextlib.contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a binary temporary file that is synced and renamed to `path` if the block succeeds."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}{TEMPORARY_SUFFIX}")
    check_ownership(path)
    try:
        with temporary_path.open("w+b") as file:
            yield file
            sync_file(file)
        check_ownership(path)
        _replace_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)
    if os.name == "posix":  # a rename is durable only after its directory is synced
        directory_descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            _sync_descriptor(directory_descriptor)
        finally:
            os.close(directory_descriptor)


def _replace_file(source: Path, target: Path) -> None:
    if os.name == "nt":  # Windows denies the rename while any process has `target` open
        for _ in range(WINDOWS_REPLACE_ATTEMPTS):
            with contextlib.suppress(PermissionError):
                source.replace(target)
                return
            time.sleep(0.1)
    source.replace(target)


def sync_file(file: IO[Any]) -> None:
    """Flush `file` and wait until its contents are on disk."""
    file.flush()
    _sync_descriptor(file.fileno())


def _sync_descriptor(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # there, fsync does not flush the drive's cache
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY):  # no fsync on this mount
            raise


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with open_atomic(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, value: Any) -> None:
    """Write `value` to `path` atomically, as indented JSON."""
    write_text(path, json.dumps(value, indent=2) + "\n")


def copy_file(source: Path, target: Path) -> None:
    """Copy the content of `source` to `target` atomically."""
    with source.open("rb") as source_file, open_atomic(target) as target_file:
        shutil.copyfileobj(source_file, target_file)


def try_parse_json(content: bytes) -> Any:
    """Return the parsed value, or None if `content` is not valid JSON."""
    try:
        return json.loads(content)
    except ValueError:
        return None


def to_absolute_path(path: str) -> Path:
    """Expand `~` and make `path` absolute, without resolving symbolic links."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def check_output_file(path: Path, overwrite: bool) -> None:
    """Raise UserError if `path` is a directory, or if it exists and `overwrite` is false."""
    if path.is_dir():
        raise UserError(f"{format_path(path)} is a directory. Set out= to a file name.")
    if path.exists() and not overwrite:
        raise UserError(f"{format_path(path)} exists. Choose another out=, or add overwrite=true.")


def create_output_directory(directory: Path) -> None:
    """Create `directory` and its parents, and raise UserError if that fails."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"The directory {format_path(directory)} cannot be created: {error.strerror}. "
            "Choose another out=."
        ) from None
