"""Readers for the IDX files of MNIST and the pickled batches of CIFAR-10.

Nothing is extracted to disk, so the directory may be read-only.
"""

import gzip
import math
import pickle
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from gan_cli.data.npy import LabeledArray

IDX_UINT8_MAGIC = 0x800  # the number of dimensions is added to it
CIFAR_ARCHIVE = "cifar-10-python.tar.gz"
CIFAR_TRAIN_BATCHES = [f"cifar-10-batches-py/data_batch_{index}" for index in range(1, 6)]
CIFAR_TEST_BATCHES = ["cifar-10-batches-py/test_batch"]
ALLOWED_NUMPY_GLOBALS = ("ndarray", "dtype", "_reconstruct", "_frombuffer")


def find_local_file(directory: Path, gzip_name: str) -> Path:
    """Return the decompressed copy of `gzip_name` in `directory`, or else the path of that name."""
    decompressed_path = directory / gzip_name.removesuffix(".gz")
    return decompressed_path if decompressed_path.is_file() else directory / gzip_name


def read_idx_split(directory: Path, split_prefix: str) -> LabeledArray:
    """Read the labels and uint8 [count, height, width, 1] of the "train" or "t10k" split."""
    images_path = find_local_file(directory, f"{split_prefix}-images-idx3-ubyte.gz")
    labels_path = find_local_file(directory, f"{split_prefix}-labels-idx1-ubyte.gz")
    return LabeledArray(_read_idx(images_path, ndim=3)[..., None], _read_idx(labels_path, ndim=1))


def _read_idx(path: Path, ndim: int) -> np.ndarray:
    """Read an IDX file: a magic number and the shape as big-endian int32, followed by the bytes."""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        content = file.read()
    magic, *shape = np.frombuffer(content, ">i4", count=1 + ndim).tolist()
    values = np.frombuffer(content, np.uint8, offset=4 * (1 + ndim))
    if magic != IDX_UINT8_MAGIC + ndim or len(values) != math.prod(shape):
        raise ValueError(f"{path.name} is truncated or not an IDX file")
    return values.reshape(shape)


def is_cifar_extracted(directory: Path, batch_names: Sequence[str]) -> bool:
    """Return whether all of `batch_names` exist in `directory` as separate files."""
    return all((directory / name).is_file() for name in batch_names)


def read_cifar_batches(directory: Path, batch_names: Sequence[str]) -> LabeledArray:
    """Read the labels and uint8 [count, 32, 32, 3], from extracted files or from the archive."""
    if is_cifar_extracted(directory, batch_names):
        batches = []
        for name in batch_names:
            with (directory / name).open("rb") as file:
                batches.append(_load_pickled_batch(file))
    else:
        batches = _read_cifar_archive(find_local_file(directory, CIFAR_ARCHIVE), batch_names)
    images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([batch["labels"] for batch in batches])
    return LabeledArray(images.transpose(0, 2, 3, 1), labels)


def _read_cifar_archive(path: Path, batch_names: Sequence[str]) -> list[dict[str, Any]]:
    """Return the batches in the order of `batch_names`, in one pass over the archive."""
    batches = {}
    with tarfile.open(path) as archive:
        for member in archive:
            file = archive.extractfile(member)
            if file and member.name in batch_names:
                batches[member.name] = _load_pickled_batch(file)
    missing_names = [name for name in batch_names if name not in batches]
    if missing_names:
        raise ValueError(f"{CIFAR_ARCHIVE} lacks {', '.join(missing_names)}")
    return [batches[name] for name in batch_names]


def _load_pickled_batch(file: IO[bytes]) -> dict[str, Any]:
    return _ArrayUnpickler(file, encoding="latin1").load()


class _ArrayUnpickler(pickle.Unpickler):
    """An unpickler that can construct only numpy arrays, so that a file cannot execute code."""

    def find_class(self, module: str, name: str) -> Any:
        is_array_global = module.split(".")[0] == "numpy" and name in ALLOWED_NUMPY_GLOBALS
        if not is_array_global and (module, name) != ("_codecs", "encode"):
            raise pickle.UnpicklingError(f"a batch references {module}.{name}, which is forbidden")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)
