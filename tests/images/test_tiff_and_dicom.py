"""TIFF and DICOM files are read with the values, channels and pages that they hold."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import Dataset
from pydicom.uid import CTImageStorage

from gan_cli.images.decode import DecodeOptions
from gan_cli.images.formats import ORIENTATION_TAG, ImageTooLargeError
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size
from tests.data.helpers import load_images

BANDS = np.random.default_rng(0).integers(0, 65536, (20, 24, 6), np.uint16)
BYTES = (BANDS >> 8).astype(np.uint8)
GRAY = BANDS[..., :1]
RGB = {"photometric": "rgb"}
# The values that a file should decode to, and the array and options with which it is written.
TIFF_CASES = {
    "rgb_nir": (BYTES[..., :4], None, RGB | {"extrasamples": [0]}),
    "six_bands": (BANDS, None, {"photometric": "minisblack", "planarconfig": "contig"}),
    "default_layout": (BANDS, None, {}),
    "planar": (
        BANDS,
        BANDS.transpose(2, 0, 1),
        {"photometric": "minisblack", "planarconfig": "separate", "compression": "lzw"},
    ),
    "imagej": (BANDS, BANDS.transpose(2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX"}}),
    "ome": (BANDS, BANDS.transpose(2, 0, 1), {"ome": True, "metadata": {"axes": "CYX"}}),
    "int8": (BYTES[..., :1].astype(np.int8), None, {}),
    "uint32": (GRAY.astype(np.uint32) << 16, None, {"bigtiff": True}),
    "big_endian": (GRAY, None, {"byteorder": ">", "tile": (16, 16), "compression": "zstd"}),
    "white_is_zero": (65535 - GRAY, GRAY[..., 0], {"photometric": "miniswhite"}),
    "float64": (GRAY / 7, None, {}),
    "float_rgb": ((BANDS[..., :3] / 7).astype(np.float32), None, RGB),
    "float16": ((GRAY / 7).astype(np.float16), None, {}),
}


def read_values(file, **options):
    """Return the file values of each page of `file`."""
    decode_options = DecodeOptions(Size(16, 16), **options)
    pages = decode_options.decode_pages(file, full_resolution=True)
    return [decode_options.get_file_values(page) for page in pages]


def encode_tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file


def encode_dicom(values, photometric="MONOCHROME2", **attributes):
    dataset = Dataset()
    dataset.SOPClassUID = CTImageStorage
    dataset.set_pixel_data(values, photometric, bits_stored=12)
    dataset.update(attributes)
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file


@pytest.mark.parametrize(("expected", "written", "options"), TIFF_CASES.values(), ids=TIFF_CASES)
def test_tiff_decodes_to_its_values(expected, written, options):
    file = encode_tiff(expected.squeeze() if written is None else written, **options)
    (page,) = DecodeOptions(Size(16, 16)).decode_pages(file)
    assert not page.description.has_alpha
    np.testing.assert_array_equal(page.array.values, expected, strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_high_bit_depth_orientation_matches_pillow(orientation):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    eight_bit_file = io.BytesIO()
    Image.fromarray(BYTES[..., 0]).save(eight_bit_file, "PNG", exif=exif)
    file = encode_tiff(GRAY[..., 0], extratags=[(ORIENTATION_TAG, "H", 1, orientation)])
    np.testing.assert_array_equal(read_values(file)[0] >> 8, read_values(eight_bit_file)[0])


def test_hyperstack_has_one_image_per_time_point():
    stack = np.stack([BANDS[..., :2], BANDS[..., 2:4], BANDS[..., 4:]])
    file = encode_tiff(stack.transpose(0, 3, 1, 2), imagej=True, metadata={"axes": "TCYX"})
    np.testing.assert_array_equal(read_values(file), stack)


def test_pages_keep_their_order_and_skip_thumbnails():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for level, side, subfile_type in ((1, 32, 0), (2, 16, 0), (9, 32, 1), (3, 32, 0)):
            page = np.full((side, side), level, np.uint8)
            writer.write(page, subfiletype=subfile_type, metadata=None)
    assert [values.max() for values in read_values(file)] == [1, 2, 3]


def test_premultiplied_alpha_is_undone():
    pixels = np.tile(np.array([100, 50, 0, 128], np.uint8), (16, 16, 1))
    (values,) = read_values(encode_tiff(pixels, **RGB, extrasamples=[1]))
    assert values[0, 0].tolist() == [199, 100, 0, 128]


def test_oversized_tiff_and_dicom_are_rejected():
    for file in (encode_tiff(GRAY[..., 0]), encode_dicom(GRAY[..., 0] >> 4)):
        with pytest.raises(ImageTooLargeError, match="24x20"):
            read_values(file, max_pixels=100)


@pytest.mark.parametrize(
    ("image_format", "dtype"), [("PNG", np.uint8), ("TIFF", np.uint8), ("TIFF", np.uint16)]
)
def test_gray_icc_profile_is_applied(image_format, dtype):
    white = np.iinfo(dtype).max
    file = io.BytesIO()
    linear_profile = imagecodecs.cms_profile("gray", gamma=1.0)
    image = Image.fromarray(np.full((16, 16), white // 5, dtype))
    image.save(file, image_format, icc_profile=linear_profile)
    assert read_values(file)[0] / white == pytest.approx(0.4845, abs=0.004)  # sRGB of linear 0.2
    assert read_values(file, rules=2)[0] == pytest.approx(51)


def test_dicom_frames_are_rescaled():
    frames = (BANDS >> 4).transpose(2, 0, 1).copy()
    values = np.stack(read_values(encode_dicom(frames, RescaleSlope=2, RescaleIntercept=-1024)))
    np.testing.assert_array_equal(values[..., 0], 2 * frames.astype(np.int16) - 1024, strict=True)
    (halved,) = read_values(encode_dicom(frames[0], RescaleSlope=0.5, RescaleIntercept=0))
    np.testing.assert_array_equal(halved[..., 0], frames[0].astype(np.float32) / 2, strict=True)


def test_enhanced_dicom_is_rescaled_by_its_functional_group():
    transformation = Dataset()
    transformation.update({"RescaleSlope": 1, "RescaleIntercept": -1000})
    group = Dataset()
    group.PixelValueTransformationSequence = [transformation]
    file = encode_dicom(np.full((16, 16), 40, np.uint16), SharedFunctionalGroupsSequence=[group])
    assert (read_values(file)[0] == -960).all()


def test_monochrome1_is_inverted():
    (values,) = read_values(encode_dicom(GRAY[..., 0] >> 4, "MONOCHROME1"))
    np.testing.assert_array_equal(values, 4095 - (GRAY >> 4))


def test_dicom_directory_needs_the_extra(monkeypatch):
    Path("photos").mkdir()
    Path("photos/0.dcm").write_bytes(encode_dicom(GRAY[..., 0] >> 4).getvalue())
    with monkeypatch.context() as patch:
        patch.setattr("importlib.util.find_spec", lambda _: None)
        with pytest.raises(UserError, match='"dicom" extra'):
            load_images()
    assert load_images().description.dtype == "uint16"
