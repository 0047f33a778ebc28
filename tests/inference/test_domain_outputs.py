"""gan-sample, gan-edit, gan-export and the studio write in the format of the target domain."""

import base64
import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import gan_cli
from gan_cli.editing import inversion, latent_statistics
from gan_cli.inference.model import load_model
from gan_cli.inference.translation import TranslationTarget
from gan_cli.runs.directory import RunDirectory
from gan_cli.studio.backend import Upload
from gan_cli.studio.server import create_backend
from tests.helpers import read_pixels, write_images

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")

PAIR_OVERRIDES = "model=pix2pix backbone=none steps=1 out=run"
FOLDER_OVERRIDES = "model=dcgan data=folder data.path=scans steps=1 out=run"
CLASS_PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]


def create_ramp(black, white, dtype, size=32, channels=1):
    """Return a linear ramp from `black` to `white`, as [size, size, channels] of `dtype`."""
    values = np.linspace(black, white, size * size * channels).reshape(size, size, channels)
    return (values if np.dtype(dtype).kind == "f" else values.round()).astype(dtype)


def write_scans(directory, values, count=3):
    Path(directory).mkdir()
    for index in range(count):
        scan = np.roll(values, index, 0).squeeze()
        options = {"planarconfig": "contig"} if scan.ndim == 3 else {}
        tifffile.imwrite(f"{directory}/{index:03d}.tif", scan, photometric="minisblack", **options)


def read_download(response):
    return io.BytesIO(base64.b64decode(response["file_url"].partition(",")[2]))


@pytest.fixture
def identity_generator(monkeypatch):
    monkeypatch.setattr(
        TranslationTarget, "apply_generator", lambda _, image, options: image.to_network_values()
    )


@pytest.fixture
def short_inversion(monkeypatch):
    for constant_name in ("CANDIDATE_STEPS", "LATENT_STEPS", "TUNING_STEPS"):
        monkeypatch.setattr(inversion, constant_name, 2)
    monkeypatch.setattr(latent_statistics, "MIN_SAMPLE_COUNT", 64)


