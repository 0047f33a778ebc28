"""Tests of image directories with more than 8 bits per channel, and of multi-page TIFF files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import png
import pytest
import tifffile
from PIL import Image

from gan_cli.data.image_folder import load_image_folder
from gan_cli.images.decode import DecodeOptions
from gan_cli.runs.directory import RunDirectory
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size
from tests.data.helpers import load_images
from tests.helpers import write_images

pytestmark = pytest.mark.usefixtures("no_reports")

FOLDER_OVERRIDES = "model=dcgan data=folder data.path=photos"
GRADIENT = np.arange(256).reshape(16, 16)
BRIGHTNESS_FACTORS = (1, 0.5, 0.2)


@dataclass(frozen=True)
class ImageSpec:
    """The value range and file format of test images, with an optional outlier value."""

    black: float
    white: float
    dtype: str
    extension: str = "tif"
    is_color: bool = False
    outlier: float | None = None
    outlier_index: object = (0, 0)


IMAGE_SPECS = {
    "signed": ImageSpec(-1024, 3071, "i2"),
    "12_bit": ImageSpec(0, 4095, "u2", "png"),
    "16_bit": ImageSpec(0, 65535, "u2", "png"),
    "big_endian": ImageSpec(0, 65535, ">u2"),
    "large_floats": ImageSpec(300, 3300, "f4"),
    "overshoot": ImageSpec(0, 1, "f4", outlier=1.001),
    "nan": ImageSpec(0, 1, "f4", outlier=np.nan),
    "infinity": ImageSpec(-1, 1, "f4", outlier=np.inf),
    "hot_pixel": ImageSpec(0, 4095, "u2", outlier=65535),
    "color_png": ImageSpec(0, 4095, "u2", "png", is_color=True),
    "color_tiff": ImageSpec(0, 1023, "u2", is_color=True),
}
UNIT_FLOATS = ImageSpec(0, 1, "f4")


def write_high_depth_images(directory, spec):
    """Write a 16 px gradient in the format `spec` to `directory` for each brightness factor."""
    Path(directory).mkdir(exist_ok=True)
    range_width = spec.white - spec.black
    for index, brightness in enumerate(BRIGHTNESS_FACTORS):
        values = spec.black + brightness * GRADIENT.clip(3, 252) * range_width / 255
        values[0, :8] = spec.black
        values[-1, 8:] = spec.black + brightness * range_width
        if spec.outlier is not None:
            values[spec.outlier_index] = spec.outlier
        values = (values if spec.dtype == "f4" else values.round()).astype(spec.dtype)
        if spec.is_color:
            values = np.dstack([values] * 3)
        path = f"{directory}/{index}.{spec.extension}"
        if spec.extension == "tif":
            tifffile.imwrite(path, values, compression="zlib" if index else None)
        else:
            mode = "RGB;16" if spec.is_color else "L;16"
            png.from_array(values.reshape(16, -1), mode).save(path)


def get_levels(dataset):
    """Return the first channel of each image of `dataset`, [count, H, W], from 0 to 255."""
    return 127.5 * (dataset.load_samples(np.arange(len(dataset)))[:, 0].numpy() + 1)


def read_stored_values(path):
    if path.suffix == ".tif":
        return tifffile.imread(path)
    _, _, rows, _ = png.Reader(bytes=path.read_bytes()).read()
    return np.array(list(rows))


@pytest.mark.parametrize("spec", IMAGE_SPECS.values(), ids=IMAGE_SPECS)
@pytest.mark.parametrize("rules", [2, 3])
def test_images_share_one_value_range(spec, rules):
    write_high_depth_images("photos", spec)
    options = DecodeOptions(Size(16, 16), channels=1, rules=rules)
    dataset = load_image_folder(Path("photos"), options, Path("cache"))
    white = 1.001 if rules == 3 and spec.outlier == 1.001 else spec.white
    assert dataset.value_range == pytest.approx((spec.black, white))
    for levels, brightness in zip(get_levels(dataset), BRIGHTNESS_FACTORS, strict=True):
        assert levels[1:-1] == pytest.approx(brightness * GRADIENT[1:-1], abs=1)


def test_value_range_ignores_outlier_file():
    write_high_depth_images("photos", UNIT_FLOATS)
    tifffile.imwrite("photos/outlier.tif", (1e6 * GRADIENT).astype("f4"))
    assert load_images().value_range == (0, 1)


def test_value_range_covers_bright_minority_and_mixed_scales_raise():
    Path("photos").mkdir()
    for index in range(10):
        values = 100 + GRADIENT.clip(5, 250) * (15 if index < 3 else 0.4)
        tifffile.imwrite(f"photos/{index}.tif", values.astype("u2"))
    assert load_images().value_range == (102, 3850)
    write_high_depth_images("photos/floats", UNIT_FLOATS)
    with pytest.raises(UserError, match=r"3 files would be blank: floats/0\.tif"):
        load_images()


@pytest.mark.parametrize(("no_data", "dtype"), [(-3.4e38, "f4"), (-9999, "f4"), (-32768, "i2")])
def test_value_range_ignores_no_data_values(no_data, dtype):
    write_high_depth_images("photos", ImageSpec(300, 3300, dtype, outlier=no_data, outlier_index=5))
    assert load_images().value_range == (300, 3300)


@pytest.mark.parametrize("layout", ["planar", "planar_zlib", "gray_alpha", "ppm"])
def test_layouts_that_pillow_truncates_keep_12_bits(layout):
    Path("photos").mkdir()
    gray = (GRADIENT.clip(5, 250) - 5).astype("u2") * 16
    if layout == "ppm":
        content = b"P6 16 16 65535\n" + gray.repeat(3).astype(">u2").tobytes()
        Path("photos/0.ppm").write_bytes(content)
    elif layout == "gray_alpha":
        gray_alpha = np.dstack([gray, np.full_like(gray, 65535)])
        png.from_array(gray_alpha.reshape(16, -1), "LA;16").save("photos/0.png")
    else:
        tifffile.imwrite(
            "photos/0.tif",
            np.stack([gray] * 3),
            photometric="rgb",
            planarconfig="separate",
            compression="zlib" if layout == "planar_zlib" else None,
        )
    pixels = get_levels(load_images(channels=1))[0]
    assert pixels == pytest.approx(gray / gray.max() * 255, abs=1)


@pytest.mark.parametrize(
    "start_args", ["resume=run new_data=true", "--config-dir run --config-name config"]
)
def test_new_data_gets_its_own_value_range(train_tiny, gan_train, no_evaluation, start_args):
    write_high_depth_images("photos", IMAGE_SPECS["12_bit"])
    write_high_depth_images("floats", IMAGE_SPECS["nan"])
    write_images(Path("eight_bit"), 2)
    train_tiny(FOLDER_OVERRIDES, "steps=1 out=run")
    assert "0 is black and 1 is white" in gan_train(start_args, "data.path=floats steps=2").out
    assert "is black" not in gan_train(start_args, "data.path=eight_bit steps=2").out


def test_value_range_is_logged_saved_and_fixed_on_resume(train_tiny, gan_train, no_evaluation):
    write_high_depth_images("photos", IMAGE_SPECS["signed"])
    assert "-1024 is black and 3071 is white" in train_tiny(FOLDER_OVERRIDES, "steps=1 out=run").out
    assert RunDirectory(Path("run")).read_config()["data"]["range"] == [-1024, 3071]
    gan_train("resume=run steps=2")
    assert "data.range" in gan_train("resume=run steps=3 data.range=[0,9]", status=2).err


def test_value_range_override_is_applied_and_validated(train_tiny):
    write_high_depth_images("photos", IMAGE_SPECS["signed"])
    train_tiny(FOLDER_OVERRIDES, "data.range=[-2000,-1024] steps=1 out=run")
    assert np.asarray(Image.open("run/samples/real.png"))[2:18, 2:18].min() == 255
    assert "two different" in train_tiny(FOLDER_OVERRIDES, "data.range=[5,5]", status=2).err
    write_images(Path("eight_bit"), 2)
    error = train_tiny("data=folder data.path=eight_bit data.range=[0,9]", status=2).err
    assert "data.range has no effect" in error


@pytest.mark.parametrize(
    "spec_name", ["signed", "12_bit", "large_floats", "color_png", "color_tiff"]
)
def test_run_without_description_preserves_input_range_and_dtype(
    train_tiny, gan_sample, no_evaluation, monkeypatch, spec_name
):
    spec = IMAGE_SPECS[spec_name]
    write_high_depth_images("a", spec)
    write_images(Path("b"), 3)
    write_high_depth_images("floats", UNIT_FLOATS)
    train_tiny("model=cyclegan data.a=a data.b=b data.rules=2 data.channels=3 steps=1 out=run")
    monkeypatch.setattr(
        "gan_cli.inference.translation.TranslationTarget.apply_generator",
        lambda _, image, options: image.to_network_values(),
    )

    # Domain b has no value range, and the floats are outside the value range of domain a.
    for directory, direction, range_width in (
        ("a", "a_to_b", spec.white - spec.black),
        ("a", "b_to_a", spec.white - spec.black),
        ("floats", "a_to_b", 1),
    ):
        output_directory = Path(f"{directory}_{direction}")
        gan_sample(f"run=run input={directory} direction={direction} out={output_directory}")
        for path in Path(directory).iterdir():
            expected = read_stored_values(path)
            actual = read_stored_values(output_directory / path.name)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            assert actual == pytest.approx(expected, abs=range_width / 255)


def test_tiff_pages_are_read_and_translated_without_thumbnails(
    train_tiny, gan_sample, no_evaluation
):
    Path("photos").mkdir()
    with tifffile.TiffWriter("photos/stack.tif") as writer:
        for level, subfile_type in ((10, 0), (99, 1), (20, 0), (30, 0)):
            writer.write(np.full((16, 16), level, np.uint8), subfiletype=subfile_type)
    assert load_images().storage[:, 0, 0, 0].tolist() == [10, 20, 30]
    train_tiny("model=cyclegan data.a=photos data.b=photos steps=1 out=run")
    gan_sample("run=run input=photos direction=a_to_b")
    assert Image.open("pictures/stack.tif").n_frames == 3
