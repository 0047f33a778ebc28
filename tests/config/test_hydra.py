"""Tests of Hydra's features: printing, output directories, callbacks and shell completion."""

import json
import time
from pathlib import Path

import pytest
import yaml

from gan_cli.config.hydra_keys import UNSUPPORTED_KEYS
from gan_cli.runs.directory import RunDirectory
from tests.config.helpers import write_files
from tests.helpers import compose_config, read_result

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")

ONE_STEP_OVERRIDES = "data=gaussian steps=1 every.sample=0 device=cpu"
CALLBACK_SOURCE = """
from hydra.experimental.callback import Callback

class EventRecorder(Callback):
    def __init__(self, path):
        self.path = path

    def record_event(self, event):
        with open(self.path, "a") as file:
            print(event, file=file)

    def on_run_start(self, config, **kwargs):
        self.record_event("run_start")

    def on_run_end(self, config, **kwargs):
        self.record_event("run_end")

    def on_multirun_start(self, config, **kwargs):
        self.record_event("sweep_start")

    def on_multirun_end(self, config, **kwargs):
        self.record_event("sweep_end")

    def on_job_start(self, config, **kwargs):
        self.record_event(f"seed={config.seed}")

    def on_job_end(self, config, job_return, **kwargs):
        self.record_event(job_return.return_value)
"""


def test_cfg_and_info_print_without_writing_files(gan_train):
    assert gan_train("model=wgan_gp --cfg job -p penalty.name").out == "gp\n"
    hydra_config = yaml.safe_load(gan_train("hydra.run.dir=r/${seed} --cfg hydra --resolve").out)
    assert hydra_config["hydra"]["run"]["dir"] == "r/0"
    assert {"hydra", "loss"} <= yaml.safe_load(gan_train("--cfg all").out).keys()
    assert "model/wgan" in gan_train("model=wgan --info defaults").out
    assert not list(Path().iterdir())


def test_config_path_flag_selects_directory(gan_train):
    write_files({"conf/custom.yaml": "seed: 4\n"})
    assert gan_train("--config-path conf --config-name custom --cfg job -p seed").out == "4\n"


@pytest.mark.parametrize("key", ["out", "hydra.run.dir"])
def test_run_directory_is_interpolated(gan_train, monkeypatch, key):
    monkeypatch.setenv("LAB", "lab")
    gan_train(ONE_STEP_OVERRIDES, "seed=3", key + "=${oc.env:LAB}/${now:%Y}/${model.name}_${seed}")
    assert read_result(f"lab/{time.strftime('%Y')}/r1gan_3")["status"] == "done"


def test_saved_config_is_never_interpolated(gan_train, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    run = RunDirectory(Path("run"))
    run.path.mkdir()
    run.create_subdirectories()
    run.write_config(compose_config(ONE_STEP_OVERRIDES) | {"experiment": "${oc.env:SECRET}"})
    config = yaml.safe_load(gan_train("resume=run --cfg job").out)
    assert config["experiment"] == "${oc.env:SECRET}"


@pytest.mark.parametrize(
    ("args", "job_directories"),
    [
        ("hydra.sweep.dir=sweep hydra.sweep.subdir=seed${seed}", ["seed1", "seed2"]),
        ("out=sweep hydra.sweep.subdir=n/${hydra.job.num}", ["n/0", "n/1"]),
        ("out=sweep/${model.name}_${seed}", ["r1gan_1", "r1gan_2"]),
        (
            "out=sweep hydra.sweep.subdir=${hydra.job.override_dirname} hydra.job.config."
            "override_dirname.exclude_keys=[data,steps,every.sample,device]",
            ["seed=1", "seed=2"],
        ),
    ],
)
def test_job_directories_are_interpolated_and_resumable(gan_train, args, job_directories):
    gan_train("-m seed=1,2", ONE_STEP_OVERRIDES, args)
    seeds = [RunDirectory(Path("sweep", name)).read_config()["seed"] for name in job_directories]
    assert seeds == [1, 2]
    assert "2 of 2 jobs are done" in gan_train("resume=sweep").out


def test_sweep_expands_glob_and_range(gan_train):
    sweep_args = "loss=glob(*,exclude=[f_*,m*,l*,n*,r*]) seed=range(1,2)"
    gan_train("-m", ONE_STEP_OVERRIDES, sweep_args, "out=sweep")
    jobs = json.loads(Path("sweep/sweep.json").read_text())["jobs"]
    assert [job["overrides"]["loss"] for job in jobs] == ["hinge", "wasserstein"]


def test_callbacks_wrap_runs_and_sweeps_and_are_not_saved(gan_train):
    callbacks = {"recorder": {"_target_": "event_recorder.EventRecorder", "path": "events.txt"}}
    user_config = yaml.safe_dump({"hydra": {"callbacks": callbacks}})
    write_files({"event_recorder.py": CALLBACK_SOURCE, "custom.yaml": user_config})
    gan_train("--config-name custom", ONE_STEP_OVERRIDES, "out=run")
    gan_train("--config-name custom -m seed=1,2", ONE_STEP_OVERRIDES, "out=sweep")
    gan_train("resume=run steps=2 out=resumed")
    scores = {run: str(read_result(run)["score"]) for run in ("run", "sweep/0", "sweep/1")}
    assert Path("events.txt").read_text().split() == [
        *("run_start", "seed=0", scores["run"], "run_end"),
        *("sweep_start", "seed=1", scores["sweep/0"], "seed=2", scores["sweep/1"], "sweep_end"),
    ]


@pytest.mark.parametrize(
    ("prefix", "expected_completion"),
    [("mod", "model="), ("model=wgan_", "model=wgan_gp"), ("precision=b", "precision=bf16")],
)
def test_shell_completion_lists_keys_and_values(
    gan_train, monkeypatch, prefix, expected_completion
):
    monkeypatch.setenv("COMP_LINE", f"gan-train {prefix}")
    assert expected_completion in gan_train("-sc query=bash").out.split()


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        ("hydra.job.chdir=true", "working directory"),
        ("hydra.output_subdir=x", "config.yaml"),
        ("hydra.verbose=true", "train.log"),
        ("hydra/job_logging=disabled", "train.log"),
        ("+hydra.job.env_set.A=b", "your shell"),
        ("hydra.searchpath=[file://x]", "--config-dir"),
        ("hydra.sweep.subdir=x", "single run"),
        ("-m seed=0,1 hydra.run.dir=x", "on a sweep"),
        ("-m seed=0,1 hydra.sweep.subdir=../x", "inside"),
        ("out=a hydra.run.dir=b", "one of them"),
        ("out=${sed}", "sed"),
        ("~loss", "cannot be removed"),
        ("n_critic=5", "schedule.critic_steps"),
    ],
)
def test_unsupported_override_fails_without_writing_files(gan_train, args, expected_message):
    assert expected_message in gan_train("steps=1", args, status=2).err
    assert not list(Path().iterdir())


def test_docs_list_every_unsupported_key():
    docs = (Path(__file__).parents[2] / "docs/hydra.md").read_text("utf-8")
    assert [key for key in UNSUPPORTED_KEYS if f"`hydra.{key}`" not in docs] == []