@pytest.mark.parametrize("overrides", [PAIR_OVERRIDES, "model=cyclegan steps=1 out=run"])
def test_translation_has_target_range_at_full_precision(
    train_tiny, gan_sample, identity_generator, overrides
):
    source = create_ramp(100, 4100, "uint16", size=16)
    write_scans("a", source)
    write_scans("b", create_ramp(-1000, 2000, "int16", size=16))
    train_tiny(overrides, "data.a=a data.b=b data.a_range=[100,4100] data.b_range=[-1000,2000]")
    Path("inputs").mkdir()
    Image.fromarray(source[..., 0] // 8 + 1000).save("inputs/faint.png")
    stack = np.stack([source[..., 0], source[::-1, :, 0]])
    tifffile.imwrite("inputs/stack.tif", stack)

    gan_sample("run=run input=inputs direction=a_to_b")
    faint = tifffile.imread("pictures/faint.tif")
    assert faint.dtype == np.int16
    assert faint == pytest.approx((source[..., 0] // 8 + 900) * 0.75 - 1000, abs=0.51)
    expected_stack = (stack - 100) * 0.75 - 1000
    assert tifffile.imread("pictures/stack.tif") == pytest.approx(expected_stack, abs=0.51)

    upload = Upload("stack.tif", Path("inputs/stack.tif").read_bytes())
    response = create_backend(load_model(Path("run"))).translate_image(upload, "a_to_b")
    assert read_download(response).read() == Path("pictures/stack.tif").read_bytes()


def test_dicom_output_is_tiff_without_patient_metadata(train_tiny, gan_sample, identity_generator):
    pydicom = pytest.importorskip("pydicom")
    values = create_ramp(0, 3000, "uint16", size=16)[..., 0]
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.CTImageStorage
    dataset.PatientName = "Surname^Given"
    dataset.RescaleSlope = 1
    dataset.RescaleIntercept = -1000
    dataset.set_pixel_data(values, "MONOCHROME2", 16)
    Path("inputs").mkdir()
    dataset.save_as("inputs/slice.dcm", enforce_file_format=True)
    write_scans("a", create_ramp(-1000, 2000, "int16", size=16))
    train_tiny("model=cyclegan data.a=a data.b=a data.range=[-1000,2000] steps=1 out=run")

    gan_sample("run=run input=inputs direction=a_to_b")
    assert np.array_equal(tifffile.imread("pictures/slice.tif"), values.astype(int) - 1000)
    assert b"Surname" not in Path("pictures/slice.tif").read_bytes()


def test_label_map_of_jpeg_is_lossless_and_export_gives_probabilities(
    train_tiny, gan_sample, gan_export
):
    write_images(Path("a"), 3, size=32, extension="jpg")
    Path("b").mkdir()
    for index in range(3):
        mask = Image.fromarray(
            np.roll(np.arange(32 * 32).reshape(32, 32) // 256, index).astype("u1")
        )
        mask.putpalette(CLASS_PALETTE)
        mask.save(f"b/{index:03d}.png")
    train_tiny(PAIR_OVERRIDES, "data.a=a data.b=b data.holdout=0")
    write_images(Path("inputs"), 1, size=16, extension="jpg")
    gan_sample("run=run input=inputs")
    prediction = Image.open("pictures/000.png")
    assert prediction.getpalette()[:12] == CLASS_PALETTE

    assert "probabilities" in gan_export("run=run out=g.pt2").out
    metadata = {"output_domain": ""}
    module = torch.export.load("g.pt2", extra_files=metadata).module()
    inputs = torch.tensor(read_pixels("inputs/000.jpg")).movedim(2, 0)[None] / 127.5 - 1
    probabilities = module(inputs)[0].detach()
    assert probabilities.sum(0).numpy() == pytest.approx(1, abs=1e-5)
    palette_indices = np.array(json.loads(metadata["output_domain"])["palette_indices"])
    assert np.array_equal(prediction, palette_indices[probabilities.argmax(0)])


@pytest.mark.parametrize("derive, scale", [("grey", 1), ("low_res", 4)])
def test_derived_tools_keep_transparency(train_tiny, gan_sample, derive, scale):
    write_images(Path("b"), 3)
    train_tiny(PAIR_OVERRIDES, f"data.b=b data.derive={derive}")
    image = Image.open("b/000.png")
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save("cutout.png")
    gan_sample("run=run input=cutout.png")
    expected = image.getchannel("A").resize((20 * scale, 20 * scale))
    assert np.array_equal(read_pixels("pictures/cutout.png")[..., 3], expected)


@pytest.mark.parametrize("swap", [False, True])
def test_side_by_side_run_translates_input_half_and_zip(
    train_tiny, gan_sample, identity_generator, swap
):
    halves = [read_pixels(path) for path in sorted(write_images(Path("singles"), 4, 16).iterdir())]
    Path("pairs").mkdir()
    for index in range(3):
        Image.fromarray(np.hstack(halves[index : index + 2]).astype("u1")).save(
            f"pairs/{index}.png"
        )
    shutil.make_archive("pairs", "zip", "pairs")
    train_tiny(PAIR_OVERRIDES, f"data.path=pairs.zip data.swap={swap} data.holdout=0")

    gan_sample("run=run", RunDirectory(Path("run")).read_view().uses["Sample"])
    assert np.array_equal(read_pixels("pictures/0.png"), halves[swap])
    shutil.copy("singles/003.png", "pairs")
    gan_sample("run=run input=pairs out=detected")
    assert np.array_equal(read_pixels("detected/0.png"), halves[swap])
    assert np.array_equal(read_pixels("detected/003.png"), halves[3])
    gan_sample("run=run input=pairs side_by_side=false out=whole")
    assert read_pixels("whole/0.png").shape == (16, 32, 3)


@pytest.mark.parametrize("dtype, channels, extension", [("uint16", 1, "png"), ("int16", 6, "tif")])
def test_generated_and_edited_files_keep_dtype_and_bands(
    train_tiny, gan_sample, gan_edit, short_inversion, dtype, channels, extension
):
    original = create_ramp(500, 4500, dtype, channels=channels)
    write_scans("scans", original)
    train_tiny(FOLDER_OVERRIDES, "data.range=[500,4500]")
    expected = 2500 + 2000 * gan_cli.load("run").sample(4).permute(0, 2, 3, 1).numpy()
    for output_name in ("samples", "samples.npz", "grid.tiff", "grid.jpg"):
        gan_sample(f"run=run n=4 device=cpu out={output_name}")
    samples = np.load("samples.npz")["samples"]
    assert samples.dtype == dtype
    assert samples == pytest.approx(expected, abs=0.51)
    read_file = tifffile.imread if extension == "tif" else Image.open
    sample_path = Path(f"samples/seed0_000003.{extension}")
    assert np.array_equal(np.atleast_3d(read_file(sample_path)), samples[3])
    assert np.array_equal(np.atleast_3d(tifffile.imread("grid.tiff"))[16:, 16:], samples[3])
    assert Image.open("grid.jpg").format == "JPEG"

    input_overrides = "run=run input=scans/000.tif"
    gan_edit(input_overrides, "direction=0 amount=0 out=unchanged.tif")
    np.testing.assert_array_equal(tifffile.imread("unchanged.tif"), original.squeeze(), strict=True)
    gan_edit(input_overrides, "toward=scans/001.tif out=blended.tif")
    blended = tifffile.imread("blended.tif")
    assert blended.dtype == dtype
    assert len(np.unique(blended)) > 512
    mask = np.zeros((32, 32), bool)
    mask[8:16, 8:16] = True
    Image.fromarray(mask).save("mask.png")
    gan_edit(input_overrides, "fill=mask.png out=filled.tif")
    is_changed = np.atleast_3d(tifffile.imread("filled.tif")) != original
    assert is_changed[mask].any()
    assert not is_changed[~mask].any()

    backend = create_backend(load_model(Path("run")))
    (download,) = backend.save_samples("3", seed=0, truncation=1)["downloads"]
    assert download["file_name"] == sample_path.name
    assert np.array_equal(np.atleast_3d(read_file(read_download(download))), samples[3])
    opened = backend.open_image(Upload("scan.tif", Path("scans/000.tif").read_bytes()))
    saved = tifffile.imread(read_download(backend.save_image(opened["version_id"])))
    assert np.array_equal(saved, original.squeeze())


def test_edit_writes_one_file_for_each_input(train_tiny, gan_edit, short_inversion):
    write_images(Path("scans"), 2)
    train_tiny(FOLDER_OVERRIDES)
    Path("inputs").mkdir()
    Image.open("scans/000.png").save("inputs/a.pcx")
    shutil.copy("scans/001.png", "inputs/a.pcx.png")
    assert "2 images" in gan_edit("run=run input=inputs direction=0 amount=0").out
    assert np.array_equal(read_pixels("edited/a.pcx.2.png"), read_pixels("scans/000.png"))
    assert np.array_equal(read_pixels("edited/a.pcx.png"), read_pixels("scans/001.png"))

    tifffile.imwrite("stack.tif", np.zeros((2, 16, 16), np.uint8))
    assert "2 pages" in gan_edit("run=run input=stack.tif direction=0 out=a.png", status=2).err
    assert not Path("a.png").exists()


def test_conditional_samples_record_their_class(train_tiny, gan_train, gan_sample):
    write_images(Path("pets/cat"), 2)
    write_images(Path("pets/dog, small"), 2, seed=1)
    train_tiny("model=cgan data=folder data.path=pets steps=1 out=run")
    gan_sample("run=run picks=3,4")
    gan_sample("run=run n=1 label=cat")
    with Path("pictures/labels.csv").open() as file:
        assert dict(csv.reader(file)) == {
            "file": "label",
            "seed0_000003.png": "dog, small",
            "seed0_000004.png": "cat",
            "cat_seed0_000000.png": "cat",
        }
    gan_sample("run=run n=3 out=a.npz")
    assert np.load("a.npz")["labels"].tolist() == ["cat", "dog, small", "cat"]
    gan_sample("run=run n=2 like=1 out=b.npy")
    assert np.load("b_labels.npy").tolist() == ["dog, small"] * 2

    np.savez("rows.npz", x=np.random.default_rng(0).normal(size=(30, 3)), labels=[5, 7, 9] * 10)
    gan_train("model=cgan data=array data.path=rows.npz batch_size=8 steps=1 device=cpu out=rows")
    gan_sample("run=rows n=4 out=rows.csv")
    assert np.genfromtxt("rows.csv", delimiter=",", names=True)["label"].tolist() == [5, 7, 9, 5]
