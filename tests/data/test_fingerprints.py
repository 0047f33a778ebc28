"""Tests of dataset fingerprints and cache keys, which saved runs and existing caches depend on."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from gan_cli.data.fingerprints import compute_cache_key
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.pair_decode import PairDecodeOptions
from gan_cli.utils.size import Size
from tests.data.helpers import load_data_module, load_images
from tests.helpers import write_images


def write_source_files():
    """Write images and arrays whose bytes do not depend on the version of any encoder."""
    for offset, directory in enumerate(["a", "b", "deep"]):
        Path(directory).mkdir()
        max_value, byte_count = (65535, 512) if directory == "deep" else (255, 256)
        for index in range(4):
            content = bytes((7 * value + 40 * index + offset) % 256 for value in range(byte_count))
            Path(directory, f"{index}.pgm").write_bytes(
                f"P5 16 16 {max_value}\n".encode() + content
            )
    np.save("images.npy", np.arange(4 * 64, dtype="<f4").reshape(4, 8, 8))
    np.save("vectors.npy", np.arange(12, dtype="<f4").reshape(4, 3))


# Released versions wrote these values into checkpoints.
SAVED_FINGERPRINTS = {
    "data=folder data.path=a": "9d0f2f8712f14e73",
    "data=folder data.path=a data.size=32x16 data.fit=pad data.channels=1": "acd69b578c7121ff",
    "data=folder data.path=a data.holdout=0.25": "e2a070c4b0dfd722",
    "data=folder data.path=deep": "242c62ba172d7bc0",
    "data=folder data.path=deep data.range=[0,4095]": "1444da415287b4b6",
    "model=cyclegan data.a=a data.b=b": "397c86cd9ac6bc3d",
    "model=pix2pix data.a=a data.b=b": "f72c6ec7d978b8c4",
    "model=pix2pix data.a=a data.b=b data.holdout=0.25 data.labels=b": "0e479e3a01c0e2cb",
    "model=pix2pix data.path=a data.holdout=0": "92dc5ee61d465dd3",
    "model=pix2pix data.b=b data.derive=edges": "03753596991d6f2e",
    "data=array data.path=images.npy": "cbc5510c9fad258b",
    "data=array data.path=vectors.npy data.range=[0,9]": "41ad1b8f34457b8a",
    "data=mnist_5k": "d7690f5c2a21e746",
    "data=grid": "279097dbcf052c2f",
}


@pytest.mark.parametrize(("overrides", "expected"), SAVED_FINGERPRINTS.items())
def test_fingerprint_matches_saved_runs(overrides, expected):
    write_source_files()
    assert load_data_module(overrides, "data.rules=2").info.fingerprint == expected


def test_fingerprint_is_independent_of_location():
    shutil.copytree(write_images(Path("photos"), 3), "moved")
    assert load_images("moved").fingerprint == load_images("photos").fingerprint


def test_cache_key_matches_existing_caches():
    options = DecodeOptions(Size(16, 32), value_range=(0.0, 4095.0), test_split=True, rules=2)
    assert compute_cache_key(Path("photos"), options) == "b5dda2a1244c88ad"
    pair_options = PairDecodeOptions(Size(16, 16), half=1, is_label_map=False, rules=2)
    assert compute_cache_key(Path("photos"), pair_options) == "db6a7495375fad03"
