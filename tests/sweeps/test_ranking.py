"""Tests of labeling, grouping and ranking a sweep's jobs, and of its summary."""

import csv
import io
from dataclasses import replace

import pytest

from gan_cli.sweeps.plan import PlannedJob, SweepPlan
from gan_cli.sweeps.ranking import (
    find_varying_keys,
    format_job_label,
    format_ranking_table,
    rank_jobs,
)
from gan_cli.sweeps.summary import format_summary_csv, get_continue_args
from tests.sweeps.helpers import create_job_record


def test_label_lists_only_varying_keys_that_are_set():
    jobs = [
        create_job_record(0, {"steps": 5, "optim.lr": 1e-4}),
        create_job_record(1, {"steps": 5, "optim.lr": 1 / 3, "penalty.weight": 3}),
    ]
    labels = [format_job_label(job, find_varying_keys(jobs)) for job in jobs]
    assert labels == ["optim.lr=0.0001", "optim.lr=0.333333 penalty.weight=3"]


def test_table_ranks_groups_by_mean_over_seeds():
    jobs = [
        create_job_record(0, {"model": "gan", "seed": 0}, score=1.0),
        create_job_record(1, {"model": "gan", "seed": 1}, score=9.0),
        create_job_record(2, {"model": "wgan", "seed": 0}, score=2.0),
        create_job_record(3, {"model": "wgan", "seed": 1}, score=4.0),
    ]
    assert format_ranking_table(jobs).splitlines() == [
        "rank    score   spread  done  failed    steps  seconds  settings (jobs)",
        "   1        3      1.4   2/2       0       10      1.0  model=wgan (2, 3)",
        "   2        5      5.7   2/2       0       10      1.0  model=gan (0, 1)",
    ]


def test_memorizing_pruned_and_failed_jobs_rank_last():
    jobs = [
        create_job_record(0, {"net.width": 1}, status="failed", score=None),
        create_job_record(1, {"net.width": 2}, status="pruned", score=0.1),
        create_job_record(2, {"net.width": 3}, score=0.2, measures={"copies": 1.0}),
        create_job_record(3, {"net.width": 4}, score=5.0, measures={"copies": 0.0}),
    ]
    assert [group.runs[0].index for group in rank_jobs(jobs)["patches"]] == [3, 2, 1, 0]
    rows = format_ranking_table(jobs).splitlines()
    assert rows[2].endswith("memorizes its data")
    assert rows[3].endswith("pruned")


def test_negated_objective_ranks_highest_value_first():
    jobs = [
        create_job_record(index, {"net.width": index}, "-modes", measures={"modes": mode_count})
        for index, mode_count in enumerate([3, 8, 5])
    ]
    assert [group.objective_mean for group in rank_jobs(jobs)["patches"]] == [8, 5, 3]


def test_each_scorer_has_its_own_table():
    jobs = [
        create_job_record(index, {"data.path": name}, judge=name) for index, name in enumerate("ab")
    ]
    jobs.append(replace(create_job_record(2, {"data.path": "c"}), result={}))
    assert list(rank_jobs(jobs)) == ["a", "b", None]
    table = format_ranking_table(jobs)
    assert "data.path=b (judge b):" in table
    assert "Not started:" in table


def test_summary_escapes_spreadsheet_formulas():
    job = create_job_record(0, {"data.path": '=1+1,"花"', "offset": -1}, error="@a\nb")
    text = format_summary_csv([job])
    assert text.startswith("\ufeff")
    (row,) = csv.DictReader(io.StringIO(text, newline=""))
    assert (row["data.path"], row["offset"], row["error"]) == ('\'=1+1,"花"', "-1", "'@a\nb")


@pytest.mark.parametrize(
    ("swept_key", "status", "expected_args"),
    [("seed", "done", ["steps=20"]), ("seed", "interrupted", []), ("steps", "done", None)],
)
def test_continue_args_finish_or_extend_the_sweep(swept_key, status, expected_args):
    jobs = [create_job_record(index, {swept_key: index + 1}, status=status) for index in range(2)]
    planned_jobs = [PlannedJob(overrides=job.overrides, raw_config={"plugins": []}) for job in jobs]
    assert get_continue_args(SweepPlan(jobs=planned_jobs), jobs) == expected_args
