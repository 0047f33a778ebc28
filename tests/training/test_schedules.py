"""Tests of the learning rate warmup and decay schedules, and of a run's progress fraction."""

import pytest

from gan_cli.config.components.optimization import CosineScheduleOptions, LinearScheduleOptions
from gan_cli.training.schedules import (
    LearningRateSchedule,
    TrainingDuration,
    build_constant_decay,
    build_cosine_decay,
    build_linear_decay,
)


def test_warmup_is_linear():
    schedule = LearningRateSchedule(build_constant_decay(), warmup_steps=4)
    assert [schedule.compute_factor(step, 0) for step in (0, 1, 3, 9)] == [0.25, 0.5, 1, 1]


def test_linear_decay_starts_at_decay_from():
    schedule = LearningRateSchedule(build_linear_decay(LinearScheduleOptions(decay_from=0.5)))
    assert [schedule.compute_factor(9, progress) for progress in (0.2, 0.75, 1)] == [1, 0.5, 0]


def test_cosine_decay_follows_half_cosine():
    schedule = LearningRateSchedule(build_cosine_decay(CosineScheduleOptions()))
    assert schedule.compute_factor(9, 1 / 3) == pytest.approx(0.75)


def test_progress_follows_nearest_limit():
    assert TrainingDuration(max_steps=100, max_seconds=10).compute_progress(20, 5) == 0.5
