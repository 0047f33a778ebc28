"""The location of the user's cache, and the permissions that keep cached data private."""

import contextlib
import stat
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    """Return gan-train's directory in the user's cache. It may not exist yet."""
    return platformdirs.user_cache_path("gan-train")


def create_private_directory(directory: Path) -> None:
    """Create `directory` if necessary, and make it accessible only to its owner.

    If `directory` is inside gan-train's cache directory, that directory is restricted too.
    """
    directory.mkdir(0o700, parents=True, exist_ok=True)
    restrict_to_owner(directory)
    if directory.is_relative_to(get_cache_directory()):
        restrict_to_owner(get_cache_directory())


def restrict_to_owner(path: Path) -> None:
    """Remove the group's and others' permissions from `path`, ignoring any OSError."""
    with contextlib.suppress(OSError):
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & 0o077:
            path.chmod(mode & ~0o077)
