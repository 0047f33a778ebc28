"""A disk cache for the features of real images, which are the same for every run."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gan_cli.data.dataset import ImageDataset
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.tensor_cache import load_or_compute_tensors


def get_cached_features(
    extract: Callable[[], Tensor],
    extractor_key: tuple[object, ...],
    images: ImageDataset,
    indices: np.ndarray,
) -> Tensor:
    """Return the features [count, dim] of `images` at `indices`, calling `extract` on a miss.

    `extractor_key` must contain everything that `extract` depends on besides the images.
    """
    dependencies = (*extractor_key, torch.__version__, images.fingerprint, str(images.size))
    cache_key = compute_fingerprint(repr(dependencies).encode(), indices.tobytes())
    entry = load_or_compute_tensors("features", cache_key, lambda: {"features": extract()})
    return entry["features"]
