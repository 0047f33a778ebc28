"""The objective that ranks a sweep's jobs, and the rule that prunes a search's trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# Fractions of the training duration at which a trial is compared with the other trials.
RUNGS = (0.1, 0.2, 0.4, 0.6)


@dataclass(frozen=True)
class Objective:
    """A logged metric to optimize.

    Attributes:
        spec: The metric's name, prefixed with "-" if the metric is to be maximized.
    """

    spec: str = "score"

    @property
    def name(self) -> str:
        """The metric's name, without the sign."""
        return self.spec.removeprefix("-")

    @property
    def sign(self) -> int:
        """The factor that turns the metric into a cost: 1 to minimize it, -1 to maximize it."""
        return -1 if self.spec.startswith("-") else 1

    def compute_cost(self, metrics: Mapping[str, Any]) -> float | None:
        """Return the signed metric, for which lower is better, or None if `metrics` lacks it."""
        value = metrics.get(self.name)
        return None if value is None else self.sign * value


@dataclass(frozen=True)
class Pruning:
    """The early-stopping rule for one trial of a search.

    Attributes:
        objective: The metric by which trials are compared.
        thresholds: For each rung, the cost above which the trial is pruned at that rung.
    """

    objective: Objective
    thresholds: dict[float, float]

    def should_prune(self, record: Mapping[str, Any]) -> bool:
        """Return whether the cost in a metrics `record` exceeds the threshold of its rung."""
        cost = self.objective.compute_cost(record)
        threshold = self.thresholds.get(record["rung"])
        return cost is not None and threshold is not None and cost > threshold
