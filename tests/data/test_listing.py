"""Tests of listing the images, classes and splits in a directory or a zip archive."""

import random
import shutil
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from gan_cli.data.listing import find_image_files
from gan_cli.utils.errors import UserError
from tests.data.helpers import load_images
from tests.helpers import write_images

LOSSLESS_EXTENSIONS = ["png", "PPM", "bmp", "tga", "tiff", "qoi", "jp2", "pcx", "sgi", "dds"]


def test_listing_skips_hidden_system_and_run_files():
    expected_names = ["B.JPG", "a.png", "deep/er/c.Tiff", "花/바.jpeg"]
    ignored_names = [".hidden.png", ".git/a.png", "__MACOSX/a.png", "Thumbs.db", "notes.txt"]
    run_names = ["out/config.yaml", "out/checkpoints/best.pt", "out/samples/real.png"]
    for name in expected_names + ignored_names + run_names:
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).touch()
    assert [file.name for file in find_image_files(Path("photos"))] == expected_names


def test_listing_follows_symlinks_once_without_looping():
    write_images(Path("photos/real"), 1)
    write_images(Path("external"), 1)
    links = {"alias": "real", "real/up": "..", "self": "self", "far": "../external", "above": ".."}
    for name, target in links.items():
        Path("photos", name).symlink_to(target)
    names = [file.name for file in find_image_files(Path("photos").resolve())]
    assert names == ["far/000.png", "real/000.png"]


def test_skipped_files_are_counted_by_reason(captured_log):
    write_images(Path("photos"), 5, extension="ppm")
    for name in ("a.txt", "b.txt", "c.CR2", ".hidden.png"):
        Path("photos", name).touch()
    assert len(load_images()) == 5
    assert "3 files of other types: .txt (2), .cr2 (1)" in captured_log.text
    assert "1 hidden image" in captured_log.text


def test_empty_directory_error_lists_extensions():
    Path("photos").mkdir()
    with pytest.raises(UserError, match=r"\.jpg.*\.heic"):
        load_images()


def test_classes_come_from_first_differing_depth():
    for directory in ("train/roses/2020", "train/roses/2021", "train/daisy"):
        write_images(Path("photos", directory), 2)
    assert load_images().classes == ["daisy", "roses"]
    assert load_images().labels.tolist() == [0, 0, 1, 1, 1, 1]
    assert load_images("photos/train/daisy").labels is None
    write_images(Path("photos/train"), 1)
    assert load_images().classes == ["daisy", "roses", "unsorted"]


@pytest.mark.parametrize(
    "layout", ["{split}/{label}", "all/{label}/{split}", "seg_{split}2017/{label}"]
)
def test_split_directories_are_not_classes_and_exclude_test_images(captured_log, layout):
    for split, count in (("Train", 3), ("test", 2), ("val", 1)):
        for label in ("cats", "dogs"):
            write_images(Path("photos", layout.format(split=split, label=label)), count)
    dataset = load_images()
    assert dataset.classes == ["cats", "dogs"]
    assert dataset.class_counts == [3, 3]
    assert "Skipped 4 images in" in captured_log.text


def test_train_directory_without_test_sibling_is_a_class():
    for label in ("car", "train"):
        write_images(Path("photos", label), 1)
    assert load_images().classes == ["car", "train"]


def write_random_tree(rng):
    """Write solid images in random formats to ./photos, and return each gray level's class."""
    class_by_level = {}
    for index in range(rng.randint(2, 9)):
        label = ("cats", "dogs")[index % 2]
        level = 20 * index
        subdirectories = ["nested"] * rng.randint(0, 2)
        path = Path("photos", label, *subdirectories, f"{index}.{rng.choice(LOSSLESS_EXTENSIONS)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (rng.randint(1, 40), rng.randint(1, 40)), (level,) * 3).save(path)
        class_by_level[level] = label
    return class_by_level


@pytest.mark.parametrize("seed", range(8))
def test_dataset_is_invariant_to_names_and_zipping(seed):
    rng = random.Random(seed)
    expected_classes = write_random_tree(rng)
    new_class_names = {"cats": "zèbres", "dogs": "犬 1"}
    with zipfile.ZipFile("all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in Path("photos").rglob("*.*"):
            archive.write(path, f"top/{new_class_names[path.parts[1]]}/{rng.random()}{path.suffix}")
        for name in ("__MACOSX/._1.png", "run/config.yaml", "run/checkpoints/a", "run/real.png"):
            archive.writestr(name, "not an image")

    original = load_images(channels=1)
    levels = original.storage[:, 8, 8, 0].tolist()
    class_names = [original.classes[label] for label in original.labels]
    assert dict(zip(levels, class_names, strict=True)) == expected_classes

    zipped = load_images("all.zip", channels=1)
    assert zipped.fingerprint == original.fingerprint
    assert zipped.class_fingerprints == original.class_fingerprints
    assert zipped.storage[zipped.indices].tolist() == original.storage[original.indices].tolist()


def test_train_accepts_zip_and_rejects_truncated_zip(train_tiny, no_reports, no_evaluation):
    shutil.make_archive("photos", "zip", write_images(Path("photos"), 3))
    assert ": 3 images" in train_tiny("model=dcgan data=folder data.path=photos.zip steps=1").out
    Path("truncated.zip").write_bytes(Path("photos.zip").read_bytes()[:500])
    assert "valid .zip" in train_tiny("data=folder data.path=truncated.zip", status=2).err
