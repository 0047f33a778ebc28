"""Tests of data=folder with unreadable, very few, heavily cropped or generated images."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gan_cli.images.formats import PILLOW_EXTENSIONS
from gan_cli.images.marker import has_marker
from gan_cli.utils.errors import UserError
from tests.data.helpers import load_data_module, load_images
from tests.helpers import read_result, write_images

pytestmark = pytest.mark.usefixtures("no_reports")

FOLDER_OVERRIDES = "data=folder data.path=photos"


def test_unreadable_files_are_logged_on_every_load(captured_log):
    write_images(Path("photos"), 20, extension="jpg")
    os.truncate("photos/003.jpg", 650)
    Path("photos/007.jpg").write_text("<html>")
    for _ in range(2):
        captured_log.clear()
        assert len(load_images()) == 18
        assert captured_log.text.index("003.jpg") < captured_log.text.index("007.jpg")


def test_too_many_unreadable_files_stop_the_run(train_tiny):
    write_images(Path("photos"), 20, extension="jpg")
    os.truncate("photos/003.jpg", 650)
    Path("photos/007.jpg").write_text("<html>")
    Path("photos/008.jpg").write_bytes(b"")
    result = train_tiny(FOLDER_OVERRIDES, "out=run", status=2)
    assert "008.jpg" in result.out
    assert "3 of the 20" in result.err
    assert not Path("run").exists()


@pytest.mark.parametrize(("count", "size", "channels"), [(1, 16, 1), (3, 48, 4), (5, 100, 3)])
def test_dataset_smaller_than_batch_trains_and_appears_in_real_grid(
    train_tiny, count, size, channels
):
    write_images(Path("photos"), count)
    train_tiny(FOLDER_OVERRIDES, f"data.size={size} data.channels={channels} steps=2 out=run")
    assert np.isfinite(read_result("run")["score"])
    first_cell = np.atleast_3d(Image.open("run/samples/real.png"))[2 : 2 + size, 2 : 2 + size]
    dataset = load_images(size=size, channels=channels)
    assert any((first_cell == pixels).all() for pixels in dataset.storage)
    assert len(Image.open("run/samples/step_0000002.png").getbands()) == channels


@pytest.mark.parametrize(("size", "color"), [(64, "teal"), (16, "black")])
def test_identical_images_have_finite_score(train_tiny, size, color):
    image = Image.new("RGB", (32, 32), color)
    image.paste("white", (8, 8, 20, 20))
    Path("photos").mkdir()
    for index in range(5):
        image.save(f"photos/{index}.png")
    train_tiny(FOLDER_OVERRIDES, f"data.size={size} steps=1 out=run")
    assert np.isfinite(read_result("run")["score"])


@pytest.mark.parametrize(
    ("image_sizes", "suggested_override"),
    [
        ([(120, 90)] * 3 + [(90, 90)], "data.size=36x28"),
        ([(40, 90)] * 4, "data.size=20x48"),
        ([(120, 60), (60, 120)] * 2, "data.fit=pad"),
        ([(100, 90)] * 3 + [(200, 50)], None),
    ],
)
def test_heavy_cropping_logs_override_that_avoids_it(captured_log, image_sizes, suggested_override):
    Path("photos").mkdir()
    for index, size in enumerate(image_sizes):
        Image.new("RGB", size, (index, 0, 0)).save(f"photos/{index}.png")
    load_data_module(FOLDER_OVERRIDES, "data.size=32")
    if suggested_override:
        assert "crop removes" in captured_log.text
        assert f"{suggested_override} " in captured_log.text
        captured_log.clear()
        load_data_module(FOLDER_OVERRIDES, "data.size=32", suggested_override)
    assert "crop removes" not in captured_log.text


def test_generated_images_are_data_only_when_selected_directly(
    train_tiny, gan_train, gan_sample, gan_eval, small_dinov2_overrides, no_evaluation, monkeypatch
):
    write_images(Path("photos"), 5)
    monkeypatch.chdir("photos")
    train_tiny("model=dcgan data=folder data.path=. steps=1")
    outputs = ("", "out=.", "out=grid.png", "out=loop.gif frames=2", "out=loop.webp frames=2")
    for output_overrides in outputs:
        gan_sample("run=latest n=4", output_overrides)
    gan_eval("fake=pictures real=. n=4 out=. weights=../dino device=cpu")

    output = gan_train("resume=latest steps=2").out
    assert "12 images that gan-train wrote" in output
    assert ": 5 images" in output
    assert len(load_images("pictures", cache_directory="../cache")) == 4
    shutil.copytree("pictures", "../parent/pictures")
    with pytest.raises(UserError, match="gan-train wrote"):
        load_images("../parent", cache_directory="../cache")


def test_translation_output_is_marked_and_readable_in_every_format(
    train_tiny, gan_sample, no_evaluation
):
    write_images(Path("a"), 2)
    train_tiny("model=cyclegan data.a=a data.b=a steps=1 out=run")
    writable_extensions = set(PILLOW_EXTENSIONS) - {".psd", ".ras", ".xpm", ".xbm"}
    Path("mixed").mkdir()
    for extension in writable_extensions:
        Image.open("a/000.png").save(f"mixed/image{extension}")
    gan_sample("run=run input=mixed direction=a_to_b")
    assert len(load_images("pictures")) == len(writable_extensions)
    for path in Path("pictures").iterdir():
        with path.open("rb") as file:
            assert has_marker(file), path
