"""The steps at which a run is evaluated. With every.eval=auto, they follow the run's duration."""

import math
from dataclasses import dataclass

from gan_cli.config.field_types import AUTO
from gan_cli.config.schema import IntervalConfig
from gan_cli.training.schedules import TrainingDuration

TARGET_EVALUATION_COUNT = 10
# A trend needs this many scores, so they are computed even if they are a large share of the run.
MIN_EVALUATION_COUNT = 4
MIN_INTERVAL_STEPS = 10
# Scoring takes a few percent of the time at every.max_eval, and at most this many times as much
# for the evaluations beyond MIN_EVALUATION_COUNT.
MAX_COST_FACTOR = 4
TIME_SLICE_COUNT = 12  # of `minutes`; a multiple of MIN_EVALUATION_COUNT


@dataclass(frozen=True)
class EvaluationSchedule:
    """Selects the steps to evaluate from the step and training time, so that all ranks agree."""

    intervals: IntervalConfig
    duration: TrainingDuration

    def is_due(self, step: int, previous_seconds: float, seconds: float) -> bool:
        """Return whether to evaluate after `step`, run from `previous_seconds` to `seconds`."""
        interval = self.intervals.eval if self.intervals.eval != AUTO else self._compute_interval()
        if interval and step % int(interval) == 0:
            return True
        return self.intervals.eval == AUTO and self._ends_slice(step, previous_seconds, seconds)

    @property
    def _max_interval(self) -> int:
        return int(self.intervals.max_eval)

    def _compute_interval(self) -> int:
        """Return the evaluation interval in steps for the step limit, at most every.max_eval."""
        max_steps = self.duration.max_steps
        target_interval = max_steps / TARGET_EVALUATION_COUNT
        affordable_interval = min(
            self._max_interval / MAX_COST_FACTOR, max_steps / MIN_EVALUATION_COUNT
        )
        interval = max(target_interval, affordable_interval, MIN_INTERVAL_STEPS)
        return math.ceil(min(interval, self._max_interval))

    def _ends_slice(self, step: int, previous_seconds: float, seconds: float) -> bool:
        """Return whether `step` ends a slice of the time limit, and that slice needs a score."""
        max_seconds = self.duration.max_seconds
        if seconds / max_seconds <= step / self.duration.max_steps:
            return False  # the step limit will end the run

        def count_slices(slice_count: int, elapsed_seconds: float) -> int:
            return math.floor(slice_count * elapsed_seconds / max_seconds)

        for slice_count, min_interval in (
            (TIME_SLICE_COUNT, max(MIN_INTERVAL_STEPS, self._max_interval / MAX_COST_FACTOR)),
            (MIN_EVALUATION_COUNT, MIN_INTERVAL_STEPS),
        ):
            elapsed_count = count_slices(slice_count, seconds)
            has_ended = elapsed_count > count_slices(slice_count, previous_seconds)
            # A step that is this long includes the previous step's evaluation.
            has_ended &= seconds - previous_seconds < max_seconds / slice_count / 2
            # From every.max_eval steps per slice on, the regular interval gives enough scores.
            if has_ended and min_interval <= step / elapsed_count < self._max_interval:
                return True
        return False
