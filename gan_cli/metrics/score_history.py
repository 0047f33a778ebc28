"""The evaluations of a run, and the trends in them. This module does not import torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# A metric is falling if its minimum in the last third is below this fraction of the earlier one.
IMPROVEMENT_RATIO = 0.9
# A score is near the real data's if it is within this multiple of it.
NEAR_REAL_SCORE_RATIO = 2.0

type Record = Mapping[str, Any]


@dataclass(frozen=True)
class ScoreHistory:
    """At least one scored record in step order, and the run's result.json if it has one yet."""

    records: Sequence[Record]
    result: Mapping[str, Any]

    @property
    def last(self) -> Record:
        """The last record."""
        return self.records[-1]

    @property
    def best(self) -> Record:
        """The record with the lowest score."""
        return min(self.records, key=lambda record: record["score"])

    @property
    def real_score(self) -> float:
        """The real-data baseline, or 0 if it is unknown."""
        return self.result.get("real_score", self.last.get("w1_floor", 0))

    @property
    def is_near_real(self) -> bool:
        """Whether the last score is too near the real data's to tell them apart."""
        return self.last["score"] <= NEAR_REAL_SCORE_RATIO * self.real_score

    def compute_remaining_fraction(self, record: Record) -> float:
        """Return the score of `record` on a scale from 0, the real data, to 1, no training.

        It is 0 if the untrained score is unknown, or is itself near the real data's.
        """
        untrained_score = self.result.get("untrained_score", math.inf)
        if untrained_score <= NEAR_REAL_SCORE_RATIO * self.real_score:
            return 0.0
        return (record["score"] - self.real_score) / (untrained_score - self.real_score)

    def find_peak(self, name: str) -> float:
        """Return the highest value of the metric `name`, or 0 if it was not logged."""
        return max(record.get(name, 0) for record in self.records)

    def split_values(self, name: str) -> tuple[list[float], list[float]]:
        """Return the values of `name` before the last third of the scored steps, and within it."""
        split_step = (self.records[0]["step"] + 2 * self.last["step"]) / 3
        records = [record for record in self.records if name in record]
        return (
            [record[name] for record in records if record["step"] < split_step],
            [record[name] for record in records if record["step"] >= split_step],
        )

    def is_falling(self, name: str) -> bool:
        """Return whether `name` fell in the last third, and has not risen back since."""
        earlier, recent = self.split_values(name)
        if not earlier or not recent:
            return False
        return min(recent) < IMPROVEMENT_RATIO * min(earlier) and recent[-1] < min(earlier)

    def is_rising(self, name: str) -> bool:
        """Return whether `name` ended clearly above all its values before the last third."""
        earlier, recent = self.split_values(name)
        return bool(earlier and recent) and IMPROVEMENT_RATIO * recent[-1] > max(earlier)
