"""A run's duration and its learning rate schedule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from gan_cli.config.components.optimization import CosineScheduleOptions, LinearScheduleOptions
from gan_cli.config.epochs import compute_step_limit
from gan_cli.config.schema import Config

# Maps the run's progress, from 0 to 1, to a factor on the learning rate.
DecayFunction = Callable[[float], float]


def build_constant_decay() -> DecayFunction:
    """Return a decay function that keeps the learning rate constant."""
    return lambda progress: 1.0


def build_linear_decay(options: LinearScheduleOptions) -> DecayFunction:
    """Return a decay function that falls linearly from 1 at `options.decay_from` to 0."""
    return lambda progress: _compute_linear_factor(progress, options.decay_from)


def build_cosine_decay(options: CosineScheduleOptions) -> DecayFunction:
    """Return a decay function that follows a half cosine from 1 at `options.decay_from` to 0."""

    def compute_factor(progress: float) -> float:
        return (1 - math.cos(math.pi * _compute_linear_factor(progress, options.decay_from))) / 2

    return compute_factor


def _compute_linear_factor(progress: float, decay_from: float) -> float:
    return 1 - max(0.0, progress - decay_from) / (1 - decay_from)


@dataclass(frozen=True)
class LearningRateSchedule:
    """A linear warmup multiplied by a decay function."""

    decay: DecayFunction
    warmup_steps: int = 0

    def compute_factor(self, step: int, progress: float) -> float:
        """Return the learning rate factor of the update that follows `step` completed steps."""
        return min(1.0, (step + 1) / max(1, self.warmup_steps)) * self.decay(progress)


@dataclass(frozen=True)
class TrainingDuration:
    """The step and time limits of a run, which ends at whichever it reaches first."""

    max_steps: float = math.inf
    max_seconds: float = math.inf

    @classmethod
    def from_config(cls, config: Config, sample_count: int) -> Self:
        """Return the limits that `steps`, `epochs` and `minutes` set for `sample_count` samples."""
        return cls(
            max_steps=compute_step_limit(dict(config), sample_count),
            max_seconds=60 * (config.minutes or math.inf),
        )

    def compute_progress(self, step: int, seconds: float) -> float:
        """Return the completed fraction of the run, which is exactly 1 at either limit."""
        return min(1.0, max(step / self.max_steps, seconds / self.max_seconds))
