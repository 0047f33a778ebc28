"""A disk cache for tensors that are slow to compute, such as features and inverted latents."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
from torch import Tensor

from gan_cli.utils.cache import create_private_directory, get_cache_directory, restrict_to_owner
from gan_cli.utils.files import open_atomic

MAX_NAMESPACE_BYTES = 1_000_000_000


def load_or_compute_tensors(
    namespace: str, key: str, compute: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """Return the cached CPU tensors for `key`, or call `compute` and cache its result.

    A corrupt entry is recomputed, and a cache that cannot be written is skipped.

    Args:
        namespace: The subdirectory of the user's cache directory. Beyond MAX_NAMESPACE_BYTES, its
            least recently used entries are deleted.
        key: A hexadecimal hash of everything that the result depends on.
        compute: Returns the named tensors.
    """
    path = get_cache_directory() / namespace / f"{key}.safetensors"
    with contextlib.suppress(OSError):
        os.utime(path)
    with contextlib.suppress(OSError, safetensors.SafetensorError):
        return safetensors.torch.load(path.read_bytes())
    tensors = {name: tensor.cpu().contiguous() for name, tensor in compute().items()}
    with contextlib.suppress(OSError):
        create_private_directory(path.parent)  # entries derive from users' images
        with open_atomic(path) as file:
            file.write(safetensors.torch.save(tensors))
        restrict_to_owner(path)
        _evict_entries(path.parent, key_length=len(key))
    return tensors


def _evict_entries(directory: Path, key_length: int) -> None:
    entries = directory.glob("[0-9a-f]" * key_length + ".safetensors")
    total_bytes = 0
    for entry in sorted(entries, key=lambda path: path.stat().st_mtime, reverse=True):
        total_bytes += entry.stat().st_size
        if total_bytes > MAX_NAMESPACE_BYTES:
            entry.unlink()
