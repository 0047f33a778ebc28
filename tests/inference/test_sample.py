"""Tests of gan-sample: reproducibility, checkpoint selection, labels and invalid input."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

from gan_cli.cli import train
from tests.helpers import (
    TINY_OVERRIDES,
    read_all_files,
    read_pixels,
    read_result,
    run_command,
    write_images,
)


def read_images(directory):
    return np.stack([read_pixels(path) for path in sorted(Path(directory).glob("*.png"))])


@pytest.fixture(scope="module")
def _dcgan_run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dcgan") / "run"
    run_command(
        train,
        TINY_OVERRIDES,
        "device=cpu model=dcgan steps=6 every.eval=2 every.sample=1 every.checkpoint=3",
        [f"out={directory}"],
    )
    return directory


@pytest.fixture
def dcgan_run(_dcgan_run_directory):
    """Provide ./run, a DCGAN that was trained for 6 steps."""
    shutil.copytree(_dcgan_run_directory, "run")


def test_sample_depends_only_on_seed_and_index(dcgan_run, gan_sample):
    result = gan_sample("run=run n=300 out=reference")
    assert f"step {read_result('run')['best_step']}" in result.out
    gan_sample("run=run n=3 batch_size=1 out=batch_size_1")
    gan_sample("run=run n=260 batch_size=7 out=batch_size_7")
    gan_sample("run=run n=3 seed=1 out=seed_1")

    reference = read_images("reference")
    assert reference.shape == (300, 16, 16, 1)
    assert len(np.unique(reference, axis=0)) == 300
    assert np.array_equal(read_images("batch_size_1"), reference[:3])
    assert np.array_equal(read_images("batch_size_7"), reference[:260])
    assert (read_images("seed_1") != reference[:3]).any()


@pytest.mark.parametrize(
    "command_name, output_override",
    [
        ("gan_sample", "out=images"),
        ("gan_sample", "out=grid.png"),
        ("gan_export", "out=generator.safetensors"),
    ],
)
def test_existing_output_requires_overwrite(dcgan_run, request, command_name, output_override):
    command = request.getfixturevalue(command_name)
    command("run=run", output_override)
    files_before = read_all_files(".")

    assert "overwrite=true" in command("run=run checkpoint=1", output_override, status=2).err
    assert read_all_files(".") == files_before
    command("run=run checkpoint=1 overwrite=true", output_override)
    assert read_all_files(".") != files_before


def test_grid_of_checkpoint_matches_training_grid(dcgan_run, gan_sample):
    gan_sample("run=run checkpoint=2 n=100 device=cpu out=grid.png")
    assert Path("grid.png").read_bytes() == Path("run/samples/step_0000002.png").read_bytes()


def test_missing_checkpoint_error_lists_retained_steps(dcgan_run, gan_sample):
    assert "1, 2, 3" in gan_sample("run=run checkpoint=77", status=2).err


def test_non_ema_weights_require_full_checkpoint(dcgan_run, gan_sample):
    assert "step 6" in gan_sample("run=run checkpoint=last ema=false n=1").out
    assert "ema=true" in gan_sample("run=run checkpoint=1 ema=false", status=2).err


def test_truncation_reduces_diversity(dcgan_run, gan_sample):
    pixel_stds = []
    for truncation in (0, 0.3, 1):
        gan_sample(f"run=run n=20 truncation={truncation} out=truncation_{truncation}")
        pixel_stds.append(read_images(f"truncation_{truncation}").std(0).mean())
    assert 0 == pixel_stds[0] < pixel_stds[1] < pixel_stds[2]


def test_random_interpolation_loops_smoothly(dcgan_run, gan_sample):
    gan_sample("run=run n=4 frames=20 out=loop.gif")
    with Image.open("loop.gif") as animation:
        assert animation.info["loop"] == 0
        frames = np.array(
            [frame.convert("L") for frame in ImageSequence.Iterator(animation)], float
        )
    assert len(frames) == 20
    frame_differences = np.abs(frames - np.roll(frames, 1, 0)).mean((1, 2))
    assert 0 < frame_differences[0] < 1.5 * frame_differences[1:].mean()


@pytest.mark.usefixtures("no_reports", "no_evaluation")
def test_label_selects_class_without_training_data(train_tiny, gan_sample):
    write_images(Path("photos/daisy"), 4)
    write_images(Path("photos/roses"), 4, seed=1)
    assert "labels" in train_tiny("model=cgan data=folder data.path=photos/daisy", status=2).err
    train_tiny("model=cgan data=folder data.path=photos steps=2 out=run")
    shutil.rmtree("photos")

    for label in ("daisy", "roses", "1"):
        gan_sample(f"run=run n=2 label={label} out={label}")
    gan_sample("run=run n=2 out=all_classes")
    daisies = read_images("daisy")
    roses = read_images("roses")
    assert np.array_equal(roses, read_images("1"))
    assert (roses != daisies).any()
    assert np.array_equal(read_images("all_classes"), [daisies[0], roses[1]])
    assert "Did you mean roses?" in gan_sample("run=run label=rose", status=2).err


@pytest.mark.parametrize(
    "overrides, expected_message",
    [
        ("n=5", "run="),
        ("run=run n=0", "n=0"),
        ("run=run sede=1", "Did you mean seed?"),
        ("run=run label=3", "conditional"),
        ("run=run frames=9", "no effect"),
        ("run=run n=1e6 out=a.png", "at most"),
        ("run=run format=grid out=images", ".png"),
        ("run=run out=a.csv", "not supported"),
        ("run=run out=a.h5", "not supported"),
        ("run=run out=a.nii.gz", "not supported"),
        ("run=run format=files out=a.npz", "writes a directory"),
        ("run=run side_by_side=true", "no effect"),
        ("run=run direction=a_to_b", "requires a translation model"),
        ("run=run input=run", "requires a translation model"),
        ("run=run format=mix", "net=style"),
        ("run=run out=run/train.log/x", "cannot be created"),
        ("run=run/train.log", "not a gan-train checkpoint"),
        ("run=.", "not a run"),
    ],
)
def test_invalid_overrides_write_nothing(dcgan_run, gan_sample, overrides, expected_message):
    assert expected_message in gan_sample(overrides, status=2).err
    assert [path.name for path in Path().iterdir()] == ["run"]
