"""The description, size and batches that a directory of image files results in."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageFilter

from gan_cli.config.auto.resolve import Environment, resolve_auto_values
from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.images.network_values import to_file_values
from gan_cli.utils.errors import UserError
from tests.data.helpers import load_data_module
from tests.helpers import compose_config, write_images

FOLDER = "model=dcgan data=folder data.path=photos"
PAIRS = "model=pix2pix data.a=a data.b=b data.holdout=0"
PALETTE = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [0, 0, 128]], np.uint8)


def write_arrays(directory, arrays, extension="png", **tiff_options):
    Path(directory).mkdir(exist_ok=True)
    for index, array in enumerate(arrays):
        path = f"{directory}/{index:03d}.{extension}"
        if extension == "tif":
            tifffile.imwrite(path, array, **tiff_options)
        else:
            (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path)


def create_noise(shape, dtype=np.uint8, count=3):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (count, *shape), dtype)


def create_labels(count=3, side=48):
    """Return index masks with a square of each of the classes 1 to 3."""
    masks = np.zeros((count, side, side), np.uint8)
    for index, mask in enumerate(masks):
        for label in (1, 2, 3):
            mask[index + 11 * label :, 10 * label - 8 :][:13, :13] = label
    return masks


def to_palette_image(mask):
    image = Image.fromarray(mask)
    image.putpalette(PALETTE.tobytes())
    return image


def resolve_data(overrides):
    """Return the data module and the resolved `data` section of a run with `overrides`."""
    data_module = load_data_module(*overrides.split())
    raw_config = compose_config(*overrides.split(), "judge=patches", "backbone=none")
    config = resolve_auto_values(raw_config, data_module.info, Environment(has_gpu=False))
    return data_module, config.data


@pytest.mark.parametrize(
    ("shape", "size", "channels"),
    [((28, 28), 28, 1), ((40, 90, 3), 40, 3), ((80, 70, 3), 64, 3), ((20, 20, 4), 20, 4)],
)
def test_defaults_neither_enlarge_nor_add_channels(shape, size, channels):
    write_arrays("photos", create_noise(shape))
    data_module, config = resolve_data(FOLDER)
    assert (config["size"], config["channels"]) == (size, channels)
    assert data_module.train_dataset.storage.dtype == np.uint8
    assert data_module.info.sample_shape == (channels, size, size)
    resumed = load_data_module(*FOLDER.split(), f"data.size={size}", f"data.channels={channels}")
    assert resumed.info.to_dict() == data_module.info.to_dict()


def test_one_color_file_among_gray_files_keeps_its_color():
    write_arrays("photos", [create_noise((20, 20, 3))[0], *create_noise((20, 20))])
    assert load_data_module(*FOLDER.split()).info.channels == 3


def test_photos_have_the_pixels_of_stored_runs():
    write_images(Path("photos"), 3, size=300, extension="jpg")
    new_storage = load_data_module(*FOLDER.split()).train_dataset.storage
    old_module = load_data_module(*FOLDER.split(), "data.rules=2")
    np.testing.assert_array_equal(new_storage, old_module.train_dataset.storage, strict=True)
    assert "domains" not in old_module.info.to_dict()


@pytest.mark.parametrize(
    ("dtype", "channels"), [(np.uint16, 6), (np.int16, 2), (np.int8, 5), (np.uint8, 4)]
)
def test_training_values_convert_back_exactly(dtype, channels):
    arrays = create_noise((16, 16, channels), dtype)
    write_arrays("photos", arrays, "tif", photometric="minisblack", planarconfig="contig")
    data_module = load_data_module(*FOLDER.split())
    description = DatasetInfo.from_dict(data_module.info.to_dict()).get_domain()
    assert not description.has_alpha
    values = to_file_values(data_module.train_dataset.load_samples(np.arange(3)), description)
    np.testing.assert_array_equal(values, arrays, strict=True)


def test_bands_are_never_dropped(captured_log):
    write_arrays("photos", create_noise((16, 16, 6), count=1), "tif")
    with pytest.raises(UserError, match="have 6 channel"):
        load_data_module(*FOLDER.split(), "data.channels=3")
    write_images(Path("photos"), 10)
    assert load_data_module(*FOLDER.split()).sample_count == 10
    assert "Skipped 000.tif: the image has 6 channel" in captured_log.text


def test_high_bit_depth_transparency_is_kept_and_padded():
    array = np.zeros((16, 32, 4), np.uint16)
    array[:, :16] = (60000, 30000, 0, 65535)
    write_arrays("photos", [array], "tif", photometric="rgb", extrasamples=[2])
    data_module = load_data_module(*FOLDER.split(), "data.fit=pad")
    (values,) = to_file_values(data_module.get_real_samples(1), data_module.info.get_domain())
    np.testing.assert_array_equal(values[8:24, :16], array[:, :16])
    assert values[..., 3].sum() == 65535 * 16 * 16


def test_highlights_in_one_file_are_not_clipped():
    arrays = np.random.default_rng(0).uniform(0, 0.05, (6, 64, 64)).astype(np.float32)
    arrays[2, 5, 5] = 0.9
    write_arrays("photos", arrays, "tif")
    data_module = load_data_module(*FOLDER.split())
    values = to_file_values(data_module.get_real_samples(6), data_module.info.get_domain())
    assert values.max() == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("encode_mask", "class_values", "palette_indices"),
    [
        (lambda mask: mask, [[0], [1], [2], [3]], []),
        (lambda mask: mask * np.uint16(1000), [[0], [1000], [2000], [3000]], []),
        (to_palette_image, PALETTE.tolist(), [0, 1, 2, 3]),
        (lambda mask: PALETTE[mask], sorted(PALETTE.tolist()), []),
    ],
    ids=["index", "uint16", "palette", "rgb"],
)
def test_masks_become_one_hot_batches(encode_mask, class_values, palette_indices):
    write_images(Path("a"), 3, size=48)
    write_arrays("b", map(encode_mask, create_labels()))
    data_module, config = resolve_data(f"{PAIRS} data.size=20 data.jitter=true")
    stored = data_module.info.to_dict()["domains"]["b"]
    assert (stored["class_values"], stored["palette_indices"]) == (class_values, palette_indices)
    assert config["labels"] == "b"
    loader = data_module.create_loader(batch_size=3, device=torch.device("cpu"))
    batch = loader.preprocess({key: value[0] for key, value in loader.load_batches(0, 1).items()})
    assert batch["b"].shape == (3, 4, 20, 20)
    assert (batch["b"].amax(1) == 1).all()
    assert (batch["b"].sum(1) == 1).all()
    resumed = load_data_module(*PAIRS.split(), "data.size=20", "data.labels=b")
    assert resumed.info.to_dict() == data_module.info.to_dict()


def test_images_with_few_values_are_not_label_maps():
    y, x = np.mgrid[:48, :48]
    blur = ImageFilter.GaussianBlur(0.4)
    colors = create_noise((4, 3), count=8)
    image_sets = {
        "gradient": [(50 + (x + y) // 2).astype(np.uint8)] * 8,
        "lines": [np.where(x % 8 == 0, 0, 255).astype(np.uint8)] * 8,
        "antialiased": [Image.fromarray(80 * mask).filter(blur) for mask in create_labels(8)],
        "artwork": [colors[index][mask] for index, mask in enumerate(create_labels(8))],
    }
    write_images(Path("a"), 8, size=48)
    for name, images in image_sets.items():
        write_arrays(name, images)
        info = load_data_module(
            "model=pix2pix", "data.a=a", f"data.b={name}", "data.holdout=0"
        ).info
        assert not info.get_domain("b").is_label_map, name


def test_swap_makes_the_right_half_the_input():
    masks = create_labels()
    write_arrays("pairs", np.concatenate([create_noise((48, 48, 3)), PALETTE[masks]], axis=2))
    overrides = "model=pix2pix data.path=pairs data.holdout=0 data.swap=true data.size=16"
    data_module = load_data_module(*overrides.split())
    assert (data_module.info.input_channels, data_module.info.channels) == (4, 3)
    inputs = data_module.domains["a"].load_samples(np.arange(3))
    values = to_file_values(inputs, data_module.info.get_domain("a"))
    np.testing.assert_array_equal(values, PALETTE[masks[:, 1::3, 1::3]])


def test_holdout_directory_has_the_training_description():
    write_images(Path("a"), 3, size=16)
    write_arrays("b", create_noise((16, 16), np.uint16) // 16)
    write_images(Path("test/a"), 1, size=16, seed=1)
    target = 1000 + create_noise((16, 16), np.uint16, count=1) // 64
    write_arrays("test/b", target)
    data_module = load_data_module("model=pix2pix", "data.a=a", "data.b=b", "data.holdout=test")
    batch = data_module.evaluation_pairs.load_pairs(np.arange(1))
    values = to_file_values(batch["b"], data_module.info.get_domain("b"))
    np.testing.assert_array_equal(values[..., 0], target)


def test_only_derived_pairs_are_mirrored_by_default():
    write_images(Path("a"), 3)
    write_images(Path("b"), 3, seed=1)
    assert resolve_data(PAIRS)[1].mirror is False
    assert resolve_data(f"{PAIRS} data.mirror=true")[1].mirror is True
    assert resolve_data("model=pix2pix data.b=b data.derive=edges")[1].mirror is True


def test_unpaired_domains_share_size_and_channels_but_not_dtype():
    write_images(Path("a"), 3, size=40)
    write_arrays("b", create_noise((24, 24), np.uint16))
    data_module, config = resolve_data("model=cyclegan data.a=a data.b=b")
    assert (config["size"], config["channels"]) == (24, 3)
    targets = data_module.domains["b"].load_samples(np.arange(3))
    values = to_file_values(targets, data_module.info.get_domain("b"))
    np.testing.assert_array_equal(values[..., 0], create_noise((24, 24), np.uint16), strict=True)


@pytest.mark.parametrize("prefix", ["", "dataset/"])
@pytest.mark.parametrize("has_labels", [True, False])
def test_stylegan_archive_has_the_classes_of_its_json(prefix, has_labels):
    labels = [[f"{index // 2:05d}/{index}.png", (2, 10, 0)[index % 3]] for index in range(6)]
    with zipfile.ZipFile("photos", "w") as archive:
        for name, label in labels:
            file = io.BytesIO()
            Image.new("L", (16, 16), label).save(file, "PNG")
            archive.writestr(prefix + name, file.getvalue())
        metadata = {"labels": labels if has_labels else None}
        archive.writestr(f"{prefix}dataset.json", json.dumps(metadata))
    dataset = load_data_module(*FOLDER.split()).train_dataset
    assert dataset.classes == (["0", "2", "10"] if has_labels else [])
    if has_labels:
        classes = [int(dataset.classes[label]) for label in dataset.labels]
        assert classes == dataset.storage[:, 0, 0, 0].tolist()


@pytest.mark.usefixtures("no_reports", "no_evaluation")
def test_resume_rejects_other_classes(train_tiny, gan_train):
    write_images(Path("a"), 3, size=48)
    write_arrays("b", create_labels())
    train_tiny(PAIRS, "steps=1 out=run")
    write_arrays("b", 2 * create_labels())
    assert "other classes" in gan_train("resume=run new_data=true steps=2", status=2).err
