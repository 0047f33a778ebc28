"""Tests of the disk cache of decoded images."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from gan_cli.data import cache
from gan_cli.utils.errors import UserError
from tests.data.helpers import load_images
from tests.helpers import read_all_files, write_images


@pytest.fixture
def decoded_names(monkeypatch):
    """Return a list to which the name of each file is appended when it is decoded."""
    names = []
    decode_file = cache._decode_file

    def record_and_decode(open_file, file, options):
        names.append(file.name)
        return decode_file(open_file, file, options)

    monkeypatch.setattr(cache, "_decode_file", record_and_decode)
    return names


def test_cache_decodes_only_changed_files_and_deletes_old_snapshot(decoded_names):
    write_images(Path("photos"), 6)
    source_files = read_all_files("photos")
    original = load_images()
    assert load_images().fingerprint == original.fingerprint
    assert len(decoded_names) == 6
    assert read_all_files("photos") == source_files

    decoded_names.clear()
    Path("photos/001.png").unlink()
    write_images(Path("photos"), 1, seed=1)
    write_images(Path("photos/more"), 1, seed=2)
    updated = load_images()
    assert sorted(decoded_names) == ["000.png", "more/000.png"]
    assert updated.fingerprint != original.fingerprint
    assert (updated.storage == load_images(cache_directory="empty_cache").storage).all()
    assert len(list(Path("cache").glob("*/*.pixels"))) == 1


def test_interrupted_decoding_resumes_after_last_flush(monkeypatch, decoded_names):
    write_images(Path("photos"), 10)
    monkeypatch.setattr(cache, "FILES_PER_FLUSH", 4)
    decode_file = cache._decode_file

    def interrupt_at_last_file(open_file, file, options):
        if file.name == "009.png":
            raise KeyboardInterrupt
        return decode_file(open_file, file, options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cache, "_decode_file", interrupt_at_last_file)
        load_images()
    decoded_names.clear()
    resumed = load_images()
    assert sorted(decoded_names) == ["008.png", "009.png"]
    assert (resumed.storage == load_images(cache_directory="empty_cache").storage).all()


def test_truncated_cache_is_rebuilt():
    write_images(Path("photos"), 4)
    expected_pixels = load_images().storage.copy()
    os.truncate(next(Path("cache").glob("*/*.pixels")), 100)
    assert (load_images().storage == expected_pixels).all()


def test_parallel_jobs_decode_each_file_once(decoded_names):
    write_images(Path("photos"), 30)
    with ThreadPoolExecutor(4) as executor:
        datasets = list(executor.map(load_images, ["photos"] * 4))
    assert len(decoded_names) == 30
    assert all((dataset.storage == datasets[0].storage).all() for dataset in datasets)


def test_cache_requires_free_space_outside_image_directory(monkeypatch, decoded_names):
    write_images(Path("photos"), 3)
    with pytest.raises(UserError, match="inside"):
        load_images(cache_directory="photos/cache")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100))
    with pytest.raises(UserError, match="free"):
        load_images()
    assert not decoded_names
