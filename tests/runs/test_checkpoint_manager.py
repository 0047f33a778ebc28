"""Tests of checkpoint selection, rewinding and branching, on checkpoints that need no training."""

import errno
import math
import os
import random
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import torch

from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.raw_config import InvalidConfigFileError, drop_tuned_rules
from gan_cli.runs.checkpoint import (
    Checkpoint,
    CheckpointReadError,
    CorruptCheckpointError,
    TrainingState,
    load_checkpoint,
    save_checkpoint,
)
from gan_cli.runs.checkpoint_manager import CheckpointManager, load_resumable_checkpoint
from gan_cli.runs.directory import RunDirectory, find_latest_directory
from gan_cli.utils.errors import UserError
from tests.helpers import DEFAULT_CONFIG
from tests.runs.helpers import list_logged_steps


def create_checkpoint(step):
    return Checkpoint(
        raw_config=DEFAULT_CONFIG,
        dataset_info=DatasetInfo(
            modality=Modality.IMAGES, fingerprint="0", sample_count=9, sample_shape=(1, 8, 8)
        ),
        step=step,
        ema_state={"weight": torch.zeros(1)},
        training_state=TrainingState(
            batch_count=2 * step,
            seconds=1.0,
            method_state={"weight": torch.zeros(1), "pool": torch.zeros(1)},
            backbone_fingerprint=None,
            optimizer_states={},
        ),
    )


def create_manager(path):
    run = RunDirectory(Path(path))
    run.path.mkdir(parents=True)
    run.create_subdirectories()
    run.write_config(DEFAULT_CONFIG)
    return CheckpointManager(run)


@pytest.fixture
def manager():
    """Return a manager with checkpoints of steps 2, 4 and 6, a snapshot of 1 and best.pt of 3."""
    manager = create_manager("run")
    manager.run.write_metrics([{"step": step} for step in range(1, 7)])
    for step in (2, 4, 6):
        manager.save_step(create_checkpoint(step))
    manager.save_snapshot(create_checkpoint(1))
    manager.save_best(create_checkpoint(3), {"score": 5.0}, {"pool"})
    return manager


@pytest.mark.parametrize("selector, step", [("best", 3), ("last", 6), (1, 1), (3, 3), (4, 4)])
def test_selector_loads_expected_step(manager, selector, step):
    assert manager.load_selected(selector).step == step


def test_missing_step_lists_available_steps(manager):
    with pytest.raises(UserError, match="best, last, 1, 2, 4, 6"):
        manager.load_selected(5)


def test_corrupt_files_fall_back_to_intact_checkpoint(manager):
    manager.run.get_step_path("checkpoints", 6).write_bytes(b"")
    manager.run.best_checkpoint_path.write_bytes(b"")
    assert manager.load_selected("best").step == 4
    for step in (2, 4):
        manager.run.get_step_path("checkpoints", step).write_bytes(b"")
    with pytest.raises(UserError, match="Every checkpoint"):
        manager.load_last()


def test_best_checkpoint_is_preferred_to_older_intact_step(manager):
    for step in (4, 6):
        manager.run.get_step_path("checkpoints", step).write_bytes(b"")
    assert manager.load_last().step == 3


@pytest.mark.parametrize("file_name", ["step_0000006.pt", "best.pt"])
@pytest.mark.parametrize("error_number", [errno.EIO, errno.ESTALE, errno.EACCES])
def test_read_error_is_not_corruption(manager, monkeypatch, file_name, error_number):
    read_bytes = Path.read_bytes

    def read_or_fail(path):
        if path.name == file_name:
            raise OSError(error_number, os.strerror(error_number))
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", read_or_fail)
    with pytest.raises(CheckpointReadError, match=f"{file_name} .*{os.strerror(error_number)}"):
        manager.load_last()


@pytest.mark.parametrize("error", [RuntimeError("can't allocate memory"), MemoryError()])
def test_allocation_error_is_not_corruption(manager, error):
    with mock.patch("torch.load", side_effect=error), pytest.raises(CheckpointReadError):
        manager.load_selected("best")


