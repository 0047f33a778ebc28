"""Tests of planning a sweep's jobs, and of the stored plan."""

import json
from pathlib import Path

import pytest

from gan_cli.config.overrides import parse_overrides
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.sweeps.plan import SweepPlan
from gan_cli.sweeps.planning import plan_grid
from gan_cli.sweeps.resume import check_axes_unchanged
from gan_cli.utils.errors import UserError
from tests.helpers import COMPOSER

STORED_PLAN = {
    "jobs": [
        {
            "overrides": {"optim.lr": 0.01},
            "settings": {"seed": 3},
            "replaces": None,
            "folder": "first",
            "trial": 0,
            "bars": {"0.1": 2.5},
        }
    ],
    "launcher": ["hydra/launcher=joblib"],
    "unsaved": ["hydra.launcher.setup"],
    "search": {
        "fixed": {"steps": 2},
        "sweeps": {"optim.lr": "interval(1e-4,1e-1)"},
        "seeds": [3, 4],
        "trials": 5,
        "prune": True,
        "sweeper": ["hydra/sweeper=optuna"],
        "flags": "",
        "told": [1.5, None],
        "subdir": None,
    },
    "objective": "-modes",
    "had_callbacks": False,
    "format": 2,
}


def plan_jobs(command_line):
    return plan_grid(COMPOSER, parse_overrides(command_line.split()), None)


def test_plan_round_trip_preserves_stored_keys_and_order():
    SweepDirectory(Path()).write_plan(SweepPlan.model_validate(STORED_PLAN))
    assert json.dumps(json.loads(Path("sweep.json").read_text())) == json.dumps(STORED_PLAN)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [({"format": 99}, "newer"), ({"jobs": None}, "corrupt"), ({"search": {"told": 1}}, "corrupt")],
)
def test_read_plan_rejects_invalid_file(changes, expected_message):
    Path("sweep.json").write_text(json.dumps(STORED_PLAN | {"jobs": []} | changes))
    with pytest.raises(UserError, match=expected_message):
        SweepDirectory(Path()).read_plan()


def test_grid_drops_override_without_effect_and_merges_equal_jobs():
    assert [job.overrides for job in plan_jobs("model=gan,wgan_gp penalty.weight=3,5")] == [
        {"model": "gan"},
        {"model": "wgan_gp", "penalty.weight": 3},
        {"model": "wgan_gp", "penalty.weight": 5},
    ]


def test_grid_rejects_too_many_jobs():
    with pytest.raises(UserError, match="at most 2,000 jobs"):
        plan_jobs("seed=range(50) steps=range(1,51)")


def test_resume_accepts_only_the_original_axes():
    plan = SweepPlan(jobs=plan_jobs("seed=0,1 steps=2"))
    check_axes_unchanged(parse_overrides(["seed=1,0", "steps=3"]), plan)
    for arg in ("seed=0", "seed=0,1,2", "steps=2,3"):
        with pytest.raises(UserError, match="cannot change"):
            check_axes_unchanged(parse_overrides([arg]), plan)
