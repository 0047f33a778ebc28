"""Tests of label maps, measurements and multi-band images in the networks, metrics and grids."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from torch.nn import functional as F

from gan_cli.config.domain_description import DomainDescription
from gan_cli.data.transforms import adjust_color
from gan_cli.evaluation.factory import create_evaluator
from gan_cli.images.display import get_class_colors, render_pixels, to_photo_channels
from gan_cli.metrics.pixel_metrics import compute_iou_metrics, compute_mean_error
from gan_cli.nets.translation import ReflectionConv2d
from gan_cli.sampling import Sampler
from gan_cli.training.builder import load_data_module
from tests.helpers import (
    TINY_OVERRIDES,
    build_trainer,
    compose_config,
    get_first_batch,
    prepare_backbone_overrides,
    read_result,
    write_images,
)

DOMAIN_OVERRIDES = "data.a=a data.b=b"
OBJECT_COLORS = np.array([[30, 60, 140], [220, 40, 40], [40, 200, 60]])


def describe_label_map(*class_values):
    return DomainDescription(channels=len(class_values[0]), class_values=class_values)


def encode_one_hot(labels, class_count):
    return F.one_hot(torch.tensor([[labels]]), class_count).permute(0, 3, 1, 2).float()


@pytest.fixture
def mask_pairs():
    """Write noisy photos of rectangles to ./a, and their class indices to ./b."""
    rng = np.random.default_rng(0)
    Path("a").mkdir()
    Path("b").mkdir()
    for index in range(20):
        labels = np.zeros((16, 16), np.uint8)
        for class_index in (1, 2):
            top, left = rng.integers(0, 9, 2)
            labels[top : top + 8, left : left + 8] = class_index
        photo = rng.normal(OBJECT_COLORS[labels], 5).clip(0, 255).astype(np.uint8)
        Image.fromarray(photo).save(f"a/{index}.png")
        Image.fromarray(labels).save(f"b/{index}.png")


def write_bands(directory, band_count):
    """Write eight random 16 px uint16 TIFF files with `band_count` channels to `directory`."""
    rng = np.random.default_rng(band_count)
    Path(directory).mkdir()
    for index in range(8):
        bands = rng.integers(500, 4500, (16, 16, band_count), np.uint16)
        layout = {"planarconfig": "contig"} if band_count > 1 else {}
        path = f"{directory}/{index:03d}.tif"
        tifffile.imwrite(path, bands.squeeze(), photometric="minisblack", **layout)


def test_iou_pools_pixels_over_batches_and_omits_absent_classes():
    batches = [
        (encode_one_hot([0, 0, 1, 1], 4), encode_one_hot([0, 1, 1, 1], 4)),
        (encode_one_hot([0, 0, 0, 0], 4), encode_one_hot([0, 0, 0, 2], 4)),
    ]
    metrics = compute_iou_metrics(batches, ["0", "#800000", "2", "3"])
    expected = {"iou_0": 4 / 6, "iou_800000": 2 / 3, "iou_2": 0, "mean_iou": 4 / 9}
    assert metrics == pytest.approx(expected)


def test_mean_error_is_a_percentage_of_the_range_after_clamping():
    outputs = torch.tensor([3.0, -0.96]).view(2, 1, 1, 1)
    targets = torch.tensor([1.0, -1.0]).view(2, 1, 1, 1)
    assert compute_mean_error([(outputs, targets)]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("class_count", [2, 4, 256])
def test_index_classes_get_distinguishable_colors(class_count):
    colors = get_class_colors(describe_label_map(*((index,) for index in range(class_count))))
    assert torch.pdist(torch.tensor(colors).float()).min() >= 40


def test_label_logits_are_rendered_in_the_colors_of_their_files():
    description = describe_label_map((0, 0, 0), (128, 0, 0))
    pixels = render_pixels(7 * encode_one_hot([1, 0], 2) - 3, description)
    assert pixels.tolist() == [[[[128, 0, 0], [0, 0, 0]]]]


@pytest.mark.parametrize("channels", [2, 4, 5, 6, 12])
def test_every_band_affects_the_grid_and_pretrained_features(channels):
    description = DomainDescription(channels=channels)
    images = torch.eye(channels + 1, channels).view(-1, channels, 1, 1)  # the last one is blank
    photos = to_photo_channels(images, description)
    assert photos.shape[1] == 3
    assert (photos[:-1] != photos[-1]).flatten(1).any(1).all()
    assert len(np.unique(render_pixels(images, description), axis=0)) == len(images)


def test_color_jitter_changes_every_band_but_no_alpha_or_label_channel():
    domains = [
        DomainDescription(channels=2, has_alpha=True),
        describe_label_map((0,), (1,)),
        DomainDescription(channels=4),
    ]
    images = torch.rand(1, 8, 2, 2)
    one = torch.ones(1, 1, 1, 1)
    changes = (adjust_color(images, one, one, one, domains) - images).mean((0, 2, 3))
    assert changes.tolist() == pytest.approx([1, 0, 0, 0, 1, 1, 1, 1])


@pytest.mark.usefixtures("mask_pairs")
def test_discriminator_sees_one_hot_labels_and_loss_is_cross_entropy():
    overrides = f"model=pix2pix augment=diffaugment {prepare_backbone_overrides()}"
    _, trainer = build_trainer(TINY_OVERRIDES, DOMAIN_OVERRIDES, overrides)
    method = trainer.method
    batch = get_first_batch(trainer)
    discriminator_inputs = []
    method.augment.register_forward_pre_hook(lambda _, args: discriminator_inputs.extend(args))
    losses, _ = method.generator_losses(batch)

    logits = method.generator(batch["a"])
    expected_loss = F.cross_entropy(logits, batch["b"].argmax(1))
    assert torch.isclose(losses["reconstruction"], method.reconstruction_weight * expected_loss)
    expected_labels = F.one_hot(logits.argmax(1), 3).permute(0, 3, 1, 2)
    assert (discriminator_inputs[0][:, :3] == expected_labels).all()
    (gradient,) = torch.autograd.grad(losses["g_loss"], method.generator.net.last.weight)
    assert gradient.any()


@pytest.mark.usefixtures("mask_pairs")
def test_default_run_learns_masks_and_reports_class_ious(gan_train, gan_eval):
    output = gan_train("model=pix2pix steps=60 device=cpu out=run", DOMAIN_OVERRIDES).out
    result = read_result("run")
    measures = result["measures"]
    assert list(measures) == ["mean_iou", "iou_0", "iou_1", "iou_2"]
    assert measures["mean_iou"] > 0.8
    assert result["score"] == pytest.approx(100 * (1 - measures["mean_iou"]), abs=0.01)
    assert f"Mean IoU {measures['mean_iou']:.3f}" in output
    assert f"<td>2</td><td>{measures['iou_2']:.3f}</td>" in Path("run/report.html").read_text()

    gan_eval("run=run device=cpu")
    (record_path,) = Path("run").rglob("*_iou_*.json")
    record = json.loads(record_path.read_text())
    assert {name: record[name] for name in measures} == pytest.approx(measures, abs=1e-3)


def test_measurement_targets_use_fp32_and_reach_the_ends_of_their_range():
    write_images(Path("a"), 8, size=16)
    write_bands("b", 1)
    assert load_data_module(compose_config("model=pix2pix", DOMAIN_OVERRIDES)).info.requires_fp32
    config, trainer = build_trainer(TINY_OVERRIDES, DOMAIN_OVERRIDES, "model=pix2pix")
    assert config.backbone.name == "none"
    assert not trainer.use_bf16
    generator = trainer.method.generator
    generator.net.last.weight.data.zero_()
    generator.net.last.bias.data.fill_(1)
    assert (generator(get_first_batch(trainer)["a"]) == 1).all()


@pytest.mark.parametrize("model", ["pix2pix", "cyclegan", "xgan", "projected"])
def test_multiband_domain_trains_scores_and_renders_with_backbone(model):
    write_images(Path("a"), 8, size=16)
    write_bands("b", 5)
    data_overrides = "data=folder data.path=b" if model == "projected" else DOMAIN_OVERRIDES
    overrides = [f"model={model} augment=diffaugment", data_overrides, TINY_OVERRIDES]
    config, trainer = build_trainer(*overrides, prepare_backbone_overrides(), "optim=adam")
    trainer.train_step()

    data_module = load_data_module(compose_config(*overrides))
    evaluator = create_evaluator(data_module, config.judge, torch.device("cpu"))
    sampler = Sampler(trainer.ema.get_generator(), trainer.method.shapes)
    assert np.isfinite(evaluator.compute_untrained_score(trainer.method, sampler))
    assert evaluator.render_samples(trainer.method, sampler).mode == "RGB"
    assert evaluator.render_real_samples().mode == "RGB"
    if model == "projected":
        assert next(sampler.generate_batches(0, 1)).shape == (1, 5, 16, 16)
    else:
        assert sampler.translate(get_first_batch(trainer)["a"], "b").shape == (8, 5, 16, 16)


@pytest.mark.parametrize(
    ("overrides", "expected_size"),
    [("experiment=paper_pix2pix", 70), ("experiment=paper_cyclegan", 70), ("model=cyclegan", 54)],
)
def test_patch_gan_receptive_field(overrides, expected_size):
    write_images(Path("a"), 2, size=128)
    write_images(Path("b"), 2, size=128, seed=1)
    # Instance norm's statistics would connect each logit to all pixels.
    small_overrides = "data.size=128 data.holdout=0 net.width=4 net.d_norm=none optim=adam"
    _, trainer = build_trainer(
        overrides, DOMAIN_OVERRIDES, small_overrides, "backbone=none judge=patches"
    )
    discriminator = trainer.method.discriminator
    if "cyclegan" in overrides:
        discriminator = discriminator["a"].discriminator
    images = torch.randn(1, discriminator[0].in_channels, 128, 128, requires_grad=True)
    discriminator(images)[0, 0, 7, 7].backward()
    is_reached = images.grad[0].any(0)
    assert is_reached.any(0).sum() == is_reached.any(1).sum() == expected_size


def test_paper_cyclegan_pads_by_reflection_at_stride_1():
    write_images(Path("a"), 2)
    write_images(Path("b"), 2, seed=1)
    _, trainer = build_trainer(
        "experiment=paper_cyclegan judge=patches", DOMAIN_OVERRIDES, TINY_OVERRIDES
    )
    convolutions = [
        layer
        for layer in trainer.method.generator.modules()
        if isinstance(layer, torch.nn.Conv2d) and layer.stride == (1, 1)
    ]
    assert all(isinstance(layer, ReflectionConv2d) for layer in convolutions)
    stem = convolutions[0]
    images = torch.randn(1, 3, 5, 6)
    expected = F.conv2d(F.pad(images, (1, 1, 1, 1), "reflect"), stem.weight)
    torch.testing.assert_close(stem(images), expected)