def test_checkpoint_that_retention_deletes_is_replaced_by_newer_one(manager):
    for step in (2, 4, 6):
        manager.run.get_step_path("checkpoints", step).unlink()
    manager.save_step(create_checkpoint(8))
    with mock.patch.object(RunDirectory, "list_steps", side_effect=[[2, 4, 6], [8], [8]]):
        assert manager.load_last().step == 8
    manager.rewind_to_step(8)
    assert not list(Path("run").rglob("*.damaged"))


def test_truncated_checkpoint_is_corrupt(manager):
    path = manager.run.best_checkpoint_path
    content = path.read_bytes()
    for length in random.Random(0).sample(range(len(content)), 50):
        path.write_bytes(content[:length])
        with pytest.raises(CorruptCheckpointError):
            load_checkpoint(path)


def test_truncated_config_is_invalid(manager):
    manager.run.write_config(drop_tuned_rules(DEFAULT_CONFIG))
    content = manager.run.config_path.read_bytes()
    for length in random.Random(0).sample(range(len(content) - 1), 30):
        manager.run.config_path.write_bytes(content[:length])
        with pytest.raises(InvalidConfigFileError, match=r"config\.yaml"):
            manager.run.read_config()


@pytest.mark.parametrize(
    "newest_path, expected_path",
    [
        ("run/retry", "run/retry"),
        ("run", "run"),
        ("run/smaller", "run"),
        ("sweep/0", "sweep"),
        ("sweep/0/retry", "sweep/0/retry"),
    ],
)
def test_latest_is_most_recently_trained_run(newest_path, expected_path):
    for path in ("run", "run/retry", "run/smaller", "sweep/0", "sweep/0/retry"):
        create_manager(f"outputs/{path}")
    Path("outputs/sweep/sweep.json").touch()
    os.utime(f"outputs/{newest_path}/config.yaml", (2**32, 2**32))
    assert find_latest_directory() == Path("outputs", expected_path).absolute()


def test_best_checkpoint_omits_transient_state(manager):
    assert list(manager.load_best().training_state.method_state) == ["weight"]


def test_memorizing_step_ranks_behind_other_steps(manager):
    manager = CheckpointManager(manager.run)
    assert manager.is_new_best({"score": 4.0})
    assert not manager.is_new_best({"score": 5.0})
    assert not manager.is_new_best({"score": math.nan})
    assert not manager.is_new_best({"score": 1.0, "copies": 1.0})
    assert not manager.is_new_best({"d_loss": 1.0})


def test_rewind_discards_later_steps_and_preserves_later_checkpoints(manager):
    Path("run/checkpoints/step_0000006.pt").write_bytes(b"newer")
    Path("run/checkpoints/step_0000006.damaged").write_bytes(b"older")
    manager.rewind_to_step(manager.load_last().step)
    assert manager.run.list_steps("checkpoints") == [2, 4]
    assert Path("run/checkpoints/step_0000006.damaged").read_bytes() == b"older"
    assert Path("run/checkpoints/step_0000006.2.damaged").read_bytes() == b"newer"
    assert list_logged_steps("run") == [1, 2, 3, 4]


def test_rewind_preserves_temporary_files_of_nested_runs(manager):
    Path("run/smaller").mkdir()
    for directory in ("run", "run/checkpoints", "run/smaller"):
        Path(directory, ".run.unfinished").touch()
    manager.rewind_to_step(6)
    assert list(Path("run").rglob("*.unfinished")) == [Path("run/smaller/.run.unfinished")]


@pytest.mark.parametrize("step, has_best", [(2, False), (4, True)])
def test_branch_copies_history_up_to_its_step(manager, step, has_best):
    branch = create_manager("branch")
    branch.create_branch(manager.load_selected(step), manager.run)
    assert branch.run.list_steps("checkpoints") == [step]
    assert branch.run.list_steps("generators") == [1]
    assert list_logged_steps("branch") == list(range(1, step + 1))
    assert branch.run.best_checkpoint_path.exists() == has_best


def test_generator_snapshot_is_not_resumable(manager):
    with pytest.raises(UserError, match="only a generator"):
        load_resumable_checkpoint(manager.run.get_step_path("generators", 1))


def test_newer_format_is_rejected(manager, gan_sample):
    best_path = manager.run.best_checkpoint_path
    save_checkpoint(replace(load_checkpoint(best_path), format_version=99), best_path)
    assert "newer" in gan_sample("run=run", status=2).err
