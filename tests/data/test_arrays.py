"""Tests of data=array with images and vectors, and of sampling in their original units."""

import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import wasserstein_distance

import gan_cli
from gan_cli.config.components.data import ArrayDataOptions
from gan_cli.data.modules.arrays import build_array
from gan_cli.data.units import create_denormalizer
from gan_cli.metrics.sliced_wasserstein import SlicedWassersteinScorer
from gan_cli.sampling import latents
from gan_cli.utils.errors import UserError
from tests.helpers import read_result

pytestmark = pytest.mark.usefixtures("no_reports")

SHORT_RUN = "data=array data.path=x.npy steps=2 batch_size=8 net.width=4 device=cpu out=run"
SHAPES = [(9, 12, 12), (9, 5, 12, 16), (9, 12, 16, 2), (9, 3, 8, 8), (9, 16, 16, 40), (9, 7), (9,)]


def create_array(shape, dtype="f4", seed=0):
    return np.random.default_rng(seed).uniform(1, 100, shape).astype(dtype)


def load_array_module(path="x.npy", **options):
    return build_array(ArrayDataOptions(path=path, **options))


def load_all_samples(data_module):
    return data_module.train_dataset.load_samples(np.arange(data_module.sample_count))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f2", "f4", "f8"])
def test_normalization_round_trip_is_lossless(shape, dtype):
    array = create_array(shape, dtype)
    np.save("x.npy", np.asfortranarray(array))
    data_module = load_array_module()
    normalized = load_all_samples(data_module)
    restored = create_denormalizer(data_module.info)(normalized).numpy()

    np.testing.assert_allclose(restored, array.reshape(restored.shape), atol=5e-5)
    assert restored.shape == (shape if len(shape) > 1 else (*shape, 1))
    if len(shape) > 2:
        assert (normalized.min(), normalized.max()) == pytest.approx((-1, 1), abs=1e-6)
    else:
        assert normalized.mean(0).abs().max() < 1e-5
        assert (normalized.var(0, correction=0) - 1).abs().max() < 1e-5


def test_normalization_preserves_small_differences_at_large_offset():
    array = 1.7e9 + create_array((50, 2), "f8") / 100
    np.save("x.npy", array)
    data_module = load_array_module()
    restored = create_denormalizer(data_module.info)(load_all_samples(data_module)).numpy()
    assert np.abs(restored - array).max() < 1e-5


@pytest.mark.parametrize("shape", [(12, 12, 16, 2), (12, 5, 12, 16), (40, 6)])
def test_commands_output_original_layout_and_units(gan_train, gan_sample, gan_export, shape):
    np.save("x.npy", 1000 + create_array(shape))
    gan_train(SHORT_RUN)
    gan_train("resume=run steps=3")
    assert read_result("run")["score"] > 0
    assert Path("run/samples/step_0000003.png").exists()

    gan_sample("run=run n=5 device=cpu")
    samples = np.load("samples.npy")
    assert samples.shape == (5, *shape[1:])
    assert 900 < samples.min() <= samples.max() < 1200
    run = gan_cli.load("run")
    assert np.array_equal(samples, run.sample(5).numpy())

    gan_export("run=run out=g.pt2")
    exported_samples = torch.export.load("g.pt2").module()(latents(0, 5, run.generator.latent))
    np.testing.assert_allclose(exported_samples, samples, rtol=1e-5)


def test_training_learns_vector_statistics_in_original_units(gan_train, gan_eval, gan_sample):
    mean = [170, -3, 7]
    covariance = np.array([[400, 1.6, 0], [1.6, 0.01, 0], [0, 0, 0]])
    np.save("x.npy", np.random.default_rng(0).multivariate_normal(mean, covariance, 2000))
    gan_train("data=array data.path=x.npy steps=500 every.sample=0 device=cpu out=run")

    gan_sample("run=run n=2000 out=rows.csv device=cpu")
    samples = np.loadtxt("rows.csv", delimiter=",", skiprows=1)
    assert (abs(samples.mean(0) - mean) <= [4, 0.02, 0]).all()
    assert samples.std(0)[:2] == pytest.approx([20, 0.1], rel=0.2)
    assert np.corrcoef(samples[:, :2].T)[0, 1] == pytest.approx(0.8, abs=0.1)

    gan_eval("run=run device=cpu")
    assert json.loads(next(Path("run/eval").glob("*.json")).read_text())["score"] < 0.15


