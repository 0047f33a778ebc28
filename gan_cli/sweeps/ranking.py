"""The labels of a sweep's jobs, and the console table that ranks them over their seeds."""

from collections.abc import Sequence

from gan_cli.metrics.ranking import SeedGroup, get_reported_metric_names, rank_seed_groups
from gan_cli.sweeps.directory import JobRecord

TABLE_METRICS = ("score", "modes", "good")  # shown beside the objective, if the jobs log them


def find_varying_keys(jobs: Sequence[JobRecord]) -> list[str]:
    """Return the override keys whose values differ between `jobs`, in order of appearance."""
    keys = dict.fromkeys(key for job in jobs for key in job.overrides)
    return [key for key in keys if len({repr(job.overrides.get(key)) for job in jobs}) > 1]


def format_job_label(job: JobRecord, keys: Sequence[str]) -> str:
    """Return the job's overrides of `keys` as "key=value" pairs, omitting those that are unset."""
    pairs = []
    for key in keys:
        value = job.overrides.get(key)
        if isinstance(value, float):
            pairs.append(f"{key}={value:g}")
        elif value is not None:
            pairs.append(f"{key}={value}")
    return " ".join(pairs)


def format_data_label(job: JobRecord) -> str:
    """Return the `data` and `data.*` overrides of `job` as "key=value" pairs."""
    return format_job_label(job, [key for key in job.overrides if key.split(".")[0] == "data"])


def rank_jobs(jobs: Sequence[JobRecord]) -> dict[str | None, list[SeedGroup[JobRecord]]]:
    """Group the jobs that differ only in their seed, and sort the groups from best to worst.

    Scores from different scorers are not comparable, so the result has one ranking for each
    scorer ID. The key None holds the groups in which no job has started.
    """
    if not jobs:
        return {}
    label_keys = [key for key in find_varying_keys(jobs) if key != "seed"]
    return rank_seed_groups(
        jobs,
        jobs[0].objective,
        get_settings=lambda job: job.overrides,
        get_scorer_id=lambda job: job.result.get("judge"),
        get_label=lambda job: format_job_label(job, label_keys) or "all jobs",
    )


def format_ranking_table(jobs: Sequence[JobRecord]) -> str:
    """Return the ranking of `jobs` as text: one table per scorer, and one row per seed group."""
    lines = []
    rankings = rank_jobs(jobs)
    for scorer_id, groups in rankings.items():
        if len(rankings) > 1:
            data_label = format_data_label(groups[0].runs[0])
            lines.append(f"\n{data_label} (judge {scorer_id}):" if scorer_id else "\nNot started:")
        metric_names = get_reported_metric_names(groups, TABLE_METRICS)
        metric_headers = "".join(f"{name:>7}" for name in metric_names)
        lines.append(
            f"rank {groups[0].objective.name:>8}   spread{metric_headers}"
            "  done  failed    steps  seconds  settings (jobs)"
        )
        for rank, group in enumerate(groups, start=1):
            lines.append(_format_group_row(group, rank, metric_names))
    return "\n".join(lines)


def _format_group_row(group: SeedGroup[JobRecord], rank: int, metric_names: Sequence[str]) -> str:
    rank_cell = "-" if group.objective_mean is None else rank
    metric_cells = "".join(
        f"{_format_number(group.compute_mean(name), '.3g'):>7}" for name in metric_names
    )
    done_cell = f"{group.count_status('done')}/{len(group.runs)}"
    job_indices = ", ".join(str(job.index) for job in group.runs)
    row = (
        f"{rank_cell:>4} {_format_number(group.objective_mean, '.4g'):>8} "
        f"{_format_number(group.objective_std, '.2g'):>8}{metric_cells} "
        f"{done_cell:>5} {group.count_status('failed'):>7} "
        f"{_format_number(group.compute_mean('step'), '.0f'):>8} "
        f"{_format_number(group.compute_mean('seconds'), '.1f'):>8}  "
        f"{group.label} ({job_indices})"
    )
    if group.count_status("pruned"):
        row += ", pruned"
    if group.is_memorizing:
        row += ", memorizes its data"
    return row


def _format_number(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)
