"""The report.html of a sweep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

from gan_cli.metrics.descriptions import get_metric_description
from gan_cli.metrics.ranking import RankableRun, SeedGroup, get_reported_metric_names
from gan_cli.reporting.charts import Chart, create_chart, extract_curve
from gan_cli.reporting.rendering import encode_last_samples, redact_home_directory, write_page
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.records import SUMMARY_METRICS

THUMBNAIL_HEIGHT = 240
MAX_CHARTED_GROUPS = 10  # only the best groups are charted, since more colors are indistinguishable
CHARTED_METRICS = ("score", "d_loss", "critic_gap", "modes", "good", "push")


class SweepJob(RankableRun, Protocol):
    """The attributes of a job that the report reads. `final_metrics` has result.json's keys."""

    @property
    def index(self) -> int:
        """The job's index in the sweep."""

    @property
    def run(self) -> RunDirectory:
        """The job's run directory."""


@dataclass(frozen=True, kw_only=True)
class _JobRow:
    """One row of the table of jobs."""

    job: SweepJob
    label: str
    thumbnail_url: str


@dataclass(frozen=True, kw_only=True)
class _Section:
    """The tables and charts of the jobs that share a scorer."""

    scorer_id: str | None
    data_label: str
    groups: Sequence[SeedGroup[Any]]
    metric_names: list[str]
    charts: list[Chart]
    job_rows: list[_JobRow]


def write_sweep_page[JobT: SweepJob](
    directory: Path,
    rankings: Mapping[str | None, list[SeedGroup[JobT]]],
    *,
    describe_job: Callable[[JobT], str],
    describe_data: Callable[[JobT], str],
    continue_command: str | None,
) -> None:
    """Write report.html in the sweep's `directory`.

    Args:
        directory: The sweep directory, which contains the directories of all jobs.
        rankings: The result of `rank_seed_groups` for all jobs.
        describe_job: Returns the overrides that distinguish a job from the others.
        describe_data: Returns the overrides that select a job's data.
        continue_command: The command that continues the sweep from `directory`, if there is one.
    """

    def get_report_link(job: SweepJob) -> str:
        path = job.run.report_path
        return f"./{quote(path.relative_to(directory).as_posix())}" if path.exists() else ""

    sections = [
        _Section(
            scorer_id=scorer_id,
            data_label=describe_data(groups[0].runs[0]),
            groups=groups,
            metric_names=get_reported_metric_names(groups, ("score", *SUMMARY_METRICS)),
            charts=_create_charts(groups[:MAX_CHARTED_GROUPS]),
            job_rows=_create_job_rows(groups, describe_job),
        )
        for scorer_id, groups in rankings.items()
    ]
    statuses = [row.job.status for section in sections for row in section.job_rows]
    write_page(
        directory / "report.html",
        "sweep.html",
        directory.name,
        sections=sections,
        job_count=len(statuses),
        done_count=statuses.count("done"),
        is_running="running" in statuses or "pending" in statuses,
        continue_command=continue_command,
        get_report_link=get_report_link,
    )


def _create_job_rows[JobT: SweepJob](
    groups: Sequence[SeedGroup[JobT]], describe_job: Callable[[JobT], str]
) -> list[_JobRow]:
    """Return a row for each job, in the order of `groups` but with the failed jobs last."""
    jobs = [job for group in groups for job in group.runs]
    jobs.sort(key=lambda job: job.status == "failed")
    return [
        _JobRow(
            job=job,
            label=describe_job(job),
            thumbnail_url=encode_last_samples(job.run, THUMBNAIL_HEIGHT),
        )
        for job in jobs
    ]


def _create_charts[JobT: SweepJob](groups: Sequence[SeedGroup[JobT]]) -> list[Chart]:
    """Return one chart for each compared metric, with a color per group and a curve per job."""
    # Chart data is output as JSON markup, which the templates' own redaction does not reach.
    histories_by_label = {
        redact_home_directory(group.label): [job.run.read_metrics() for job in group.runs]
        for group in groups
    }
    objective_name = groups[0].objective.name
    chart_axes = [(objective_name, "step"), (objective_name, "seconds")]
    chart_axes += [(name, "step") for name in CHARTED_METRICS if name != objective_name]
    charts = []
    for name, x_key in chart_axes:
        curves_by_label = {
            label: [extract_curve(records, name, x_key) for records in histories]
            for label, histories in histories_by_label.items()
        }
        if not any(curve.x for curves in curves_by_label.values() for curve in curves):
            continue
        title = get_metric_description(name).title
        if x_key == "seconds":
            title += " against time"
        charts.append(create_chart(title, curves_by_label, [name], x_key))
    return charts
