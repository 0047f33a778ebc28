"""Tests of the values that depend on the duration of a run."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from gan_cli.runs.directory import RunDirectory
from tests.config.helpers import DIGIT_INFO, PHOTO_INFO, resolve_on_cpu
from tests.helpers import DEFAULT_CONFIG, compose_config


@pytest.mark.parametrize(
    ("args", "info"),
    [
        ("", DIGIT_INFO),
        ("data=folder data.path=photos", PHOTO_INFO),
        ("data=folder data.path=photos model=r1gan", PHOTO_INFO),
    ],
)
def test_width_and_learning_rate_change_gradually_with_duration(args, info):
    raw_config = compose_config(args)
    durations = np.geomspace(0.5, 480, 60).tolist()
    configs = [resolve_on_cpu(raw_config | {"minutes": minutes}, info) for minutes in durations]
    for shorter, longer in pairwise(configs):
        assert 0 <= longer.net.width - shorter.net.width <= 8
        assert 0.8 < longer.optim.lr / shorter.optim.lr <= 1
    assert configs[-1].net.width >= 2 * configs[0].net.width
    assert configs[-1].optim.lr < configs[0].optim.lr / 2


def test_equal_durations_resolve_equally():
    raw_config = compose_config("batch_size=50")
    epoch_config = resolve_on_cpu(raw_config | {"epochs": 120})
    step_config = resolve_on_cpu(raw_config | {"steps": 12_000})
    assert (epoch_config.net, epoch_config.optim) == (step_config.net, step_config.optim)


@pytest.mark.usefixtures("no_reports", "no_evaluation")
def test_extended_run_updates_learning_rate_unless_it_was_set(train_tiny, gan_train, at_step):
    def extend_run(run_name, args=""):
        """Return the learning rate after the extension, and whether the log reports an update."""
        at_step(2)
        output = gan_train(f"resume={run_name} steps=50000", args, status=130).out
        learning_rate = RunDirectory(Path(run_name)).read_config()["optim"]["lr"]
        return learning_rate, "follows the run's duration" in output

    short_run_lr = resolve_on_cpu(DEFAULT_CONFIG | {"steps": 1}).optim.lr
    long_run_lr = resolve_on_cpu(DEFAULT_CONFIG | {"steps": 50_000}).optim.lr
    train_tiny("steps=1 out=auto_lr")
    train_tiny("steps=1 out=explicit_lr optim.lr=3e-3")
    shutil.copytree("auto_lr", "overridden_lr")
    shutil.copytree("auto_lr", "edited_lr")
    config_path = Path("edited_lr/config.yaml")
    config_path.write_text(config_path.read_text().replace(f" lr: {short_run_lr}", " lr: 0.02"))

    assert long_run_lr < short_run_lr
    assert extend_run("auto_lr") == (long_run_lr, True)
    assert extend_run("explicit_lr") == (3e-3, False)
    assert extend_run("overridden_lr", f"optim.lr={short_run_lr}") == (short_run_lr, False)
    assert extend_run("edited_lr") == (0.02, False)
