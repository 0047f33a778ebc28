"""Tests of gan-sample's selected indices, variations, style mixing and keyframe interpolation."""

from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from gan_cli.images.grids import GRID_PADDING
from tests.helpers import read_pixels

pytestmark = pytest.mark.usefixtures("disc_run")


def get_grid_cell(grid, row, column, cell_size=16):
    top = GRID_PADDING + row * (cell_size + GRID_PADDING)
    left = GRID_PADDING + column * (cell_size + GRID_PADDING)
    return grid[top : top + cell_size, left : left + cell_size]


def read_sample(index, directory="reference"):
    return read_pixels(f"{directory}/seed0_{index:06d}.png")


def test_picks_select_samples_by_index(gan_sample):
    gan_sample("run=run n=300 out=reference")
    gan_sample("run=run picks=3,299 out=without_brackets")
    gan_sample("run=run picks=[299,3] out=with_brackets")
    for directory in ("without_brackets", "with_brackets"):
        assert len(list(Path(directory).iterdir())) == 2
        for index in (3, 299):
            assert np.array_equal(read_sample(index, directory), read_sample(index))

    gan_sample("run=run picks=299,3 scale=3 out=upscaled.png")
    first_cell = get_grid_cell(read_pixels("upscaled.png"), 0, 0, cell_size=48)
    assert np.abs(first_cell[1::3, 1::3] - read_sample(299)).max() <= 1


def test_style_mix_has_sources_on_borders_and_diagonal(gan_sample):
    gan_sample("run=run n=18 out=reference")
    gan_sample("run=run picks=3,17 format=mix out=mix.png")
    table = read_pixels("mix.png")
    for position, index in enumerate((3, 17), 1):
        for row, column in ((0, position), (position, 0), (position, position)):
            assert np.abs(get_grid_cell(table, row, column) - read_sample(index)).max() <= 1
        assert (get_grid_cell(table, 1, 2) != read_sample(index)).any()


def test_numbers_add_captions_to_grid(gan_sample):
    gan_sample("run=run n=4 out=plain.png")
    gan_sample("run=run n=4 numbers=true out=captioned.png")
    assert read_pixels("captioned.png").shape[0] > read_pixels("plain.png").shape[0]


def test_variation_controls_distance_from_source_sample(gan_sample):
    gan_sample("run=run n=18 out=reference")
    distances = []
    for variation in (0, 0.3, 1):
        gan_sample(f"run=run like=17 n=16 variation={variation} out=variation_{variation}")
        samples = np.stack([read_pixels(path) for path in Path(f"variation_{variation}").iterdir()])
        distances.append(np.abs(samples - read_sample(17)).mean())
    assert 0 == distances[0] < distances[1] < distances[2] / 2


def test_interpolation_visits_each_keyframe_and_loops(gan_sample):
    gan_sample("run=run n=18 out=reference")
    gan_sample("run=run picks=3,17,5 frames=24 format=frames out=frames")
    frames = np.stack([read_pixels(path) for path in sorted(Path("frames").iterdir())])
    assert np.abs(frames[::8] - [read_sample(index) for index in (3, 17, 5)]).max() <= 1
    frame_differences = np.abs(frames - np.roll(frames, 1, 0)).mean((1, 2, 3))
    assert frame_differences[0] < frame_differences.mean()


@pytest.mark.parametrize("extension", ["gif", "webp", "mp4"])
def test_animation_has_requested_frames_rate_and_size(gan_sample, extension):
    gan_sample("run=run n=18 out=reference")
    path = f"animation.{extension}"
    gan_sample(f"run=run picks=3,17,5 frames=24 fps=10 scale=4 out={path}")
    if extension == "mp4":
        with av.open(path) as video:
            assert video.streams.video[0].average_rate == 10
            frames = [frame.to_image() for frame in video.decode(video=0)]
    else:
        with Image.open(path) as animation:
            frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(animation)]
            assert animation.info["loop"] == 0
            assert animation.info["duration"] == 100
    assert len(frames) == 24
    assert frames[0].size == (64, 64)
    assert np.abs(np.array(frames[8].resize((16, 16))) - read_sample(17)).mean() < 6


@pytest.mark.parametrize(
    "overrides, expected_message",
    [
        ("picks=3,x", "picks"),
        ("picks=-1", "picks"),
        ("picks=3 n=2", "with picks="),
        ("picks=3,3 out=a.gif", "two different samples"),
        ("variation=0.2", "without like="),
        ("like=2 out=a.gif", "no effect"),
        ("numbers=true", "without a grid"),
        ("fps=5 out=a.png", "without an animation"),
    ],
)
def test_invalid_selection_writes_nothing(gan_sample, overrides, expected_message):
    assert expected_message in gan_sample("run=run", overrides, status=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["photo.png", "run"]
