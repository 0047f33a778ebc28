"""MNIST, Fashion-MNIST and CIFAR-10 in torchvision's directory layout, and the bundled digits."""

import contextlib
import pickle
import tarfile
import zlib
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import numpy as np

from gan_cli.data.dataset import ImageDataset
from gan_cli.data.download import DownloadError, download_file
from gan_cli.data.npy import LabeledArray
from gan_cli.data.standard_formats import (
    CIFAR_ARCHIVE,
    CIFAR_TEST_BATCHES,
    CIFAR_TRAIN_BATCHES,
    find_local_file,
    is_cifar_extracted,
    read_cifar_batches,
    read_idx_split,
)
from gan_cli.utils.errors import UserError
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.size import Size

DIGIT_CLASSES = list("0123456789")
READ_ERRORS = (OSError, EOFError, ValueError, zlib.error, tarfile.TarError, pickle.PickleError)


@dataclass(frozen=True, kw_only=True)
class DatasetSpec:
    """The location and contents of a standard dataset.

    Attributes:
        subdirectory: The directory of the files, relative to data.root.
        url: The base URL of the files.
        classes: The name of each class.
        train_checksums: The checksum of each file that training needs. For an IDX file it is that
            of the decompressed bytes, because mirrors recompress them.
        test_checksums: The checksum of each additional file of the test split.
        is_cifar: Whether the files are CIFAR batches instead of IDX files.
    """

    subdirectory: str
    url: str
    classes: list[str]
    train_checksums: dict[str, str]
    test_checksums: dict[str, str] = field(default_factory=dict)
    is_cifar: bool = False


STANDARD_DATASETS = {
    "mnist": DatasetSpec(
        subdirectory="MNIST/raw",
        url="https://ossci-datasets.s3.amazonaws.com/mnist",
        classes=DIGIT_CLASSES,
        train_checksums={
            "train-images-idx3-ubyte.gz": "md5:6bbc9ace898e44ae57da46a324031adb",
            "train-labels-idx1-ubyte.gz": "md5:a25bea736e30d166cdddb491f175f624",
        },
        test_checksums={
            "t10k-images-idx3-ubyte.gz": "md5:2646ac647ad5339dbf082846283269ea",
            "t10k-labels-idx1-ubyte.gz": "md5:27ae3e4e09519cfbb04c329615203637",
        },
    ),
    "fashion_mnist": DatasetSpec(
        subdirectory="FashionMNIST/raw",
        url="http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        classes="top trouser pullover dress coat sandal shirt sneaker bag boot".split(),  # noqa: SIM905
        train_checksums={
            "train-images-idx3-ubyte.gz": "md5:f4a8712d7a061bf5bd6d2ca38dc4d50a",
            "train-labels-idx1-ubyte.gz": "md5:9018921c3c673c538a1fc5bad174d6f9",
        },
        test_checksums={
            "t10k-images-idx3-ubyte.gz": "md5:8181f5470baa50b63fa0f6fddb340f0a",
            "t10k-labels-idx1-ubyte.gz": "md5:15d484375f8d13e6eb1aabb0c3f46965",
        },
    ),
    "cifar10": DatasetSpec(
        subdirectory=".",
        url="https://www.cs.toronto.edu/~kriz",
        classes="airplane automobile bird cat deer dog frog horse ship truck".split(),  # noqa: SIM905
        train_checksums={CIFAR_ARCHIVE: "md5:c58f30108f718f92721af3b95e74349a"},
        is_cifar=True,
    ),
}


def load_mnist_5k(size: Size) -> ImageDataset:
    """Load the 5,000 MNIST digits that the package includes."""
    with (resources.files("gan_cli.data") / "mnist_5k.npz").open("rb") as file:
        arrays = np.load(file)
        digits = LabeledArray(arrays["pixels"], arrays["labels"])
    return _create_dataset(digits, size, DIGIT_CLASSES)


def load_train_split(name: str, root: Path, size: Size, url: str | None = None) -> ImageDataset:
    """Load the training split of the dataset `name` from `root`, downloading any missing files.

    `url` replaces the default base URL of the files.
    """
    spec = STANDARD_DATASETS[name]
    directory = root / spec.subdirectory
    _download_missing_files(name, root, (url or spec.url).rstrip("/"))
    try:
        if spec.is_cifar:
            split = read_cifar_batches(directory, CIFAR_TRAIN_BATCHES)
        else:
            split = read_idx_split(directory, "train")
        _validate_labels(split, len(spec.classes))
    except READ_ERRORS as error:
        raise UserError(
            f"The files of data={name} in {directory} cannot be read: {error}. "
            "Remove them to have them downloaded again."
        ) from None
    return _create_dataset(split, size, spec.classes)


def load_test_split(name: str, root: Path, size: Size) -> ImageDataset | None:
    """Load the test split of the dataset `name`, or return None if it is absent or unreadable.

    Training does not require the test split.
    """
    spec = STANDARD_DATASETS[name]
    directory = root / spec.subdirectory
    try:
        if spec.is_cifar:
            split = read_cifar_batches(directory, CIFAR_TEST_BATCHES)
        else:
            split = read_idx_split(directory, "t10k")
    except READ_ERRORS:
        return None
    return _create_dataset(split, size, spec.classes)


def _download_missing_files(name: str, root: Path, base_url: str) -> None:
    """Download the missing training files and, if there were any, try the test files too."""
    spec = STANDARD_DATASETS[name]
    directory = root / spec.subdirectory
    if spec.is_cifar and is_cifar_extracted(directory, CIFAR_TRAIN_BATCHES):
        return
    missing_checksums = {
        file_name: checksum
        for file_name, checksum in spec.train_checksums.items()
        if not find_local_file(directory, file_name).is_file()
    }
    if not missing_checksums:
        return

    def download_files(checksums: dict[str, str]) -> None:
        for file_name, checksum in checksums.items():
            url = f"{base_url}/{file_name}"
            download_file(
                url, directory / file_name, checksum, checksum_decompressed=not spec.is_cifar
            )

    try:
        download_files(missing_checksums)
    except DownloadError as error:
        raise UserError(
            f"data={name} is not in {root} and could not be downloaded: {error}\n"
            f"Set data.root to a copy, or put {' and '.join(missing_checksums)} from {base_url}/ "
            f"in {directory}"
        ) from None
    with contextlib.suppress(DownloadError):
        download_files(spec.test_checksums)


def _validate_labels(split: LabeledArray, class_count: int) -> None:
    labels = np.asarray(split.labels)
    if len(labels) != len(split.samples) or labels.max() >= class_count:
        raise ValueError("the labels do not match the images")


def _create_dataset(split: LabeledArray, size: Size, classes: list[str]) -> ImageDataset:
    pixels = np.ascontiguousarray(split.samples)
    return ImageDataset(
        storage=pixels,
        fingerprint=compute_fingerprint(pixels.data, str(size).encode()),
        labels=np.array(split.labels, np.int64),
        classes=classes,
        size=size,
    )
