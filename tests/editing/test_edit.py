"""Tests of gan-edit, on a generator of discs whose position and color can be measured."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from gan_cli.editing import editor, inversion, latent_statistics
from gan_cli.images.formats import ORIENTATION_TAG
from tests.helpers import (
    draw_disc,
    prepare_model_overrides,
    read_all_files,
    read_pixels,
    write_images,
)

INPUT_OVERRIDES = "run=run input=photo.png"


@pytest.fixture(scope="module")
def _shared_cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def shared_cache(_shared_cache_directory, monkeypatch):
    """Share one cache directory between tests, so that each photo is inverted only once."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(_shared_cache_directory))


@pytest.fixture
def short_inversion(monkeypatch):
    """Shorten inversion for tests that do not depend on its accuracy."""
    for constant_name in ("CANDIDATE_STEPS", "LATENT_STEPS", "TUNING_STEPS"):
        monkeypatch.setattr(inversion, constant_name, 3)
    monkeypatch.setattr(latent_statistics, "MIN_SAMPLE_COUNT", 256)


def find_disc_center(path):
    """Return the x and y of the disc in the image at `path`, as fractions of the image height."""
    pixels = read_pixels(path)
    return np.argwhere(pixels.mean(2) > 100).mean(0)[::-1] / len(pixels)


def write_circle_overlay(path, mode, color, radius):
    """Save to `path` a circle on the disc of photo.png, and return its Boolean mask, [96, 96]."""
    overlay = Image.new(mode, (96, 96))
    center = 96 * find_disc_center("photo.png")
    ImageDraw.Draw(overlay).circle(center.tolist(), radius, color)
    overlay.save(path)
    return read_pixels(path)[..., -1] > 0


def assert_same_pixels(actual_path, expected_path):
    assert np.array_equal(read_pixels(actual_path), read_pixels(expected_path))


def test_photo_is_reconstructed_and_inverted_once(disc_run, shared_cache, gan_edit, monkeypatch):
    files_before = read_all_files(".")
    assert "unlike" not in gan_edit(INPUT_OVERRIDES, "detail=false out=reconstruction.png").out
    expected = np.array(Image.open("photo.png").resize((16, 16)))
    mean_squared_error = np.square(read_pixels("reconstruction.png") - expected).mean()
    psnr = 10 * np.log10(255**2 / mean_squared_error)
    assert psnr > 28

    monkeypatch.setattr(editor, "invert_image", None)
    gan_edit(INPUT_OVERRIDES, "detail=false out=cached.png")
    assert_same_pixels("cached.png", "reconstruction.png")
    gan_edit(INPUT_OVERRIDES, "out=preview.png")
    gan_edit(INPUT_OVERRIDES, "direction=0 amount=0 out=unchanged.png")
    assert_same_pixels("unchanged.png", "photo.png")
    assert files_before.items() <= read_all_files(".").items()


def test_corrupt_cache_entries_are_recomputed(disc_run, short_inversion, gan_edit):
    gan_edit(INPUT_OVERRIDES, "direction=1 out=first.png")
    entry_paths = list(Path(os.environ["XDG_CACHE_HOME"], "gan-train/found").iterdir())
    assert entry_paths
    for path in entry_paths:
        path.write_bytes(path.read_bytes()[:100])
    gan_edit(INPUT_OVERRIDES, "direction=1 out=second.png")
    assert_same_pixels("second.png", "first.png")


def test_first_direction_moves_disc_in_original(disc_run, shared_cache, gan_edit):
    displacements = {}
    for detail in ("true", "false"):
        gan_edit(INPUT_OVERRIDES, f"direction=0 amount=1 detail={detail} out={detail}_end.png")
        gan_edit(INPUT_OVERRIDES, f"direction=0 amount=-1 detail={detail} out={detail}_start.png")
        start = find_disc_center(f"{detail}_start.png")
        displacements[detail] = find_disc_center(f"{detail}_end.png") - start
    assert np.linalg.norm(displacements["false"]) > 0.08
    assert np.linalg.norm(displacements["true"] - displacements["false"]) < 0.03
    assert read_pixels("true_end.png").shape == (96, 96, 3)


def test_blend_interpolates_between_photos(disc_run, shared_cache, gan_edit):
    draw_disc(1003, 96).save("target.png")
    for amount in (0, 0.5, 1):
        gan_edit(INPUT_OVERRIDES, f"toward=target.png amount={amount} out=blend_{amount}.png")
    assert_same_pixels("blend_0.png", "photo.png")
    assert_same_pixels("blend_1.png", "target.png")
    midpoint = (find_disc_center("photo.png") + find_disc_center("target.png")) / 2
    assert np.linalg.norm(find_disc_center("blend_0.5.png") - midpoint) < 0.03


def test_stroke_changes_color_only_nearby(disc_run, shared_cache, gan_edit):
    is_nearby = write_circle_overlay("neighborhood.png", "L", 255, radius=45)
    is_stroke = write_circle_overlay("strokes.png", "RGBA", "#e08040", radius=12)
    gan_edit(INPUT_OVERRIDES, "paint=strokes.png out=painted.png")
    painted = read_pixels("painted.png")
    assert np.abs(painted[is_stroke].mean(0) - (0xE0, 0x80, 0x40)).max() < 15
    assert np.array_equal(painted[~is_nearby], read_pixels("photo.png")[~is_nearby])


