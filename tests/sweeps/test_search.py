"""Tests of Optuna searches: replay, averaging over seeds, and pruning."""

import re
import statistics
from pathlib import Path

import pytest

from gan_cli.evaluation.factory import EVALUATORS
from gan_cli.metrics.objective import Objective
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.sweeps.search import compute_pruning_thresholds, compute_trial_cost
from tests.helpers import read_result
from tests.sweeps.helpers import create_job_record, read_jobs, read_summary_column

pytestmark = pytest.mark.usefixtures("weight_based_score", "no_reports")

SEARCH_ARGS = "-m hydra/sweeper=optuna hydra.sweeper.n_jobs=1 data=gaussian device=cpu"


def test_search_minimizes_score_and_resumes_with_same_trials(gan_train, at_step):
    args = [
        SEARCH_ARGS,
        "hydra.sweeper.n_trials=4 hydra.sweeper.sampler.n_startup_trials=2 steps=2",
        "optim.lr=tag(log,interval(1e-4,1e-1)) loss=hinge,relativistic",
    ]
    gan_train(*args, "out=uninterrupted")
    scores = [float(score) for score in read_summary_column("score", "uninterrupted")]
    optuna_results = Path("uninterrupted/optimization_results.yaml").read_text()
    assert f"best_value: {min(scores)}" in optuna_results
    assert len(set(read_summary_column("optim.lr", "uninterrupted"))) == 4

    at_step(2, lambda trainer: None)  # skips job 0
    at_step(1)
    gan_train(*args, "out=sweep", status=130)
    gan_train("resume=sweep")
    assert [read_result(f"sweep/{index}")["score"] for index in range(4)] == scores


def test_trial_cost_is_mean_over_seeds(gan_train):
    args = "optim.d_lr=interval(1e-4,1e-2) seed=3,4 steps=1 hydra.sweeper.n_trials=2 out=sweep"
    output = gan_train(SEARCH_ARGS, args).out
    jobs = read_jobs()
    assert [job.overrides["seed"] for job in jobs] == [3, 4, 3, 4]
    scores = [job.score for job in jobs]
    trial_costs = SweepDirectory(Path("sweep")).read_plan().search.trial_costs
    assert trial_costs == [statistics.fmean(scores[:2]), statistics.fmean(scores[2:])]
    assert re.findall(r"trial (\d of \d)", output) == ["1 of 2", "1 of 2", "2 of 2", "2 of 2"]


@pytest.mark.parametrize("prune", [True, False])
def test_pruned_trial_stops_early_and_is_not_resumed(gan_train, monkeypatch, prune):
    def compute_metrics(evaluator, method, sampler):
        """Return a score that improves with the learning rate of the running job."""
        running_job = SweepDirectory(Path("sweep")).read_plan().jobs[-1]
        return {"score": 1 - running_job.overrides["optim.g_lr"]}

    for evaluator_class in EVALUATORS.values():
        monkeypatch.setattr(evaluator_class, "compute_metrics", compute_metrics)
    gan_train(
        SEARCH_ARGS,
        "hydra/sweeper/sampler=random optim.g_lr=tag(log,interval(1e-6,3e-3))",
        f"steps=10 hydra.sweeper.n_trials=5 prune={prune} out=sweep",
    )
    jobs = read_jobs()
    pruned_jobs = [job for job in jobs if job.status == "pruned"]
    assert bool(pruned_jobs) == prune
    assert all(job.result["step"] <= 6 for job in pruned_jobs)
    assert max(jobs, key=lambda job: job.overrides["optim.g_lr"]).status == "done"
    assert "5 of 5 jobs are done" in gan_train("resume=sweep").out


def test_pruning_threshold_is_median_of_at_least_two_jobs():
    records = [{"rung": 0.1, "modes": mode_count} for mode_count in (1, 2, 8)]
    records += [{"rung": 0.2, "modes": 4}, {"rung": 0.2}, {"modes": 5}]
    assert compute_pruning_thresholds(records, Objective("-modes")) == {0.1: -2}


@pytest.mark.parametrize(
    "result", [{"status": "failed"}, {"status": "pruned"}, {"measures": {"copies": 1.0}}]
)
def test_trial_with_unusable_job_has_no_cost(result):
    jobs = [create_job_record(0, {"seed": 0}), create_job_record(1, {"seed": 1}, **result)]
    assert compute_trial_cost(jobs) is None


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        ("-m seed=0,1 objective=scor", "Did you mean score"),
        ("-m seed=0,1 prune=true", "optuna"),
        ("objective=d_loss", "single run"),
        ("-m hydra/sweeper=optuna seed=0,1", "nothing to search"),
    ],
)
def test_invalid_search_options_are_rejected(gan_train, args, expected_message):
    assert expected_message in gan_train(args, status=2).err
