"""Tables that compare gan-eval's results for several runs, with one row for each seed group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gan_cli.metrics.descriptions import EVALUATION_METRIC_DESCRIPTIONS
from gan_cli.metrics.objective import Objective
from gan_cli.metrics.ranking import SeedGroup, rank_seed_groups
from gan_cli.reporting.rendering import encode_last_samples, write_page
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.history import TrainingHistory

POINT_METRICS = ("score", "js", "modes", "good")
BASELINE_LABEL = "real-data baseline"
THUMBNAIL_HEIGHT = 340


@dataclass(frozen=True)
class EvaluatedRun:
    """A run and gan-eval's result for it.

    Attributes:
        label: The run's name in the table.
        run: The run directory. It may not exist if a standalone checkpoint was evaluated.
        history: How the evaluated weights were trained.
        fingerprint: The fingerprint of the training set.
        record: The record that gan-eval saved.
    """

    label: str
    run: RunDirectory
    history: TrainingHistory
    fingerprint: str
    record: dict[str, Any]

    @property
    def status(self) -> str:
        """The status for ranking, in which every evaluated run counts as finished."""
        return "done"

    @property
    def final_metrics(self) -> Mapping[str, Any]:
        """The metrics for ranking."""
        return self.record


@dataclass(frozen=True, kw_only=True)
class ComparisonTable:
    """The results of the runs that were scored against one set of real data.

    Attributes:
        groups: The seed groups, from best to worst.
        metric_names: The metrics that have a column.
        header: The column titles.
        rows: The formatted cells of each group, followed by those of the real-data baseline.
    """

    groups: list[SeedGroup[EvaluatedRun]]
    metric_names: list[str]
    header: list[str]
    rows: list[list[str]]


def build_comparison_tables(evaluated_runs: Sequence[EvaluatedRun]) -> list[ComparisonTable]:
    """Return one table of `evaluated_runs` for each real dataset that they were scored on."""
    runs_by_data: dict[str, list[EvaluatedRun]] = {}
    for evaluated_run in evaluated_runs:
        fingerprint = evaluated_run.record.get("real", {}).get("fingerprint")
        # The score of a point set depends on data.rules.
        rules = evaluated_run.history.settings.get("data.rules")
        data_key = fingerprint or f"{evaluated_run.fingerprint}-{rules}"
        runs_by_data.setdefault(data_key, []).append(evaluated_run)
    return [_build_table(runs) for runs in runs_by_data.values()]


def format_comparison_table(table: ComparisonTable) -> str:
    """Return `table` as text with left-aligned columns."""
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def write_comparison_page(path: Path, tables: Sequence[ComparisonTable]) -> None:
    """Write `tables` to `path` as an HTML page, with the last samples of each group's first run."""
    write_page(
        path,
        "comparison.html",
        "Comparison",
        tables=tables,
        evaluation_metrics=EVALUATION_METRIC_DESCRIPTIONS,
        encode_thumbnail=lambda run: encode_last_samples(run, THUMBNAIL_HEIGHT),
    )


def _build_table(runs: list[EvaluatedRun]) -> ComparisonTable:
    """Return the table of `runs`, which share their real data, ranked by KID or else by score."""
    first_record = runs[0].record
    candidate_names = (*EVALUATION_METRIC_DESCRIPTIONS, *POINT_METRICS)
    metric_names = [name for name in candidate_names if first_record.get(name) is not None]
    rankings = rank_seed_groups(
        runs,
        Objective("kid" if "kid" in metric_names else "score"),
        get_settings=_get_training_settings,
        get_scorer_id=lambda run: None,
        get_label=lambda run: run.label,
        demote_memorizing=False,  # the table has a column for the memorization rate
    )
    groups = rankings[None]
    baseline = first_record.get("floor", {"score": first_record.get("w1_floor")})
    rows = [_format_group_row(group, metric_names) for group in groups]
    rows.append([BASELINE_LABEL, "", *(_format_cell(baseline.get(name)) for name in metric_names)])
    return ComparisonTable(
        groups=groups,
        metric_names=metric_names,
        header=["Settings", "Runs", *map(_get_column_title, metric_names)],
        rows=rows,
    )


def _get_training_settings(evaluated_run: EvaluatedRun) -> dict[str, Any]:
    """Return all that determined the evaluated weights: the settings, the data and the events."""
    history = evaluated_run.history
    return history.settings | {"dataset": evaluated_run.fingerprint, "events": history.events}


def _get_column_title(metric_name: str) -> str:
    description = EVALUATION_METRIC_DESCRIPTIONS.get(metric_name)
    return description.title if description else metric_name


def _format_group_row(group: SeedGroup[EvaluatedRun], metric_names: list[str]) -> list[str]:
    """Return the cells of `group`: its labels and events, its run count and each metric."""
    labels = dict.fromkeys(run.label for run in group.runs)
    cells = [
        _format_cell(group.compute_mean(name), group.compute_std(name)) for name in metric_names
    ]
    label = ", ".join(labels)
    if events := group.runs[0].history.events:
        label += f" ({'; '.join(events)})"
    return [label, str(len(group.runs)), *cells]


def _format_cell(mean: float | None, std: float | None = None) -> str:
    if mean is None:
        return "-"
    return f"{mean:.4g}" if std is None else f"{mean:.4g} ± {std:.2g}"
