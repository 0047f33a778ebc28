"""Tests of reading and downloading MNIST, Fashion-MNIST and CIFAR-10."""

import dataclasses
import functools
import gzip
import hashlib
import http.server
import os
import pickle
import socket
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest

from gan_cli.data import download
from gan_cli.data.standard_datasets import STANDARD_DATASETS, load_mnist_5k, load_train_split
from gan_cli.data.standard_formats import CIFAR_ARCHIVE, CIFAR_TRAIN_BATCHES
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size
from tests.data.helpers import load_data_module

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 28, 28), dtype=np.uint8)
LABELS = np.arange(20, dtype=np.uint8) % 10
IMAGES_FILE_NAME = "train-images-idx3-ubyte"
MNIST_SIZE = Size(28, 28)
CIFAR_SIZE = Size(32, 32)


def encode_idx(array):
    return np.array([0x800 + array.ndim, *array.shape], ">i4").tobytes() + array.tobytes()


IDX_FILES = {IMAGES_FILE_NAME: encode_idx(PIXELS), "train-labels-idx1-ubyte": encode_idx(LABELS)}


def write_idx_files(directory, compressed):
    directory.mkdir(parents=True)
    for name, content in IDX_FILES.items():
        if compressed:
            (directory / f"{name}.gz").write_bytes(gzip.compress(content))
        else:
            (directory / name).write_bytes(content)


def write_cifar_batches(root, batch):
    (root / "cifar-10-batches-py").mkdir(parents=True)
    for name in CIFAR_TRAIN_BATCHES:
        (root / name).write_bytes(pickle.dumps(batch, protocol=2))


@pytest.fixture
def mirror_url(tmp_path, monkeypatch):
    """Yield the URL of a loopback server with IDX_FILES, whose checksums data=mnist expects."""
    served_directory = tmp_path / "served"
    write_idx_files(served_directory, compressed=True)
    checksums = {
        f"{name}.gz": f"md5:{hashlib.md5(content).hexdigest()}"
        for name, content in IDX_FILES.items()
    }
    spec = dataclasses.replace(STANDARD_DATASETS["mnist"], train_checksums=checksums)
    monkeypatch.setitem(STANDARD_DATASETS, "mnist", spec)
    monkeypatch.setenv("no_proxy", "*")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served_directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_mnist_5k_has_500_images_per_class():
    digits = load_mnist_5k(MNIST_SIZE)
    assert digits.storage.shape == (5000, 28, 28, 1)
    assert np.bincount(digits.labels).tolist() == [500] * 10


@pytest.mark.parametrize("compressed", [True, False])
@pytest.mark.parametrize(
    ("name", "subdirectory"), [("mnist", "MNIST"), ("fashion_mnist", "FashionMNIST")]
)
def test_existing_files_are_read_without_writing(name, subdirectory, compressed, mirror_url):
    write_idx_files(Path("root", subdirectory, "raw"), compressed)
    original_paths = sorted(Path("root").rglob("*"))
    dataset = load_train_split(name, Path("root"), MNIST_SIZE, f"{mirror_url}/empty")
    assert (dataset.storage[..., 0] == PIXELS).all()
    assert (dataset.labels == LABELS).all()
    assert sorted(Path("root").rglob("*")) == original_paths


def test_missing_files_are_downloaded_once(mirror_url, captured_log):
    overrides = f"data=mnist data.root=root data.url={mirror_url}"
    assert load_data_module(overrides).sample_count == 20
    assert "Downloading" in captured_log.text
    captured_log.clear()
    data_module = load_data_module(overrides)
    assert "Downloading" not in captured_log.text
    assert data_module.holdout_dataset is None  # the server has no test split


def test_download_with_wrong_checksum_is_discarded(mirror_url, tmp_path):
    (tmp_path / "served" / f"{IMAGES_FILE_NAME}.gz").write_bytes(gzip.compress(b"other"))
    with pytest.raises(UserError, match="checksum"):
        load_train_split("mnist", Path("root"), MNIST_SIZE, mirror_url)
    assert not Path("root").exists()


@pytest.mark.parametrize("is_listening", [True, False])
def test_failed_download_names_files_and_destination(train_tiny, monkeypatch, is_listening):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        if is_listening:
            unresponsive_socket.listen()
        url = f"http://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        error = train_tiny(f"data=mnist data.root=root data.url={url}", status=2).err
    assert all(text in error for text in [*IDX_FILES, str(Path("root/MNIST/raw"))])
    assert not list(Path().iterdir())


def test_truncated_idx_file_is_named_in_error(mirror_url):
    write_idx_files(Path("root/MNIST/raw"), compressed=False)
    os.truncate(f"root/MNIST/raw/{IMAGES_FILE_NAME}", 999)
    with pytest.raises(UserError, match=f"{IMAGES_FILE_NAME} is truncated"):
        load_train_split("mnist", Path("root"), MNIST_SIZE, mirror_url)


def test_cifar_is_read_from_extracted_files_or_archive(mirror_url):
    flat_images = np.random.default_rng(0).integers(0, 256, (2, 3072), dtype=np.uint8)
    write_cifar_batches(Path("extracted"), {"data": flat_images, "labels": [3, 7]})
    Path("archived").mkdir()
    with tarfile.open(f"archived/{CIFAR_ARCHIVE}", "w:gz") as archive:
        archive.add("extracted/cifar-10-batches-py", "cifar-10-batches-py")
    for root in ("extracted", "archived"):
        dataset = load_train_split("cifar10", Path(root), CIFAR_SIZE, mirror_url)
        assert dataset.labels.tolist() == [3, 7] * 5
        assert dataset.storage[1, 2, 5].tolist() == flat_images[1, 2 * 32 + 5 :: 1024].tolist()


def test_cifar_pickle_cannot_reference_other_code(mirror_url):
    write_cifar_batches(Path("root"), {"data": Path("not an array")})
    with pytest.raises(UserError, match="references pathlib"):
        load_train_split("cifar10", Path("root"), CIFAR_SIZE, mirror_url)
