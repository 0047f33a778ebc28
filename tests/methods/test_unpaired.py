"""Tests of CycleGAN and XGAN: the image pool, the losses, and translating files."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from gan_cli.images.conversion import normalize_pixels, quantize_images
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.formats import LEGACY_IMAGE_EXTENSIONS, ORIENTATION_TAG
from gan_cli.images.raster import Raster
from gan_cli.inference.translation import upsample_guided
from gan_cli.loading import load_generator
from gan_cli.methods.cyclegan import ImagePool
from gan_cli.methods.xgan import reverse_gradient
from gan_cli.nets import Shapes
from gan_cli.utils.size import Size
from tests.helpers import (
    TINY_OVERRIDES,
    build_trainer,
    get_first_batch,
    prepare_model_overrides,
    read_all_files,
    write_images,
)

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")


@pytest.mark.parametrize("capacity, batch_size", [(0, 4), (3, 4), (50, 4)])
def test_full_pool_swaps_half_of_images_and_returns_each_stored_image_once(capacity, batch_size):
    torch.manual_seed(0)
    pool = ImagePool(capacity, Shapes((1, 1, 1), 1))
    inputs = torch.arange(1.0, 1 + 600 * batch_size).view(600, batch_size, 1, 1, 1)
    outputs = torch.stack([pool(batch) for batch in inputs])
    is_swapped = outputs != inputs
    expected_fraction = min(capacity, batch_size) / batch_size / 2
    assert is_swapped[200:].float().mean() == pytest.approx(expected_fraction, abs=0.04)
    assert (outputs[is_swapped] < inputs[is_swapped]).all()
    assert (outputs > 0).all()
    assert len(outputs[is_swapped].unique()) == is_swapped.sum()


def test_pools_are_transient_and_store_broadcast_images():
    _, trainer = build_trainer(TINY_OVERRIDES, prepare_model_overrides("cyclegan"), "model.pool=8")
    method = trainer.method
    assert method.get_transient_keys() == {
        "pools.a.pictures",
        "pools.a.filled",
        "pools.b.pictures",
        "pools.b.filled",
    }
    method.set_broadcast(lambda tensors: tensors[-1].fill_(0.5))
    method.discriminator_losses(get_first_batch(trainer))
    assert all((pool.pictures == 0.5).all() for pool in method.pools.values())


def test_cyclegan_losses_match_closed_form_for_constant_offsets():
    _, trainer = build_trainer(
        TINY_OVERRIDES, prepare_model_overrides("cyclegan"), "model.cycle=5 model.identity=2.5"
    )
    offsets = {"a": 0.3, "b": 0.1}
    trainer.method.generator.forward = lambda images, target: images + offsets[target]
    losses, _ = trainer.method.generator_losses(get_first_batch(trainer))
    assert losses["cycle"].item() == pytest.approx(5 * 2 * 0.4)
    assert losses["identity"].item() == pytest.approx(2.5 * (0.1 + 0.3))


def test_reverse_gradient_keeps_value():
    tensor = torch.randn(3, requires_grad=True)
    assert reverse_gradient(tensor).equal(tensor)


@pytest.mark.parametrize(
    "module_name, expected_sign", [("domain_classifier", -1), ("generator.encoders", 1)]
)
def test_xgan_classifier_lowers_domain_loss_and_encoders_raise_it(module_name, expected_sign):
    _, trainer = build_trainer(TINY_OVERRIDES, prepare_model_overrides("xgan"), "precision=fp32")
    method = trainer.method
    batch = get_first_batch(trainer)
    old_losses, _ = method.generator_losses(batch)
    old_losses["domain"].backward()
    for parameter in method.get_submodule(module_name).parameters():
        parameter.data -= 1e-3 * parameter.grad
    new_losses, _ = method.generator_losses(batch)
    assert (new_losses["domain"] - old_losses["domain"]).sign() == expected_sign


def test_translation_keeps_names_formats_and_sizes_and_protects_inputs(train_tiny, gan_sample):
    train_tiny(prepare_model_overrides("cyclegan"), "steps=1 out=run")
    expected = {"outputs/Rotated photo.JPG": ("JPEG", (20, 50))}
    for extension in LEGACY_IMAGE_EXTENSIONS:
        write_images(Path("inputs/nested"), 1, size=33, extension=extension[1:])
        image_format = Image.registered_extensions()[extension]
        expected[f"outputs/nested/000{extension}"] = (image_format, (33, 33))
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = 6
    Image.new("RGB", (50, 20)).save("inputs/Rotated photo.JPG", exif=exif)
    Path("inputs/corrupt.png").write_bytes(b"not an image")
    original_files = read_all_files("inputs")
    Path("linked").mkdir()
    Path("linked/corrupt.png").hardlink_to("inputs/corrupt.png")

    assert "corrupt.png" in gan_sample("run=run input=inputs direction=b_to_a out=outputs").out
    images = {path.as_posix(): Image.open(path) for path in read_all_files("outputs")}
    assert {name: (image.format, image.size) for name, image in images.items()} == expected

    expected_errors = {
        "input=inputs": "direction=",
        "direction=a_to_b": "input=",
        "input=inputs direction=a_to_b out=outputs": "overwrite=true",
        "input=inputs direction=a_to_b out=inputs overwrite=true": "overlaps the input files",
        "input=inputs direction=a_to_b out=linked overwrite=true": "overlaps the input files",
        "input=inputs direction=a_to_b out=x.gif": "a directory",
        "input=inputs direction=a_to_b n=3": "no effect",
        "input=run direction=a_to_b": "no readable",
    }
    for overrides, expected_text in expected_errors.items():
        assert expected_text in gan_sample("run=run", overrides, status=2).err
    assert read_all_files("inputs") == original_files


@pytest.mark.parametrize(
    "translate_level",
    [lambda level: level, lambda level: 255 - level, lambda level: 77],
    ids=["identity", "negative", "constant"],
)
def test_guided_upsampling_restores_only_detail_that_translation_keeps(translate_level):
    rng = np.random.default_rng(0)
    coarse_image = Image.fromarray(rng.integers(60, 196, (30, 20), dtype=np.uint8))
    pixels = np.asarray(coarse_image.resize((200, 300))) + rng.integers(-30, 31, (300, 200))
    original = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).convert("RGB")
    downsampled = original.resize((20, 30))
    images = (downsampled.point(translate_level), downsampled, original)
    upsampled = upsample_guided(*map(Raster.from_image, images)).values
    mean_error = np.abs(upsampled.astype(float) - original.point(translate_level)).mean()
    assert mean_error < 3  # Plain interpolation would give 15.


@pytest.mark.parametrize("model", ["cyclegan", "xgan"])
def test_translation_accepts_any_aspect_ratio(train_tiny, gan_sample, model):
    train_tiny(prepare_model_overrides(model), "steps=1 data.channels=4 out=run")
    sizes = {
        "0.png": (1, 1),
        "1.gif": (3000, 2),
        "2.tif": (5, 700),
        "3.webp": (37, 22),
        "4.png": (16, 16),
    }
    Path("inputs").mkdir()
    for filename, size in sizes.items():
        Image.new("P", size).save(f"inputs/{filename}")
    gan_sample("run=run input=inputs direction=a_to_b")
    assert {path.name: Image.open(path).size for path in Path("pictures").iterdir()} == sizes


def test_translation_pads_images_as_in_training(train_tiny, gan_sample):
    train_tiny(prepare_model_overrides("xgan"), "steps=1 data.fit=pad out=run")
    write_images(Path("inputs"), 1, size=16)
    Image.open("inputs/000.png").crop((0, 0, 16, 10)).save("inputs/000.png")
    gan_sample("run=run input=inputs direction=a_to_b device=cpu")

    decode_options = DecodeOptions(Size(16, 16), fit="pad")
    with Path("inputs/000.png").open("rb") as file:
        pixels = decode_options.fit_page(next(decode_options.decode_pages(file)))
    padded_batch = normalize_pixels(torch.tensor(pixels)[None])
    expected = quantize_images(load_generator("run")(padded_batch, "b"))[0, 3:13]
    assert np.array_equal(Image.open("pictures/000.png"), expected)


def test_export_has_both_directions_and_resume_rejects_swapped_domains(
    train_tiny, gan_train, gan_export
):
    train_tiny(prepare_model_overrides("xgan"), "steps=1 out=run")
    assert "both" in gan_export("run=run direction=a_to_b out=g.safetensors", status=2).err
    gan_export("run=run out=g.safetensors")
    torch.testing.assert_close(load_file("g.safetensors"), dict(load_generator("run").state_dict()))
    assert "b/10.png to a/10.png" in gan_train("resume=run steps=2 data.a=b data.b=a", status=2).err
