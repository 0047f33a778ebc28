"""Tests of the steps at which a run is evaluated."""

import itertools
import math
from pathlib import Path

import pytest

from gan_cli.config.schema import IntervalConfig
from gan_cli.runs.directory import RunDirectory
from gan_cli.training.evaluation_schedule import EvaluationSchedule
from gan_cli.training.schedules import TrainingDuration
from tests.helpers import read_run_state, write_images

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")


def simulate_run(duration, interval="auto", step_seconds=0.01, start_seconds=0, score_seconds=0):
    """Return the evaluated steps of a run with every.max_eval=500 and constant timings."""
    intervals = IntervalConfig(log=0, sample=0, checkpoint=0, eval=interval, max_eval=500)
    schedule = EvaluationSchedule(intervals, duration)
    steps = []
    seconds = start_seconds
    step = 0
    while True:
        step += 1
        previous_seconds = seconds
        seconds = start_seconds + step * step_seconds + len(steps) * score_seconds
        if duration.compute_progress(step, seconds) == 1:
            return [*steps, step]
        if schedule.is_due(step, previous_seconds, seconds):
            steps.append(step)


def read_scored_steps(run_path):
    records = RunDirectory(Path(run_path)).read_metrics()
    return [record["step"] for record in records if "score" in record]


@pytest.mark.parametrize(
    "max_steps, expected_count",
    [(5, 1), (20, 2), (40, 4), (333, 4), (1000, 8), (2001, 10), (5000, 10), (20_000, 40)],
)
def test_evaluation_count_follows_step_limit(max_steps, expected_count):
    steps = simulate_run(TrainingDuration(max_steps))
    assert len(steps) == expected_count
    assert simulate_run(TrainingDuration(max_steps, max_seconds=1e4)) == steps


@pytest.mark.parametrize("step_seconds", [1, 0.1, 0.03, 0.011, 0.004])
def test_time_limit_gets_enough_scores_at_any_speed(step_seconds):
    steps = simulate_run(TrainingDuration(max_seconds=60), step_seconds=step_seconds)
    assert 4 <= len(steps) <= max(4, math.ceil(steps[-1] / 100))


def test_second_stage_gets_scores_in_remaining_time():
    steps = simulate_run(TrainingDuration(max_seconds=60), step_seconds=0.2, start_seconds=20)
    assert steps == [50, 125, 200]


def test_slow_scores_do_not_displace_training():
    steps = simulate_run(TrainingDuration(max_seconds=60), score_seconds=6)
    assert len(steps) <= 10
    assert min(later - earlier for earlier, later in itertools.pairwise(steps[:-1])) > 1


@pytest.mark.parametrize("interval, expected_steps", [(0, [100]), (70, [70, 100])])
def test_explicit_interval_is_exact(interval, expected_steps):
    assert simulate_run(TrainingDuration(100, 0.9995), interval) == expected_steps


def test_schedule_survives_resume_and_follows_extension(gan_train, at_step):
    overrides = "data=gaussian device=cpu optim=sgd net.width=4 batch_size=10 epochs=0.004"
    gan_train(overrides, "out=run")
    at_step(15)
    gan_train(overrides, "out=resumed", status=130)
    gan_train("resume=resumed")
    assert read_scored_steps("run") == read_scored_steps("resumed") == [10, 20, 30, 40]
    assert read_run_state("run")["checkpoint"] == read_run_state("resumed")["checkpoint"]

    gan_train("resume=run epochs=null steps=60")
    assert read_scored_steps("run") == [10, 20, 30, 40, 45, 60]


def test_both_stages_are_scored_along_their_duration(train_tiny):
    write_images(Path("images"), 4)
    train_tiny(
        "model=dcgan data=folder data.path=images data.size=32 grow_from=16 judge=patches",
        "augment=none optim=sgd batch_size=2 steps=20 out=run",
    )
    assert read_scored_steps("run") == [10, 20]
    assert read_scored_steps(RunDirectory(Path("run")).first_stage.path) == [10, 20]
