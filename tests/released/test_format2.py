"""Tests that runs, sweeps and exports in format 2 still open, sample and resume."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gan_cli
from gan_cli.runs.directory import RunDirectory
from tests.helpers import read_pixels, read_result
from tests.released import write_format2

# Pretrained weights are available, and these runs must not start to use them.
pytestmark = [pytest.mark.usefixtures("hub_cache", "no_reports"), pytest.mark.unpatched]

PATH_KEYS = ("data.path", "data.a", "data.b", "data.root", "backbone.weights")


@pytest.fixture(autouse=True)
def _unpack_runs():
    shutil.unpack_archive(Path(__file__).with_name("format2.zip"))


def assert_same_samples(expected_directory, actual_directory):
    expected_paths = list(Path(expected_directory).iterdir())
    assert expected_paths
    for path in expected_paths:
        actual_path = Path(actual_directory, path.name)
        if path.suffix == ".npy":
            np.testing.assert_allclose(np.load(actual_path), np.load(path), rtol=1e-3, atol=1e-2)
        else:
            assert np.abs(read_pixels(actual_path) - read_pixels(path)).max() <= 1


@pytest.mark.parametrize("name", write_format2.RUNS)
def test_run_samples_and_resumes_unchanged(gan_train, gan_sample, name):
    gan_sample(f"run={name} device=cpu", write_format2.get_sample_overrides(name, "actual"))
    assert_same_samples(f"{name}/expected", "actual")

    path_overrides = [arg for arg in write_format2.RUNS[name].split() if arg.startswith(PATH_KEYS)]
    if name == "projected":
        write_format2.write_backbone_weights()
    run = RunDirectory(Path(name))
    previous_metrics = run.read_metrics()
    scorer_id = read_result(name)["judge"]
    assert "Resuming at step 2" in gan_train(f"resume={name} steps=3", path_overrides).out
    assert run.read_metrics()[:-1] == previous_metrics
    assert read_result(name)["step"] == 3
    assert read_result(name)["judge"] == scorer_id


def test_export_samples_unchanged(gan_sample):
    gan_sample("run=cgan.safetensors n=1 out=actual device=cpu")
    assert_same_samples("cgan/expected", "actual")


def test_python_run_samples_and_resumes_unchanged():
    generator, discriminator = write_format2.create_user_networks()
    samples = gan_cli.load("python", generator=generator).sample(3)
    np.testing.assert_allclose(samples, np.load("python/samples.npy"), rtol=1e-4)
    data = np.load("vectors.npz")["x"]
    run = gan_cli.train(
        "resume=python", "steps=3", data=data, generator=generator, discriminator=discriminator
    )
    assert [record["step"] for record in run.metrics] == [2, 3]


@pytest.mark.parametrize(("name", "job_count"), [("sweep", 2), ("search", 3)])
def test_interrupted_sweep_finishes(gan_train, name, job_count):
    first_result = read_result(f"{name}/0")
    gan_train(f"resume={name} data.path=pets")
    results = [read_result(f"{name}/{index}") for index in range(job_count)]
    assert results[0]["score"] == first_result["score"]
    assert {result["status"] for result in results} == {"done"}
    assert {result["judge"] for result in results} == {first_result["judge"]}
    last_config = RunDirectory(Path(name, str(job_count - 1))).read_config()
    assert last_config["data"]["rules"] == 2