def test_inpainting_ignores_masked_pixels(disc_run, shared_cache, gan_edit):
    is_masked = write_circle_overlay("mask.png", "L", 255, radius=8)
    corrupted = read_pixels("photo.png")
    corrupted[is_masked] = (0, 255, 0)
    Image.fromarray(corrupted.astype(np.uint8)).save("corrupted.png")
    gan_edit("run=run input=corrupted.png fill=mask.png out=inpainted.png")
    errors = np.abs(read_pixels("inpainted.png") - read_pixels("photo.png"))
    assert errors[~is_masked].max() == 0
    assert errors[is_masked].mean() < 25


def test_out_of_distribution_warning_names_file(disc_run, shared_cache, gan_edit):
    noise = np.random.default_rng(0).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((96, 96)).save("noise.png")
    output = gan_edit("run=run input=noise.png detail=false out=reconstruction.png").out
    assert "noise.png: This photo is unlike" in output


def test_directory_edit_preserves_names_orientation_and_margins(disc_run, shared_cache, gan_edit):
    Path("album/nested").mkdir(parents=True)
    wide_photo = Image.new("RGB", (160, 96), (30, 30, 50))
    wide_photo.paste(Image.open("photo.png"), (32, 0))
    wide_photo.save("album/wide.png")
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = 6
    wide_photo.rotate(90, expand=True).save("album/nested/rotated.JPG", exif=exif, quality=98)
    Path("album/corrupt.png").write_bytes(b"not an image")

    assert "corrupt.png" in gan_edit("run=run input=album direction=0 amount=1 out=edited").out
    original = np.array(wide_photo)
    edited = read_pixels("edited/wide.png")
    assert np.abs(edited - read_pixels("edited/nested/rotated.JPG")).mean() < 3
    assert np.abs(edited - original).mean() > 3
    assert np.array_equal(edited[:, :32], original[:, :32])


@pytest.mark.usefixtures("short_inversion", "no_reports", "no_evaluation")
@pytest.mark.parametrize(
    "model, train_overrides, edit_overrides",
    [
        ("gan", "", "direction=1 amount=4"),
        ("r1gan", "", "direction=1 amount=4"),
        ("infogan", "", "direction=1 amount=4"),
        ("biggan", "", "label=7"),
        ("cgan", "", "label=7"),
        ("projected", "data.size=24x16", "direction=1 amount=4"),
    ],
)
def test_every_latent_generator_supports_editing(
    train_tiny, gan_edit, model, train_overrides, edit_overrides
):
    train_tiny(prepare_model_overrides(model), "steps=3 out=run", train_overrides)
    draw_disc(0, 40).save("photo.png")
    gan_edit(INPUT_OVERRIDES, edit_overrides, "out=edited.png")
    assert read_pixels("edited.png").shape == (40, 40, 3)
    assert (read_pixels("edited.png") != read_pixels("photo.png")).any()


@pytest.mark.usefixtures("disc_run", "shared_cache")
@pytest.mark.parametrize(
    "overrides, expected_message",
    [
        ("direction=0 out=photo.png overwrite=true", "never overwritten"),
        ("direction=0 out=link.png overwrite=true", "never overwritten"),
        ("toward=copy.png out=copy.png overwrite=true", "never overwritten"),
        ("direction=0 out=copy.png", "overwrite=true"),
        ("direction=99", "0 to 15"),
        ("direction=0 toward=copy.png", "one edit"),
        ("amount=1", "no effect"),
        ("label=3", "conditional"),
        ("toward=copy.png amount=2", "from 0 to 1"),
        ("toward=missing.png", "does not exist"),
        ("toward=run/train.log", "not an image"),
        ("paint=copy.png", "no transparency"),
        ("fill=black.png", "no white pixels"),
        ("fill=white.png", "whole photo"),
        ("fill=tall.png", "aspect ratio"),
        ("direction=0 out=a.txt", "not a writable image format"),
    ],
)
def test_invalid_overrides_change_no_file(gan_edit, overrides, expected_message):
    shutil.copy("photo.png", "copy.png")
    Path("link.png").symlink_to("photo.png")
    for name, height, level in (("black", 96, 0), ("white", 96, 255), ("tall", 200, 255)):
        Image.new("L", (96, height), level).save(f"{name}.png")
    files_before = read_all_files(".")
    assert expected_message in gan_edit(INPUT_OVERRIDES, overrides, status=2).err
    assert read_all_files(".") == files_before


@pytest.mark.usefixtures("no_reports", "no_evaluation")
def test_translation_and_point_runs_are_rejected(train_tiny, gan_train, gan_edit):
    train_tiny(prepare_model_overrides("cyclegan"), "steps=1 out=translator")
    gan_train("data=ring steps=1 out=points")
    write_images(Path("album"), 1)
    for run_name in ("translator", "points"):
        assert "latent" in gan_edit(f"run={run_name} input=album", status=2).err
