"""The number of discriminator updates in each step, and the conversion of steps to epochs.

An epoch is one pass of the training set through the discriminator. If data.rules is under 3, it is
instead as many steps as the training set has full batches.
"""

import bisect
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

# The WGAN reference code trains the critic longer in the first 25 steps and at every 500th step.
CRITIC_BOOST_INITIAL_STEPS = 25
CRITIC_BOOST_INTERVAL = 500


@dataclass(frozen=True)
class CriticSchedule:
    """The number of discriminator updates in each step.

    It is `critic_steps`, or `boosted_steps` if that is larger and WGAN's schedule boosts the step.
    """

    critic_steps: int
    boosted_steps: int = 0

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Return the schedule that schedule.critic_steps and schedule.critic_boost describe."""
        return cls(config["schedule"]["critic_steps"], config["schedule"]["critic_boost"])

    def count_updates(self, step: int) -> int:
        """Return the number of discriminator updates in the zero-based `step`."""
        return self.count_total_updates(step + 1) - self.count_total_updates(step)

    def count_total_updates(self, step_count: int) -> int:
        """Return the number of discriminator updates in the first `step_count` steps."""
        boost_count = min(step_count, CRITIC_BOOST_INITIAL_STEPS)
        boost_count += max(0, step_count - 1) // CRITIC_BOOST_INTERVAL
        extra_updates = max(0, self.boosted_steps - self.critic_steps)
        return step_count * self.critic_steps + boost_count * extra_updates


def convert_steps_to_epochs(config: Mapping[str, Any], sample_count: int, step_count: int) -> float:
    """Return the fractional number of epochs of `sample_count` samples in `step_count` steps."""
    if config["data"]["rules"] < 3:
        return step_count / _count_full_batches(config, sample_count)
    update_count = CriticSchedule.from_config(config).count_total_updates(step_count)
    return update_count * config["batch_size"] / sample_count


def compute_step_limit(config: Mapping[str, Any], sample_count: int) -> float:
    """Return the step at which `steps` or `epochs` ends the run, or infinity if neither is set."""
    step_limit = config["steps"] or math.inf
    if not config["epochs"]:
        return step_limit
    return min(step_limit, max(1, _convert_epochs_to_steps(config, sample_count)))


def _convert_epochs_to_steps(config: Mapping[str, Any], sample_count: int) -> int:
    """Return the number of steps in `config["epochs"]` epochs of `sample_count` samples."""
    if config["data"]["rules"] < 3:
        return round(config["epochs"] * _count_full_batches(config, sample_count))
    update_count = math.ceil(round(config["epochs"] * sample_count) / config["batch_size"])
    count_total_updates = CriticSchedule.from_config(config).count_total_updates
    step_counts = range(min(update_count, sys.maxsize))
    return bisect.bisect_left(step_counts, update_count, key=count_total_updates)


def _count_full_batches(config: Mapping[str, Any], sample_count: int) -> int:
    return max(1, sample_count // config["batch_size"])
