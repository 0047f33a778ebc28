"""Tests of grouping runs by seed, and of ranking the groups."""

from dataclasses import dataclass

import pytest

from gan_cli.metrics.objective import Objective
from gan_cli.metrics.ranking import rank_seed_groups, select_best_run


@dataclass
class FakeRun:
    settings: dict
    final_metrics: dict
    status: str = "done"
    scorer_id: str | None = "scorer"


def rank_runs(runs, objective_spec="score", **options):
    return rank_seed_groups(
        runs,
        Objective(objective_spec),
        get_settings=lambda run: run.settings,
        get_scorer_id=lambda run: run.scorer_id,
        get_label=lambda run: run.settings["loss"],
        **options,
    )


def get_labels(rankings):
    return [group.label for group in rankings["scorer"]]


def test_group_statistics_cover_only_finished_runs():
    runs = [
        FakeRun({"loss": "hinge", "seed": 0}, {"score": 1}),
        FakeRun({"loss": "hinge", "seed": 1}, {"score": 3}),
        FakeRun({"loss": "hinge", "seed": 2}, {"score": 90}, status="interrupted"),
        FakeRun({"loss": "hinge", "seed": 3}, {"score": None}),
    ]
    (group,) = rank_runs(runs)["scorer"]
    assert group.objective_mean == 2
    assert group.objective_std == pytest.approx(2**0.5)
    assert group.count_status("done") == 3


def test_memorizing_unscored_and_failed_groups_rank_last():
    runs = [
        FakeRun({"loss": "failed"}, {"score": None}, status="failed"),
        FakeRun({"loss": "pending"}, {}, status="pending"),
        FakeRun({"loss": "memorizing"}, {"score": 1, "copies": 0.5}),
        FakeRun({"loss": "worse"}, {"score": 9}),
        FakeRun({"loss": "better"}, {"score": 5}),
    ]
    assert get_labels(rank_runs(runs)) == ["better", "worse", "memorizing", "pending", "failed"]
    assert get_labels(rank_runs(runs, "-score"))[:2] == ["worse", "better"]
    assert get_labels(rank_runs(runs, demote_memorizing=False))[0] == "memorizing"
    assert select_best_run(runs, Objective()) is runs[-1]
    assert select_best_run(runs[:2], Objective()) is None


def test_runs_are_ranked_separately_for_each_scorer():
    runs = [
        FakeRun({"loss": "hinge", "seed": 0}, {}, status="pending", scorer_id=None),
        FakeRun({"loss": "hinge", "seed": 1}, {"score": 1}, scorer_id="patches"),
        FakeRun({"loss": "hinge", "seed": 2}, {"score": 2}, scorer_id="dinov2"),
        FakeRun({"loss": "minimax"}, {}, status="pending", scorer_id=None),
    ]
    members = {scorer_id: groups[0].runs for scorer_id, groups in rank_runs(runs).items()}
    assert members == {"patches": runs[:2], "dinov2": [runs[2]], None: [runs[3]]}
