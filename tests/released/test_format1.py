"""Tests that runs and sweeps in format 1 still open, sample and resume."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from gan_cli.config.dataset_info import Modality
from gan_cli.evaluation.factory import EVALUATORS
from gan_cli.runs.directory import RunDirectory
from tests.helpers import read_pixels, read_result
from tests.released.write_format1 import RUNS

# Pretrained weights are available, and these runs must not start to use them.
pytestmark = [pytest.mark.usefixtures("hub_cache", "no_reports"), pytest.mark.unpatched]


@pytest.fixture(autouse=True)
def _unpack_runs():
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"))


def get_path_overrides(name):
    return [arg for arg in RUNS[name].split() if arg.startswith(("data.path", "data.a", "data.b"))]


@pytest.mark.parametrize("name", RUNS)
def test_run_samples_and_resumes_unchanged(gan_train, gan_sample, name):
    selection = "input=pets/cats direction=a_to_b" if name in ("cyclegan", "xgan") else "n=1"
    gan_sample(f"run={name} {selection} out=actual device=cpu")
    for path in Path(name, "drawn").iterdir():
        assert np.abs(read_pixels(path) - read_pixels(f"actual/{path.name}")).max() <= 1
    scorer_id = read_result(name)["judge"]
    output = gan_train(f"resume={name} steps=3", get_path_overrides(name)).out
    assert "Resuming at step 2" in output
    assert "backbone=none" in output
    assert read_result(name)["step"] == 3
    assert read_result(name)["judge"] == scorer_id


def test_original_command_continues_its_run(gan_train):
    args = "data=folder data.path=pets penalty.weight=6 steps=3 out=folder resume=auto"
    output = gan_train(args).out
    assert "r1gan:" in output
    assert "Resuming at step 2" in output


def test_resume_redacts_best_checkpoint(gan_train, monkeypatch):
    evaluator_class = EVALUATORS[Modality.UNPAIRED_IMAGES]
    monkeypatch.setattr(evaluator_class, "compute_metrics", lambda *_: {"score": 1e9})
    gan_train("resume=cyclegan steps=3", get_path_overrides("cyclegan"))
    checkpoint = torch.load("cyclegan/checkpoints/best.pt")
    assert checkpoint["step"] == 2
    assert checkpoint["config"]["data"]["a"] == "cats"
    assert "pools.a.pictures" not in checkpoint["method"]


def test_run_serves_as_warm_start(gan_train):
    output = gan_train("data=folder data.path=pets data.size=16 init=folder steps=1 device=cpu").out
    assert "net=dcgan backbone=none" in output


def test_pending_sweep_jobs_match_first_job(gan_train):
    gan_train("resume=sweep data.path=pets steps=2")
    first_config = RunDirectory(Path("sweep/0")).read_config()
    second_config = RunDirectory(Path("sweep/1")).read_config()
    assert read_result("sweep/1")["judge"] == read_result("sweep/0")["judge"]
    del second_config["every"]["max_eval"]  # format 1 does not have this key
    assert second_config | {"seed": 0} == first_config
    assert second_config["optim"]["lr"] == 1e-3  # the learning rate of a long run


def test_new_search_trials_match_first_trial(gan_train):
    gan_train("resume=search data.path=pets")
    config = RunDirectory(Path("search/1")).read_config()
    assert config["model"]["name"] == "r1gan"
    assert config["backbone"]["name"] == "none"
    assert read_result("search/1")["judge"] == read_result("search/0")["judge"]
