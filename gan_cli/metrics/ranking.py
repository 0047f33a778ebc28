"""Grouping of runs that differ only in their seed, and ranking of those groups.

Sweeps and gan-eval's comparison both use this module. It does not import torch.
"""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from gan_cli.metrics.diagnosis import is_memorizing
from gan_cli.metrics.objective import Objective


class RankableRun(Protocol):
    """The attributes of a run that ranking reads."""

    @property
    def status(self) -> str:
        """The status in result.json. Only runs with the status "done" are ranked."""

    @property
    def final_metrics(self) -> Mapping[str, Any]:
        """The run's last value of each metric, by name."""


@dataclass(frozen=True)
class SeedGroup[RunT: RankableRun]:
    """Runs whose configs differ only in `seed`, with statistics over the finished ones."""

    label: str
    runs: list[RunT]
    objective: Objective

    def get_values(self, name: str) -> list[float]:
        """Return metric `name` of each complete run, or [] if any complete run lacks the metric."""
        values: list[Any] = [run.final_metrics.get(name) for run in self.runs if _is_complete(run)]
        return [] if None in values else values

    def compute_mean(self, name: str) -> float | None:
        """Return the mean of `get_values(name)`, or None if there are no values."""
        values = self.get_values(name)
        return statistics.fmean(values) if values else None

    def compute_std(self, name: str) -> float | None:
        """Return the sample standard deviation of `get_values(name)`, or None for under two."""
        values = self.get_values(name)
        return statistics.stdev(values) if len(values) > 1 else None

    def count_status(self, status: str) -> int:
        """Return the number of runs that have `status`."""
        return sum(run.status == status for run in self.runs)

    @property
    def objective_mean(self) -> float | None:
        """The mean of the objective's metric over the finished runs."""
        return self.compute_mean(self.objective.name)

    @property
    def objective_std(self) -> float | None:
        """The standard deviation of the objective's metric over the finished runs."""
        return self.compute_std(self.objective.name)

    @property
    def is_memorizing(self) -> bool:
        """Whether the mean memorization rate exceeds the warning threshold."""
        return is_memorizing({"copies": self.compute_mean("copies")})

    @property
    def all_failed(self) -> bool:
        """Whether every run of the group has failed."""
        return self.count_status("failed") == len(self.runs)


def rank_seed_groups[RunT: RankableRun](
    runs: Iterable[RunT],
    objective: Objective,
    *,
    get_settings: Callable[[RunT], Mapping[str, Any]],
    get_scorer_id: Callable[[RunT], str | None],
    get_label: Callable[[RunT], str],
    demote_memorizing: bool = True,
) -> dict[str | None, list[SeedGroup[RunT]]]:
    """Group `runs` over their seeds, and rank the groups separately for each scorer.

    Args:
        runs: The runs to rank.
        objective: The metric whose mean orders the groups.
        get_settings: Returns a run's flat settings. Runs form a group if these are equal apart
            from "seed". A missing key is equivalent to the value None.
        get_scorer_id: Returns the ID of the scorer that a run used, or None if it has not started.
            Scores from different scorers are not comparable.
        get_label: Returns a group's label, given its first run.
        demote_memorizing: Whether groups that memorize their data rank below all that do not.
            Memorization improves the score, so it would otherwise improve the rank.

    Returns:
        For each scorer ID, its groups from best to worst. Groups without a value of the objective
        follow those that have one, and groups in which every run failed come last.
    """

    def get_sort_key(group: SeedGroup[RunT]) -> tuple[bool, bool, bool, float]:
        mean = group.objective_mean
        is_demoted = demote_memorizing and group.is_memorizing
        return group.all_failed, mean is None, is_demoted, objective.sign * (mean or 0)

    rankings: dict[str | None, list[SeedGroup[RunT]]] = {}
    for replicates in _group_by_settings(runs, get_settings):
        label = get_label(replicates[0])
        for scorer_id, members in _split_by_scorer(replicates, get_scorer_id).items():
            rankings.setdefault(scorer_id, []).append(SeedGroup(label, members, objective))
    for groups in rankings.values():
        groups.sort(key=get_sort_key)
    return rankings


def select_best_run[RunT: RankableRun](runs: Iterable[RunT], objective: Objective) -> RunT | None:
    """Return the finished run with the lowest cost, preferring runs that do not memorize.

    Return None if no finished run has a value of `objective`.
    """

    def get_sort_key(run: RunT) -> tuple[bool, float | None]:
        return is_memorizing(run.final_metrics), objective.compute_cost(run.final_metrics)

    candidates = [
        run
        for run in runs
        if _is_complete(run) and objective.compute_cost(run.final_metrics) is not None
    ]
    return min(candidates, key=get_sort_key, default=None)


def get_reported_metric_names(
    groups: Sequence[SeedGroup[Any]], candidates: Iterable[str]
) -> list[str]:
    """Return the `candidates`, other than the objective, for which any group has a mean."""
    objective_name = groups[0].objective.name
    return [
        name
        for name in candidates
        if name != objective_name and any(group.get_values(name) for group in groups)
    ]


def _is_complete(run: RankableRun) -> bool:
    """Return whether `run` has the status "done", and its score is not recorded as None."""
    evaluation_failed = "score" in run.final_metrics and run.final_metrics["score"] is None
    return run.status == "done" and not evaluation_failed


def _group_by_settings[RunT](
    runs: Iterable[RunT], get_settings: Callable[[RunT], Mapping[str, Any]]
) -> list[list[RunT]]:
    """Partition `runs` by their settings other than "seed", in order of first appearance."""
    groups: dict[frozenset[tuple[str, str]], list[RunT]] = {}
    for run in runs:
        # Values may be lists, which are not hashable, so their reprs are compared.
        group_key = frozenset(
            (key, repr(value))
            for key, value in get_settings(run).items()
            if key != "seed" and value is not None
        )
        groups.setdefault(group_key, []).append(run)
    return list(groups.values())


def _split_by_scorer[RunT](
    runs: list[RunT], get_scorer_id: Callable[[RunT], str | None]
) -> dict[str | None, list[RunT]]:
    """Partition `runs` by scorer ID. A run without one joins the first run that has one."""
    default_id = next(filter(None, map(get_scorer_id, runs)), None)
    partition: dict[str | None, list[RunT]] = {}
    for run in runs:
        partition.setdefault(get_scorer_id(run) or default_id, []).append(run)
    return partition
