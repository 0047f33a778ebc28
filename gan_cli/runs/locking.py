"""Creation and locking of output directories. This module does not import torch."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from gan_cli.runs.directory import (
    CHANGES_FILE,
    DEFAULT_OUTPUT_ROOT,
    FILE_DIGESTS_FILE,
    LOCK_FILE,
    METRICS_FILE,
    SPLIT_FILE,
    STEP_SUBDIRECTORIES,
    RunDirectory,
    is_sweep_directory,
)
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import TEMPORARY_SUFFIX, guard_directory, write_text
from gan_cli.utils.formatting import format_path
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects, format_train_command

# Without config.yaml, this file proves that the directory holds only an incomplete new run.
CREATION_MARKER_FILE = f".run{TEMPORARY_SUFFIX}"


def validate_output_directory(path: Path, user_objects: UserObjects = NO_USER_OBJECTS) -> None:
    """Raise UserError unless `path` can be created, is empty, or holds only an aborted launch."""
    display_path = format_path(path)
    if RunDirectory(path).exists or is_sweep_directory(path):
        command = format_train_command(f"resume={display_path}", object_names=user_objects.names)
        raise UserError(
            f"{display_path} already contains a run. Resume it with {command}, or choose "
            "another out=."
        )
    existing_path = next(other for other in (path, *path.parents) if os.path.lexists(other))
    if not existing_path.is_dir():
        raise UserError(
            f"out={display_path} cannot be created: {format_path(existing_path)} is not a "
            "directory. Choose another out=."
        )
    if existing_path != path or (path / CREATION_MARKER_FILE).exists():
        return
    if not all(map(_is_aborted_launch_artifact, path.iterdir())):
        raise UserError(f"out={display_path} is not empty. Choose a new or empty directory.")


def _is_aborted_launch_artifact(path: Path) -> bool:
    """Return whether a launch that was killed before writing config.yaml can have left `path`."""
    if path.name in STEP_SUBDIRECTORIES:
        return path.is_dir() and not any(path.iterdir())
    if path.name == FILE_DIGESTS_FILE:
        return (path.parent / "checkpoints").is_dir()
    return path.name == LOCK_FILE or path.name.endswith(TEMPORARY_SUFFIX)


def _delete_aborted_launch(path: Path) -> None:
    """Delete what an aborted launch left in `path`, which `validate_output_directory` accepted."""
    for file_name in (FILE_DIGESTS_FILE, SPLIT_FILE, CHANGES_FILE, METRICS_FILE):
        (path / file_name).unlink(missing_ok=True)
    for subdirectory in STEP_SUBDIRECTORIES:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(path / subdirectory)
    for temporary_path in list(path.glob(f".*{TEMPORARY_SUFFIX}")):  # including the marker
        temporary_path.unlink()


@contextlib.contextmanager
def mark_run_creation(run: RunDirectory) -> Iterator[None]:
    """Mark `run` as incomplete until the block succeeds, so that a later launch can reuse it."""
    marker_path = run.path / CREATION_MARKER_FILE
    write_text(marker_path, "")
    yield
    marker_path.unlink()


@contextlib.contextmanager
def acquire_output_directory(
    path: Path | None, name_suffix: str, user_objects: UserObjects = NO_USER_OBJECTS
) -> Iterator[Path]:
    """Create, lock and yield an empty output directory.

    Args:
        path: The directory to use. If it is None, a unique one is created under ./outputs.
        name_suffix: The text that follows the timestamp in the name of such a directory.
        user_objects: The objects of the current Python call, for the command in an error message.
    """
    try:
        if path is None:
            path = _create_timestamped_directory(name_suffix)
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"The directory {error.filename} cannot be created: {error.strerror}. "
            "Choose another out=."
        ) from None
    with lock_directory(path):
        validate_output_directory(path, user_objects)  # another launch may have used it already
        _delete_aborted_launch(path)
        yield path


def _create_timestamped_directory(name_suffix: str) -> Path:
    """Create and return outputs/TIMESTAMP_`name_suffix`, with a counter if that name is taken."""
    safe_suffix = re.sub(r"[^A-Za-z0-9_]", "-", name_suffix)
    base_name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{safe_suffix}"
    DEFAULT_OUTPUT_ROOT.mkdir(exist_ok=True)
    path = DEFAULT_OUTPUT_ROOT.absolute() / base_name
    attempt = 1
    while True:
        try:
            path.mkdir()
        except FileExistsError:
            attempt += 1
            path = path.with_name(f"{base_name}_{attempt}")
        else:
            return path


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` exclusively. The operating system releases the lock if the process dies.

    While the lock is held, a write under `directory` raises DirectoryLostError if the directory
    has been moved, deleted or replaced.
    """
    lock_path = directory.absolute() / LOCK_FILE
    lock = FileLock(lock_path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(
            f"{format_path(directory)} is in use by another gan-train process. Stop it first."
        ) from None
    except OSError as error:
        raise UserError(
            f"{format_path(directory)} is not writable: {error.strerror}. Choose another out=."
        ) from None
    # The lock file stays open, so no other file can reuse its inode number.
    lock_stat = lock_path.stat()

    def is_owned() -> bool:
        return lock_path.exists() and os.path.samestat(lock_path.stat(), lock_stat)

    try:
        with guard_directory(directory, is_owned):
            yield
    finally:
        lock.release()
