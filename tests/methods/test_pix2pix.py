"""Tests of paired translation: loading pairs, the losses, the score, and inference."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from gan_cli.evaluation.factory import create_evaluator
from gan_cli.images.conversion import normalize_pixels
from gan_cli.images.filters import detect_edges, to_grayscale
from gan_cli.images.network_values import to_file_values
from gan_cli.inference import translation
from gan_cli.metrics.content import compute_content_mismatch_rate, compute_edge_descriptors
from gan_cli.training.builder import load_data_module
from tests.helpers import (
    TINY_OVERRIDES,
    build_trainer,
    compose_config,
    draw_disc,
    get_first_batch,
    prepare_model_overrides,
    read_pixels,
)

pytestmark = pytest.mark.usefixtures("no_reports")

PAIR_OVERRIDES = "model=pix2pix data.a=a data.b=b"
PALETTE = [[0, 0, 0], [0, 0, 200], [250, 120, 0]]


@pytest.fixture
def pair_directories():
    """Write discs to ./b with NFC file names, and their negatives to ./a with NFD file names."""
    Path("a").mkdir()
    Path("b").mkdir()
    for index in range(10):
        disc = draw_disc(index, 32)
        disc.save(f"b/é{index}.png")
        disc.point(lambda level: 255 - level).save(f"a/e\u0301{index}.png")


def create_data_module(*overrides):
    return load_data_module(compose_config("data.size=16", *overrides))


def load_training_pairs(*overrides):
    """Return up to 10 training pairs for `overrides` as "a" and "b", each [count, C, H, W]."""
    return next(create_data_module(*overrides).train_pairs.iter_batches(10))


def assert_inputs_negate_targets(batch):
    assert (batch["a"] + batch["b"]).abs().max() < 0.03


def get_unique_colors(pixels):
    return np.unique(pixels.reshape(-1, 3), axis=0).tolist()


def compute_scores(data_module, translate):
    """Return the metrics of a model that applies `translate` in either direction."""
    device = torch.device("cpu")
    sampler = SimpleNamespace(device=device, translate=lambda images, domain: translate(images))
    return create_evaluator(data_module, "patches", device).compute_metrics(None, sampler)


@pytest.mark.usefixtures("pair_directories", "no_evaluation")
def test_pairing_ignores_case_and_extension_and_reports_unmatched_files(train_tiny):
    old_path = Path("a/e\u03013.png")
    Image.open(old_path).save("a/É3.BMP")
    old_path.unlink()
    draw_disc(0, 32).save("a/unmatched.png")
    data_module = create_data_module(PAIR_OVERRIDES, "data.holdout=0.3")
    train_pairs = data_module.train_pairs
    holdout_pairs = data_module.evaluation_pairs
    assert data_module.sample_count == 7
    assert len(holdout_pairs) == 3
    assert set(train_pairs.targets.indices).isdisjoint(holdout_pairs.targets.indices)
    assert_inputs_negate_targets(next(train_pairs.iter_batches(9)))
    assert_inputs_negate_targets(next(holdout_pairs.iter_batches(9)))
    assert "unmatched.png" in train_tiny(PAIR_OVERRIDES, "steps=1").out


@pytest.mark.usefixtures("pair_directories")
def test_side_by_side_files_equal_separate_directories():
    Path("combined").mkdir()
    for path in Path("b").iterdir():
        pixels = np.hstack([255 - read_pixels(path), read_pixels(path)]).astype(np.uint8)
        Image.fromarray(pixels).save(f"combined/{path.name}")
    combined = load_training_pairs("data=pairs data.path=combined data.holdout=0")
    separate = load_training_pairs(PAIR_OVERRIDES, "data.holdout=0")
    assert_inputs_negate_targets(combined)
    assert combined["b"].sum(0).allclose(separate["b"].sum(0), atol=1e-4)


@pytest.mark.usefixtures("pair_directories")
def test_jitter_moves_input_and_target_together_and_excludes_holdout():
    _, trainer = build_trainer(
        TINY_OVERRIDES, PAIR_OVERRIDES, "batch_size=64 data.holdout=0.9 data.jitter=true"
    )
    batch = get_first_batch(trainer)
    assert_inputs_negate_targets(batch)
    assert len(batch["b"].unique(dim=0)) > 15
    _, trainer = build_trainer(TINY_OVERRIDES, PAIR_OVERRIDES, "data.holdout=0.9 data.mirror=false")
    assert len(get_first_batch(trainer)["b"].unique(dim=0)) == 1


@pytest.mark.usefixtures("pair_directories", "no_evaluation")
def test_resizing_preserves_label_colors_and_thin_lines(train_tiny, gan_sample):
    for index, path in enumerate(sorted(Path("b").iterdir())):
        label_map = Image.new("RGB", (100, 100))
        ImageDraw.Draw(label_map).circle((40 + index, 50), 33, tuple(PALETTE[1 + index % 2]))
        label_map.save(path)
        sketch = Image.new("1", (100, 100), 1)
        ImageDraw.Draw(sketch).line((0, 50 + index, 99, 50 + index), 0)
        sketch.save(f"a/e\u0301{index}.png")
    batch = load_training_pairs(PAIR_OVERRIDES)
    description = create_data_module(PAIR_OVERRIDES).info.get_domain("b")
    assert get_unique_colors(to_file_values(batch["b"], description)) == PALETTE
    assert (batch["a"].amin((1, 2, 3)) < 0.9).all()

    train_tiny(PAIR_OVERRIDES, "data.a_channels=1 steps=2 out=run")
    gan_sample("run=run input=a out=predictions")
    prediction = read_pixels(next(Path("predictions").iterdir()))
    assert prediction.shape == (100, 100, 3)
    assert all(color in PALETTE for color in get_unique_colors(prediction))


def test_losses_match_closed_form_and_discriminator_reads_input():
    _, trainer = build_trainer(
        TINY_OVERRIDES,
        prepare_model_overrides("pix2pix"),
        "model.reconstruction=100 precision=fp32",
    )
    method = trainer.method
    batch = get_first_batch(trainer)
    method.generator.forward = lambda inputs: batch["b"] + 0.25
    losses, _ = method.generator_losses(batch)
    assert losses["reconstruction"].item() == pytest.approx(25)
    assert losses["matching"] > 0

    method.generator.forward = lambda inputs: batch["b"]
    losses, _ = method.generator_losses(batch)
    assert losses["matching"] == 0

    _, statistics = method.discriminator_losses(batch)
    _, negated_input_statistics = method.discriminator_losses(batch | {"a": -batch["a"]})
    assert statistics["d_real"] != negated_input_statistics["d_real"]


@pytest.mark.usefixtures("pair_directories")
def test_colorfulness_loss_is_difference_of_chroma_stds():
    red = torch.tensor([1.0, -1, -1]).view(1, 3, 1, 1).expand(1, 3, 16, 16)
    targets = torch.cat([red, -red])  # Their chroma is ±(1.402, -0.598, -0.598).
    _, trainer = build_trainer("model=pix2pix data.b=b data.derive=grey data.size=16 backbone=none")
    trainer.method.generator.forward = lambda inputs: inputs.expand(-1, 3, -1, -1)
    losses, _ = trainer.method.generator_losses({"a": to_grayscale(targets), "b": targets})
    expected = trainer.method.colorfulness_weight * (1.402**2 + 2 * 0.598**2) ** 0.5
    assert expected > 0
    assert losses["colourfulness"].item() == pytest.approx(expected, rel=0.01)


@pytest.mark.usefixtures("pair_directories")
@pytest.mark.parametrize(
    "overrides", [f"{PAIR_OVERRIDES} data.holdout=0.5", "model=cyclegan data.a=a data.b=b"]
)
def test_score_prefers_correct_output_to_realistic_output_of_another_input(overrides):
    data_module = create_data_module(overrides)
    correct = compute_scores(data_module, lambda images: -images)
    mismatched = compute_scores(data_module, lambda images: -images.roll(1, 0))
    unchanged = compute_scores(data_module, lambda images: images)
    assert correct["unreal"] == pytest.approx(mismatched["unreal"], abs=0.01)
    assert correct["unfaithful"] < 1
    assert mismatched["unfaithful"] > 50
    assert correct["score"] < min(mismatched["score"], unchanged["score"])


@pytest.mark.usefixtures("pair_directories")
def test_blank_outputs_mismatch_all_inputs():
    images = create_data_module(PAIR_OVERRIDES, "data.holdout=0.5").get_real_samples(4)
    blank_descriptors = compute_edge_descriptors(torch.zeros(4, 3, 16, 16))
    assert compute_content_mismatch_rate(compute_edge_descriptors(images), blank_descriptors) == 1


@pytest.mark.parametrize("disc_level, background_level, sign", [(200, 0, 1), (0, 200, -1)])
def test_edge_of_disc_is_one_ring_on_darker_side(disc_level, background_level, sign):
    image = Image.new("L", (64, 64), background_level)
    ImageDraw.Draw(image).circle((32, 32), 20, disc_level)
    batch = normalize_pixels(torch.tensor(np.array(image))[None, ..., None])
    is_edge = detect_edges(batch)[0, 0] < 0
    radii = (is_edge.nonzero() - 32).float().norm(dim=1)
    dark_side_offsets = sign * (radii - 20.5)
    assert len(dark_side_offsets) > 250
    assert dark_side_offsets.min() > -0.5
    assert dark_side_offsets.max() < 3.5


@pytest.mark.usefixtures("pair_directories", "no_evaluation")
def test_colorization_preserves_luminance(train_tiny, gan_sample):
    train_tiny("model=pix2pix data.b=b data.derive=grey steps=3 out=run")
    Path("inputs").mkdir()
    luminance = np.random.default_rng(0).integers(80, 170, (90, 130), dtype=np.uint8)
    Image.fromarray(luminance).save("inputs/photo.png")
    gan_sample("run=run input=inputs out=colorized")
    colorized = torch.tensor(read_pixels("colorized/photo.png")).movedim(2, 0)[None]
    assert (to_grayscale(colorized)[0, 0] - torch.tensor(luminance)).abs().max() <= 1
    assert (colorized[0, 0] != colorized[0, 2]).any()


@pytest.mark.usefixtures("pair_directories", "no_evaluation")
def test_super_resolution_upscales_without_tile_seams(train_tiny, gan_sample, monkeypatch):
    train_tiny("model=pix2pix data.b=b data.derive=low_res steps=3 out=run")
    Path("inputs").mkdir()
    draw_disc(0, 90).crop((0, 0, 90, 61)).save("inputs/photo.png")
    gan_sample("run=run input=inputs out=untiled")
    monkeypatch.setattr(translation, "TILE_SIZE", 32)
    gan_sample("run=run input=inputs out=tiled")
    assert read_pixels("untiled/photo.png").shape == (244, 360, 3)
    assert np.abs(read_pixels("untiled/photo.png") - read_pixels("tiled/photo.png")).max() <= 1


@pytest.mark.usefixtures("pair_directories", "no_evaluation")
def test_sketch_translation_is_invariant_to_polarity(train_tiny, gan_sample):
    train_tiny("model=pix2pix data.b=b data.derive=edges steps=3 out=run")
    Path("sketches").mkdir()
    levels_by_name = {"dark": (255, 0), "light": (0, 255), "blank": (255, 255)}
    for name, (background_level, line_level) in levels_by_name.items():
        sketch = Image.new("L", (200, 200), background_level)
        ImageDraw.Draw(sketch).line((0, 106, 199, 106), line_level, 3)
        sketch.save(f"sketches/{name}.png")
    gan_sample("run=run input=sketches out=translated")
    outputs = {name: read_pixels(f"translated/{name}.png") for name in levels_by_name}
    assert np.array_equal(outputs["dark"], outputs["light"])
    assert not np.array_equal(outputs["dark"], outputs["blank"])


@pytest.mark.usefixtures("pair_directories")
@pytest.mark.parametrize(
    "overrides, extra_image_path, expected_text",
    [
        ("data.a=a data.b=./a/", None, "same directory"),
        ("data.b=b", None, "data.derive"),
        ("data.a=a data.b=b data.derive=grey", None, "data.derive"),
        ("data.b=b data.derive=grey data.channels=1", None, "color"),
        ("data.b=b data.derive=edges data.labels=a", None, "no effect"),
        ("data.a=a data.b=b data.holdout=0.99", None, "data.holdout"),
        ("data.a=a data.b=b net.keeps=brightness", None, "net.keeps"),
        ("data.a=a data.b=b", "b/é1.png", "aspect ratio"),
        ("data.a=a data.b=b", "b/é1.jpg", "ambiguous"),
        ("data.a=a data.b=c", "c/other.png", "model=cyclegan"),
    ],
)
def test_invalid_pairs_are_rejected_without_output(
    train_tiny, overrides, extra_image_path, expected_text
):
    if extra_image_path:
        Path(extra_image_path).parent.mkdir(exist_ok=True)
        Image.new("RGB", (40, 32)).save(extra_image_path)
    assert expected_text in train_tiny("model=pix2pix", overrides, "steps=1 out=run", status=2).err
    assert not Path("run").exists()
