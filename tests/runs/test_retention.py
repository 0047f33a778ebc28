"""Tests of the retention limits on a run's files, and of selecting the files to retain."""

import random
from pathlib import Path

import pytest

from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.retention import select_evenly_spaced
from tests.runs.helpers import create_run, list_logged_steps


@pytest.mark.parametrize("seed", range(20))
def test_incremental_selection_equals_single_selection(seed):
    rng = random.Random(seed)
    steps = sorted(rng.sample(range(1, 5000), 200))
    max_count = rng.randint(1, 30)
    retained_steps = set()
    for step in steps:
        retained_steps = select_evenly_spaced(sorted({*retained_steps, step}), max_count)
        assert len(retained_steps) <= max_count
        assert step in retained_steps
    assert retained_steps == select_evenly_spaced(steps, max_count)


def test_long_run_stays_within_retention_limits():
    intervals = "every.log=1 every.sample=2 every.checkpoint=5"
    limits = "keep.samples=8 keep.generators=4 keep.metrics=20"
    run = RunDirectory(create_run(Path("run"), "steps=60", intervals, limits))
    assert run.list_steps("checkpoints")[-1] == 60
    assert len(run.list_steps("checkpoints")) == 3
    assert run.list_steps("samples") == [0, 2, 18, 34, 50, 60]
    assert run.list_steps("generators") == [2, 34, 60]
    assert len(list_logged_steps("run")) <= 20
    assert list_logged_steps("run")[-1] == 60
