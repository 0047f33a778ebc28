"""Tests of a failure or a kill at each write of starting, branching and resuming a run."""

import contextlib
import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from gan_cli.launch.parser import parse_command
from gan_cli.runs.directory import RunDirectory
from gan_cli.training.builder import TrainingSetup, load_data_module
from gan_cli.training.start_point import find_start_point, open_run_directory
from gan_cli.utils.errors import GanError
from tests.helpers import (
    TINY_OVERRIDES,
    build_trainer_from_config,
    read_all_files,
    split_args,
    write_images,
)

pytestmark = pytest.mark.usefixtures("fast_outputs", "no_reports")

OVERRIDES = f"{TINY_OVERRIDES} model=dcgan device=cpu data=folder data.path=photos"
OUTPUT_PATH = Path("run")
DISK_FULL_ERROR = OSError(errno.ENOSPC, "No space left on device")
# For each scenario: the command that precedes it, if any, and the command under test.
SCENARIOS = {
    "start": ("", f"{OVERRIDES} steps=1 out=run resume=auto"),
    "branch": (f"{OVERRIDES} steps=1 out=source", "resume=source steps=2 seed=1 out=run"),
    "resume": (f"{OVERRIDES} steps=1 out=run", "resume=run steps=2 seed=1"),
}


@contextlib.contextmanager
def intercept_writes(callback):
    """Call `callback` before each rename, mkdir or unlink that changes OUTPUT_PATH."""
    is_in_callback = False

    def wrap_function(function):
        def call_function(path, *args, **kwargs):
            nonlocal is_in_callback
            is_inside = Path(path).absolute().is_relative_to(OUTPUT_PATH.absolute())
            is_change = os.path.lexists(path) != (function.__name__ == "mkdir")
            if is_inside and is_change and not is_in_callback and Path(path).name != ".lock":
                is_in_callback = True
                try:
                    callback()
                finally:
                    is_in_callback = False
            return function(path, *args, **kwargs)

        return call_function

    functions = {name: wrap_function(getattr(os, name)) for name in ("replace", "mkdir", "unlink")}
    with mock.patch.multiple(os, **functions):
        yield


def copy_directory(source, target):
    """Replace `target` with a copy of `source`, or only delete `target` if `source` is missing."""
    shutil.rmtree(target, ignore_errors=True)
    if source.exists():
        shutil.copytree(source, target)


def prepare_launch(command):
    """Return a function that performs the writes with which `command` opens its run directory."""
    job = parse_command(split_args(command))
    config, trainer = build_trainer_from_config(job.raw_config)
    setup = TrainingSetup(config, load_data_module(job.raw_config), trainer)

    def launch():
        current_job = job
        if RunDirectory(OUTPUT_PATH).exists:  # as with resume=auto
            current_job = replace(job, resume_path=OUTPUT_PATH.absolute())
        with contextlib.ExitStack() as stack:
            open_run_directory(current_job, find_start_point(current_job, stack), setup, stack)

    return launch


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_launch_recovers_from_failure_or_kill_at_each_write(gan_train, monkeypatch, scenario):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    write_images(Path("photos"), 8)
    preceding_command, command = SCENARIOS[scenario]
    if preceding_command:
        gan_train(preceding_command)
    if scenario == "resume":  # this adds the writes that recover from a corrupt checkpoint
        Path("run/checkpoints/step_0000001.pt").write_bytes(b"")
    launch = prepare_launch(command)

    # A copy of the directory before a write is what a kill at that point leaves.
    killed_paths = []

    def save_killed_state():
        killed_paths.append(Path(f"killed{len(killed_paths)}"))
        copy_directory(OUTPUT_PATH, killed_paths[-1])

    copy_directory(OUTPUT_PATH, Path("initial"))
    with intercept_writes(save_killed_state):
        launch()
    expected_files = read_all_files(OUTPUT_PATH)
    assert len(killed_paths) > 5

    for index, killed_path in enumerate(killed_paths):
        copy_directory(killed_path, OUTPUT_PATH)
        launch()
        assert read_all_files(OUTPUT_PATH) == expected_files, f"after a kill at write {index}"

        copy_directory(Path("initial"), OUTPUT_PATH)
        fail_once = mock.Mock(side_effect=[None] * index + [DISK_FULL_ERROR, None])
        with intercept_writes(fail_once), pytest.raises(GanError, match="No space left"):
            launch()
        launch()
        assert read_all_files(OUTPUT_PATH) == expected_files, f"after a failure at write {index}"


def test_sweep_resumes_jobs_that_failed_while_opening(gan_train):
    write_images(Path("photos"), 8)
    command = f"-m {OVERRIDES} steps=1 out=run resume=auto"
    with mock.patch.object(RunDirectory, "write_config", side_effect=DISK_FULL_ERROR):
        gan_train(command, status=1)
    gan_train(command)

    # A kill after the new config.yaml leaves neither a new result nor an error file.
    with mock.patch("gan_cli.training.run.log_start_summary", side_effect=KeyboardInterrupt):
        gan_train("resume=run steps=2", status=130)
    gan_train("resume=run")
    assert RunDirectory(Path("run/0")).read_result().step == 2


@pytest.mark.parametrize("has_checkpoints", [True, False])
def test_sweep_restores_truncated_config(gan_train, has_checkpoints):
    write_images(Path("photos"), 8)
    gan_train(f"-m {OVERRIDES} seed=0,1 steps=1 schedule=constant out=run")
    run = RunDirectory(Path("run/1"))
    expected_config = run.read_config() | {"steps": 2}
    truncated_content = run.config_path.read_bytes()[:300]
    run.config_path.write_bytes(truncated_content)
    if not has_checkpoints:
        for path in [*run.path.glob("checkpoints/*"), run.path / "result.json"]:
            path.unlink()
    assert "Job 1: run/1/config.yaml was truncated" in gan_train("resume=run steps=2").out
    assert run.read_config() == expected_config
    assert Path("run/1/config.damaged").read_bytes() == truncated_content
    assert [RunDirectory(Path("run", name)).read_result().step for name in "01"] == [2, 2]