def test_onnx_export_has_vector_dimension(gan_train, gan_export, no_evaluation):
    onnxruntime = pytest.importorskip("onnxruntime")
    np.save("x.npy", create_array((8, 3)))
    gan_train(SHORT_RUN)
    gan_export("run=run")
    assert onnxruntime.InferenceSession("generator.onnx").get_outputs()[0].shape[1] == 3


def test_sliced_wasserstein_equals_w1_in_one_dimension():
    real = torch.from_numpy(create_array((500, 1), seed=0))
    fake = 2 * torch.from_numpy(create_array((500, 1), seed=1))
    expected = wasserstein_distance(real[:, 0], fake[:, 0])
    assert SlicedWassersteinScorer(real)(fake) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("save_archive", [np.savez, np.savez_compressed])
def test_npz_provides_samples_and_labels(save_archive):
    array = create_array((6, 8, 8))
    np.save("x.npy", array)
    save_archive("x.npz", images=array, labels=np.array(["b", "a", "b"] * 2))
    dataset = load_array_module("x.npz").train_dataset
    assert dataset.fingerprint == load_array_module("x.npy").train_dataset.fingerprint
    assert dataset.classes == ["a", "b"]
    assert dataset.labels.tolist() == [1, 0, 1] * 2


def test_large_array_is_not_loaded_into_memory():
    np.lib.format.open_memmap("x.npy", "w+", "f4", (12_000, 64, 64))[0] = 1  # 197 MB
    tracemalloc.start()
    try:
        load_array_module().get_real_samples(64)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 60e6


class UnpicklingProbe:
    """An object that creates a file when it is unpickled."""

    def __reduce__(self):
        return Path("unpickled").touch, ()


def create_array_with_value(value):
    array = create_array((9, 8, 8))
    array[4, 2, 2] = value
    return array


def write_array_file(content):
    with Path("x.npy").open("wb") as file:
        if isinstance(content, bytes):
            file.write(content)
        elif isinstance(content, dict):
            np.savez(file, **content)
        else:
            np.save(file, content)


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        (create_array_with_value(np.nan), {}, "Sample 4 contains NaN"),
        (create_array_with_value(np.inf), {}, "Sample 4 contains an infinite"),
        (np.array([UnpicklingProbe()] * 3), {}, "object array"),
        (np.zeros((4, 16, 16, 16)), {}, "ambiguous"),
        (np.zeros((4, 8), complex), {}, "complex"),
        (np.zeros((4, 2, 8, 8, 8)), {}, "[4, 2, 8, 8, 8]"),
        (np.zeros((4, 8)), {"layout": "last"}, "data.layout"),
        (np.zeros((4, 8)), {"size": 16}, "data.size"),
        ({"a": np.zeros((4, 8)), "b": np.zeros((4, 8))}, {}, "data.key"),
        (b"1,2\n3,4\n", {}, "not a valid .npy"),
    ],
)
def test_invalid_array_raises_with_cause(content, options, expected_message):
    write_array_file(content)
    with pytest.raises(UserError, match=re.escape(expected_message)):
        load_array_module(**options)
    assert [path.name for path in Path().iterdir()] == ["x.npy"]


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("data.layout=last", "data.layout"),
        ("net=dcgan", "requires images"),
        ("model=cgan", "needs labels"),
    ],
)
def test_train_rejects_unsuitable_vectors_and_writes_nothing(gan_train, override, expected_message):
    np.save("x.npy", np.zeros((4, 8)))
    assert expected_message in gan_train(SHORT_RUN, override, status=2).err
    assert [path.name for path in Path().iterdir()] == ["x.npy"]


def test_resume_detects_changed_labels(gan_train, no_evaluation):
    np.save("x.npy", create_array((8, 3)))
    np.save("y.npy", [0, 1] * 4)
    gan_train(SHORT_RUN, "model=cgan data.labels=y.npy")
    np.save("y.npy", [0] * 4 + [1] * 4)
    assert "labels differ" in gan_train("resume=run steps=3", status=2).err
