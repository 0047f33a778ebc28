"""Tests of the training loop's outputs and clock, and of its handling of output failures."""

import errno
import math
import os
import signal
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

from gan_cli.config.auto.images import get_score_sample_count
from gan_cli.data.standard_datasets import load_mnist_5k
from gan_cli.inference.model import load_model
from gan_cli.metrics.frechet import FrechetScorer
from gan_cli.metrics.objective import RUNGS, Objective, Pruning
from gan_cli.runs.directory import RunDirectory
from gan_cli.training import clock, loop
from gan_cli.training.pruner import TrialPruner
from gan_cli.utils.size import Size
from tests.helpers import (
    TINY_OVERRIDES,
    has_logged_step,
    read_result,
    read_run_state,
    split_args,
    wait_until,
)
from tests.runs.forked_process import ForkedProcess
from tests.runs.helpers import (
    create_run,
    list_checkpoint_steps,
    load_last_checkpoint,
    requires_posix,
)

EVALUATOR = "gan_cli.evaluation.images.ImageEvaluator"
TIGHT_RETENTION = (
    "steps=6 every.log=1 every.sample=2 every.eval=2 every.checkpoint=2 "
    "keep.samples=1 keep.checkpoints=1"
)


def test_output_intervals_do_not_affect_training():
    for interval in (0, 1):
        intervals = [f"every.{action}={interval}" for action in loop.Action]
        create_run(Path(f"run{interval}"), "model=dcgan steps=4", intervals)
    assert read_run_state("run0")["checkpoint"] == read_run_state("run1")["checkpoint"]
    assert len(read_run_state("run0")["metrics"]) == 1


def test_checkpoint_is_saved_after_time_limit(monkeypatch):
    monkeypatch.setattr(loop, "MAX_CHECKPOINT_INTERVAL_SECONDS", 0)
    create_run(Path("run"), "steps=3")
    assert list_checkpoint_steps("run") == [1, 2, 3]


def test_pruner_returns_each_reached_rung_once():
    pruner = TrialPruner(Pruning(Objective(), {RUNGS[2]: 5.0}), initial_progress=RUNGS[0])
    assert pruner.pop_reached_rung(RUNGS[0]) is None
    assert pruner.pop_reached_rung(RUNGS[2]) == RUNGS[2]
    assert pruner.pop_reached_rung(RUNGS[2]) is None
    assert pruner.pop_reached_rung(1.0) is None
    assert pruner.should_prune({"rung": RUNGS[2], "score": 6.0})
    assert not pruner.should_prune({"score": 6.0})


@requires_posix
def test_suspended_time_is_not_training_time():
    # The run is still short of its 0.6 seconds when it is suspended.
    process = ForkedProcess(
        split_args(TINY_OVERRIDES, "device=cpu minutes=0.01 every.log=1 out=run")
    )
    wait_until(lambda: has_logged_step("run", 2), process)
    process.send_signal(signal.SIGSTOP)
    run = RunDirectory(Path("run"))
    assert run.read_metrics()[-1]["seconds"] < 0.6
    time.sleep(2)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    seconds = [record["seconds"] for record in run.read_metrics()]
    assert seconds[-1] >= 0.6
    assert np.diff(seconds).max() < 1.5


def test_start_up_work_is_not_training_time(train_tiny, at_step, fast_outputs, monkeypatch):
    fake_time = SimpleNamespace(seconds=0.0)
    fake_time.perf_counter = lambda: fake_time.seconds

    def advance_time(*args):
        fake_time.seconds += 0.5

    monkeypatch.setattr(clock, "time", fake_time)
    at_step(1, advance_time)
    at_step(2, advance_time)
    with mock.patch(f"{EVALUATOR}.prepare_scorer", advance_time):
        train_tiny("steps=3 every.eval=1 out=run")
    assert read_result("run")["seconds"] == 0.5


@pytest.fixture(scope="module")
def reference_weights(tmp_path_factory):
    run_path = create_run(tmp_path_factory.mktemp("loop") / "run", TIGHT_RETENTION)
    return load_last_checkpoint(run_path).training_state.method_state


@pytest.mark.parametrize(
    "failing_function",
    [
        f"{EVALUATOR}.compute_metrics",
        f"{EVALUATOR}.render_samples",
        f"{EVALUATOR}.render_real_samples",
        "gan_cli.training.reporter.write_run_page",
        "pathlib.Path.unlink",
    ],
)
def test_failure_of_optional_output_does_not_stop_training(
    reference_weights, train_tiny, fast_outputs, expect_suppressed_errors, failing_function
):
    unlink = Path.unlink

    def raise_permission_error(target, *args, **kwargs):
        if isinstance(target, Path) and not target.name.startswith("step_"):
            return unlink(target, **kwargs)
        raise PermissionError("in use by a viewer")

    with mock.patch(failing_function, raise_permission_error):
        assert "in use by a viewer" in train_tiny(TIGHT_RETENTION, "out=run").out
    actual_weights = load_last_checkpoint("run").training_state.method_state
    torch.testing.assert_close(actual_weights, reference_weights, atol=0, rtol=0)
    assert read_result("run")["status"] == "done"


def test_run_recovers_from_full_disk_at_any_write(
    train_tiny, fast_outputs, expect_suppressed_errors, monkeypatch
):
    args = "steps=2 every.sample=1 every.checkpoint=1 keep.checkpoints=1 resume=auto"
    disk = SimpleNamespace(sync_count=0, max_sync_count=math.inf)

    def sync_with_limit(descriptor):
        disk.sync_count += 1
        if disk.sync_count > disk.max_sync_count:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync_with_limit)
    train_tiny(args, "out=reference")
    expected_state = read_run_state("reference")
    for limit in range(0, disk.sync_count, 2):
        disk.sync_count = 0
        disk.max_sync_count = limit
        assert "No space" in train_tiny(args, f"out=run{limit}", status=1).err
        disk.max_sync_count = math.inf
        train_tiny(args, f"out=run{limit}")
        assert read_run_state(f"run{limit}") == expected_state


def test_reported_score_matches_loaded_generator(train_tiny, no_reports):
    train_tiny("net.g_norm=batch steps=5 out=run")
    sampler = load_model(Path("run")).sampler
    batches = sampler.generate_batches("score", get_score_sample_count(16, "patches"))
    scorer = FrechetScorer(load_mnist_5k(Size(16, 16)), torch.device("cpu"))
    assert scorer(batches).score == read_result("run")["score"]


def test_non_finite_samples_fail_run_without_checkpoint(train_tiny):
    args = "net.g_norm=none optim.g_lr=1e25 ema.half_life=0 steps=1 out=run"
    assert "Samples are not finite at step 1" in train_tiny(args, status=1).err
    assert not list(Path("run").rglob("*.pt"))
