"""The disk cache of inversions and latent statistics, which makes further edits of a photo fast."""

from collections.abc import Callable

from torch import Tensor

from gan_cli.utils.tensor_cache import load_or_compute_tensors

CACHE_NAMESPACE = "found"


def load_or_compute(key: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Return the CPU tensors cached under `key`, calling `compute` on a cache miss."""
    return load_or_compute_tensors(CACHE_NAMESPACE, key, compute)
