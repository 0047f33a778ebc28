"""Conversion of Python objects to arrays: a tensor directly, and a torch Dataset by reading it."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset
from tqdm import tqdm

from gan_cli.data.file_snapshot import create_temporary_file
from gan_cli.data.npy import LABEL_KEYS, LabeledArray
from gan_cli.utils.errors import UserError
from gan_cli.utils.seeds import fork_seeded_rng


def to_numpy(value: Any) -> np.ndarray:
    """Convert `value`, a tensor, PIL image or array-like, to an array, avoiding a copy."""
    if isinstance(value, torch.Tensor):
        tensor = value.detach().cpu()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    if isinstance(value, Image.Image) and value.mode in ("1", "P", "CMYK"):
        value = value.convert("L" if value.mode == "1" else "RGB")
    if np.ma.is_masked(value):
        raise UserError("The array has masked values. Replace them first, as with its .filled().")
    try:
        return np.asarray(value)
    except ValueError:
        raise UserError("The samples do not all have the same shape.") from None


def to_labeled_array(data: Any) -> LabeledArray:
    """Convert an array-like, a (samples, labels) tuple or a map-style Dataset to arrays."""
    if isinstance(data, tuple) and len(data) == 2:
        samples, labels = data
        return LabeledArray(to_numpy(samples), to_numpy(labels))
    if hasattr(data, "__array__"):
        return LabeledArray(to_numpy(data))
    if isinstance(data, DataLoader):
        raise UserError("data= is a DataLoader. Pass its .dataset: batch_size sets the batches.")
    is_indexable = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    if not is_indexable or isinstance(data, IterableDataset | Mapping):
        raise UserError(
            "data must be an array, a tensor, a directory, or a Dataset with __len__ and "
            f"__getitem__, not {type(data).__name__}."
        )
    with _seed_global_rngs():
        return _read_dataset(data)


def _read_dataset(dataset: Any) -> LabeledArray:
    """Copy every item of `dataset` to a memory-mapped file, so that it need not fit in memory."""
    sample_count = len(dataset)
    if sample_count == 0:
        raise UserError("The Dataset is empty.")
    first_sample, _ = _parse_item(dataset[0])
    dtype = first_sample.dtype
    if dtype.kind not in "biuf" or first_sample.size == 0:
        raise UserError(f"The Dataset's samples must be numeric, and its first has dtype {dtype}.")
    labels = []
    with create_temporary_file(sample_count * first_sample.nbytes) as file:
        for index in tqdm(range(sample_count), unit=" samples", disable=None, leave=False):
            sample, label = _parse_item(dataset[index])
            is_castable = np.can_cast(sample.dtype, dtype, "same_kind")
            if sample.shape != first_sample.shape or not is_castable:
                raise UserError(
                    f"The Dataset's sample {index} is {sample.dtype} {list(sample.shape)}, and "
                    f"its first is {dtype} {list(first_sample.shape)}. All samples must have the "
                    "same shape and dtype."
                )
            file.write(sample.astype(dtype, copy=False).tobytes())
            labels.append(label)
        file.flush()
        samples = np.asarray(np.memmap(file, dtype, "r", shape=(sample_count, *first_sample.shape)))
    return LabeledArray(samples, None if None in labels else np.array(labels))


def _parse_item(item: Any) -> tuple[np.ndarray, Any]:
    """Return the sample and the scalar label, or None, of one Dataset item.

    The item is a sample, a sequence that starts with the sample and its label, or a mapping.
    """
    sample = item
    label = None
    if isinstance(item, Mapping):
        sample, label = _parse_mapping_item(item)
    elif isinstance(item, tuple | list) and item and not np.isscalar(item[0]):
        sample = item[0]
        label = item[1] if len(item) > 1 else None
    is_single_value = np.isscalar(label) or (
        isinstance(label, np.ndarray | torch.Tensor) and label.shape in ((), (1,))
    )
    return to_numpy(sample), to_numpy(label).item() if is_single_value else None


def _parse_mapping_item(item: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return the value of the only key that is not in LABEL_KEYS, and the label or None."""
    sample_keys = [key for key in item if key not in LABEL_KEYS]
    if len(sample_keys) != 1:
        raise UserError(
            f"The Dataset's items have the sample keys [{', '.join(sample_keys)}]. Each item must "
            "have exactly one sample."
        )
    label = next((item[key] for key in LABEL_KEYS if key in item), None)
    return item[sample_keys[0]], label


@contextlib.contextmanager
def _seed_global_rngs() -> Iterator[None]:
    """Seed the generators of Python, numpy and torch within the context, and then restore them.

    A Dataset with random transforms must return the same samples when the run is resumed.
    """
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        with fork_seeded_rng("dataset"):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
