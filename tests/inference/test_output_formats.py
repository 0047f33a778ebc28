"""The encoder, and the choice of one distinct output file for each input."""

import io
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.encode import can_store, encode_pages, get_lossless_extension
from gan_cli.images.marker import has_marker
from gan_cli.images.raster import Raster
from gan_cli.inference.image_files import InputFiles
from gan_cli.inference.output_paths import OutputPaths, names_file
from gan_cli.inference.side_by_side import detect_side_by_side
from gan_cli.utils.size import Size
from tests.helpers import draw_disc

OPTIONS = DecodeOptions(Size(16, 16))
PALETTE_MASK = DomainDescription(
    channels=3, class_values=((0, 0, 0), (0, 128, 0), (128, 0, 0)), palette_indices=(0, 255, 7)
)
INDEX_MASK = DomainDescription(channels=1, class_values=((0,), (1,), (9,)))


def encode_file(pages, extension):
    file = io.BytesIO()
    encode_pages(pages, file, extension)
    file.seek(0)
    return file


@pytest.mark.parametrize(
    "dtype", ["uint8", "int8", "uint16", "int16", "uint32", "float32", "float64"]
)
def test_every_format_that_can_store_an_image_returns_its_values(dtype):
    rng = np.random.default_rng(0)
    layouts = [(1, False), (2, True), (2, False), (3, False), (4, True), (4, False), (7, True)]
    for channels, has_alpha in layouts:
        description = DomainDescription(channels=channels, dtype=dtype, has_alpha=has_alpha)
        if np.dtype(dtype).kind == "f":
            values = rng.random((5, 3, channels)).astype(dtype)
        else:
            limits = np.iinfo(dtype)
            values = rng.integers(limits.min, limits.max, (5, 3, channels), dtype)
        assert can_store(get_lossless_extension(description), description)
        for extension in (".png", ".tif", ".ppm", ".pfm", ".jp2", ".bmp", ".tga"):
            if not can_store(extension, description):
                continue
            page_count = 2 if extension == ".tif" else 1
            file = encode_file([Raster(values, description)] * page_count, extension)
            pages = list(OPTIONS.decode_pages(file, full_resolution=True))
            assert len(pages) == page_count
            assert has_marker(file)
            for page in pages:
                assert page.description.has_alpha == has_alpha, (extension, channels)
                np.testing.assert_array_equal(OPTIONS.get_file_values(page), values, strict=True)


@pytest.mark.parametrize("extension", [".png", ".tif"])
def test_label_maps_store_their_indices_and_palette(extension):
    classes = np.array([[[0], [1], [2]]], np.uint8)
    image = Image.open(encode_file([Raster(classes, PALETTE_MASK)], extension))
    assert np.array(image).tolist() == [[0, 255, 7]]
    assert np.array(image.convert("RGB")).tolist() == [[[0, 0, 0], [0, 128, 0], [128, 0, 0]]]
    image = Image.open(encode_file([Raster(classes, INDEX_MASK)], extension))
    assert (image.mode, np.array(image).tolist()) == ("L", [[0, 1, 9]])


def test_pasting_levels_keeps_unchanged_values_exactly():
    values = np.array([[[np.nan], [-3.4e38], [1 / 3], [7.0], [0.5]]])
    raster = Raster(
        values.copy(), DomainDescription(channels=1, dtype="float64", value_range=(0, 1))
    )
    raster.paste_levels(raster.get_levels() + torch.tensor([0, 0, 0, 0, 0.255]), raster.box)
    np.testing.assert_array_equal(raster.values[:, :4], values[:, :4])
    assert raster.values[0, 4, 0] == pytest.approx(0.501)


@pytest.mark.parametrize(
    "description, expected_names",
    [
        (
            DomainDescription(channels=3),
            {"a.jpg": "a.jpg", "b.pcx": "b.pcx.png", "c.dcm": "c.tif", "d.png": "d.png"},
        ),
        (INDEX_MASK, {"a.jpg": "a.png", "b.webp": "b.png", "c.tif": "c.tif"}),
        (INDEX_MASK, {"a.jpg": "a.jpg.png", "a.png": "a.png"}),
        (DomainDescription(channels=3), {"a.pcx": "a.pcx.2.png", "a.pcx.png": "a.pcx.png"}),
        (DomainDescription(channels=1, dtype="int16"), {"a.png": "a.tif", "b.tiff": "b.tiff"}),
        (DomainDescription(channels=4), {"a.png": "a.tif"}),
        (DomainDescription(channels=4, has_alpha=True), {"a.jpg": "a.png", "b.webp": "b.webp"}),
    ],
)
def test_output_keeps_input_name_if_format_can_store_it(description, expected_names):
    paths = OutputPaths({name: Path(name) for name in expected_names}, description).paths
    assert {name: path.name for name, path in paths.items()} == expected_names


def test_inputs_never_share_an_output_or_replace_a_directory():
    rng = random.Random(0)
    suffixes = [".png", ".jpg", ".pcx", ".tif", ".dcm", ".2"]
    stack = [Raster.create_blank(INDEX_MASK, (1, 1))] * 2
    for description in [DomainDescription(channels=3), INDEX_MASK] * 10:
        names = {"a" + "".join(rng.choices(suffixes, k=rng.randint(1, 3))) for _ in range(40)}
        names = sorted(names - {"a.png"} | {"a.png/nested.png"})
        output_paths = OutputPaths({name: Path(name) for name in names}, description)
        paths = [output_paths.resolve_path(name, stack[: rng.randint(1, 2)]) for name in names]
        assert len({*paths, Path("a.png")}) == len(names) + 1


def test_archive_names_stay_inside_output_directory():
    with zipfile.ZipFile("images.zip", "w") as archive:
        for name in ("/absolute/a.png", "../b.png", "c.png"):
            archive.writestr(zipfile.ZipInfo(name), b"")
    paths = InputFiles.find(Path("images.zip"), OPTIONS).map_to_directory(Path("out"))
    assert list(paths.values()) == [Path("out/absolute/a.png"), Path("out/c.png")]


def test_only_known_extensions_name_files():
    assert all(names_file(Path(name)) for name in ("a.NPZ", "a.pdf", "a.tiff", "a.h5", "a.mov"))
    assert not any(names_file(Path(name)) for name in ("a", "lr_0.3", "run.v2", "seed.1"))


def test_side_by_side_is_detected_by_shape_or_seam():
    def detect(image):
        return detect_side_by_side(
            next(OPTIONS.decode_pages(encode_file([Raster.from_image(image)], ".jpg"))),
            Size(16, 16),
        )

    photo = draw_disc(0, 48)
    assert detect(photo.resize((96, 48)))
    assert not any(detect(photo.resize((width, 48))) for width in (48, 64, 72, 85, 144))
    for width in (72, 129):
        pair = Image.new("RGB", (width, 48), "white")
        pair.paste(photo.resize((width // 2, 48)), (width - width // 2, 0))
        assert detect(pair)


def test_multiband_tiff_has_one_page_with_bands_last():
    values = np.arange(24, dtype=np.uint16).reshape(2, 2, 6)
    file = encode_file([Raster(values, DomainDescription(channels=6, dtype="uint16"))], ".tif")
    np.testing.assert_array_equal(tifffile.imread(file), values, strict=True)
