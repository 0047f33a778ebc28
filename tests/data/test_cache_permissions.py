"""Tests of the permissions of the caches that hold the user's data."""

import os
from pathlib import Path

import pytest
import torch

from gan_cli.utils.cache import get_cache_directory
from gan_cli.utils.tensor_cache import load_or_compute_tensors
from tests.data.helpers import load_images
from tests.helpers import write_images

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def get_mode(path):
    return path.stat().st_mode & 0o777


def test_new_and_existing_image_caches_are_private():
    cache_directory = Path("shared")
    unrelated_directory = cache_directory / "0123456789abcdef"
    unrelated_directory.mkdir(parents=True)
    load_images(write_images(Path("old"), 2), cache_directory)
    for path in [cache_directory, *cache_directory.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)

    load_images(write_images(Path("new"), 2), cache_directory)
    snapshots = [*cache_directory.glob("*/*.pixels"), *cache_directory.glob("*/*.index")]
    assert [(get_mode(path.parent), get_mode(path)) for path in snapshots] == [(0o700, 0o600)] * 4
    assert get_mode(cache_directory) == get_mode(unrelated_directory) == 0o755


def test_user_cache_becomes_private():
    directory = get_cache_directory()
    directory.mkdir(parents=True)
    directory.chmod(0o755)
    load_or_compute_tensors("features", "0", lambda: {"features": torch.zeros(1)})
    paths = [directory, directory / "features", directory / "features/0.safetensors"]
    assert [get_mode(path) for path in paths] == [0o700, 0o700, 0o600]
