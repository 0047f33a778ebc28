"""Keeping a sweep's summary.csv and report.html up to date."""

import contextlib
import csv
import io
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from gan_cli.config.schema import DURATION_KEYS
from gan_cli.runs.directory import is_sweep_directory
from gan_cli.runs.job import SweepMember
from gan_cli.runs.records import SUMMARY_METRICS
from gan_cli.sweeps.directory import JobRecord, SweepDirectory
from gan_cli.sweeps.plan import SweepPlan
from gan_cli.sweeps.ranking import (
    find_varying_keys,
    format_data_label,
    format_job_label,
    rank_jobs,
)
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import check_ownership, write_text
from gan_cli.utils.formatting import format_plugin_overrides
from gan_cli.utils.log import logger, suppress_errors
from gan_cli.utils.user_objects import format_train_command, get_required_object_names

FINISHED_STATUSES = ("done", "pruned")
RESULT_COLUMNS = ("status", "step", "seconds", "score", "best_score", "best_step", "judge", "error")
REPORT_REFRESH_INTERVAL_SECONDS = 20.0
FORMULA_PREFIXES = ("=", "+", "-", "@")
BYTE_ORDER_MARK = "\ufeff"


def refresh_summary(sweep: SweepDirectory, force_report: bool = False) -> None:
    """Rewrite the summary.csv of `sweep`, and its report.html if stale or if `force_report`."""
    check_ownership(sweep.path)
    try:
        with FileLock(sweep.path / ".summary.lock"):
            jobs = sweep.read_jobs()
            write_text(sweep.summary_path, format_summary_csv(jobs))
            if force_report or _is_report_stale(sweep.report_path):
                with suppress_errors("Writing the sweep's report"):
                    _write_report(sweep, jobs)
    except OSError as error:  # on Windows, a spreadsheet application locks the file that it shows
        logger.warning(f"The sweep's summary could not be refreshed: {error}")


def _is_report_stale(report_path: Path) -> bool:
    if not report_path.exists():
        return True
    return time.time() - report_path.stat().st_mtime > REPORT_REFRESH_INTERVAL_SECONDS


def format_summary_csv(jobs: list[JobRecord]) -> str:
    """Return the contents of summary.csv, with the overrides and results of each job."""
    override_keys = list(dict.fromkeys(key for job in jobs for key in job.overrides))
    result_keys = list(RESULT_COLUMNS)
    for name in [*SUMMARY_METRICS, *{job.objective.name for job in jobs}]:
        if name not in result_keys and any(name in job.final_metrics for job in jobs):
            result_keys.append(name)

    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_escape_formula, ["job", *override_keys, *result_keys]))
    for job in jobs:
        values = job.final_metrics | {"status": job.status}
        cells = [job.index, *map(job.overrides.get, override_keys), *map(values.get, result_keys)]
        writer.writerow(map(_escape_formula, cells))
    text = buffer.getvalue()
    # Excel decodes a file as UTF-8 only if it starts with a byte order mark.
    return text if text.isascii() else BYTE_ORDER_MARK + text


def _escape_formula(cell: Any) -> Any:
    """Return `cell`, prefixed with an apostrophe if a spreadsheet would read it as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_PREFIXES):
        return f"'{cell}"
    return cell


def _write_report(sweep: SweepDirectory, jobs: list[JobRecord]) -> None:
    from gan_cli.reporting.sweep_page import write_sweep_page

    plan = sweep.read_plan()
    continue_args = get_continue_args(plan, jobs)
    continue_command = None
    if jobs and continue_args is not None:
        object_names = get_required_object_names(plan.jobs[0].raw_config)
        continue_command = format_train_command(
            "resume=.", *continue_args, object_names=object_names
        )
    label_keys = find_varying_keys(jobs)
    write_sweep_page(
        sweep.path,
        rank_jobs(jobs),
        describe_job=lambda job: format_job_label(job, label_keys),
        describe_data=format_data_label,
        continue_command=continue_command,
    )


def get_continue_args(plan: SweepPlan, jobs: list[JobRecord]) -> list[str] | None:
    """Return the arguments, besides resume=, that finish the sweep or double its steps or trials.

    The result is None for a finished sweep over a duration key, since one new duration for all
    jobs would remove that axis.
    """
    plugins = dict.fromkeys(name for job in plan.jobs for name in job.raw_config["plugins"])
    args = format_plugin_overrides(list(plugins))
    is_finished = all(job.status in FINISHED_STATUSES for job in jobs)
    if plan.search:
        args += shlex.split(plan.search.config_flags)
        finished_trial_count = len(plan.search.trial_costs)
        if is_finished and finished_trial_count >= plan.search.trial_count:
            return [f"hydra.sweeper.n_trials={2 * finished_trial_count}", *args]
        return args
    if not is_finished:
        return args
    if set(find_varying_keys(jobs)) & set(DURATION_KEYS):
        return None
    max_step = max(job.result["step"] for job in jobs)
    return [f"steps={2 * max_step}", *args]


@contextlib.contextmanager
def track_resumed_job(run_path: Path) -> Iterator[SweepMember | None]:
    """Yield the sweep membership of a job that is resumed on its own, then update that sweep.

    This yields None if the run at `run_path` is not a job of any sweep.
    """
    parent_sweep = _find_parent_sweep(run_path)
    jobs = parent_sweep.read_jobs() if parent_sweep else []
    job = next((job for job in jobs if job.run.path == run_path), None)
    if parent_sweep is None or job is None:
        yield None
        return
    previous_result = job.run.read_result()
    label = format_job_label(job, find_varying_keys(jobs))
    try:
        yield SweepMember(sweep_directory=parent_sweep.path, job_index=job.index, label=label)
    finally:
        if job.run.read_result() != previous_result:
            parent_sweep.get_error_path(job.index).unlink(missing_ok=True)
            with contextlib.suppress(UserError):  # the plan may be corrupt
                refresh_summary(parent_sweep, force_report=True)


def _find_parent_sweep(run_path: Path) -> SweepDirectory | None:
    """Return the nearest sweep above `run_path` whose plan is readable."""
    for path in filter(is_sweep_directory, run_path.parents):
        sweep = SweepDirectory(path)
        with contextlib.suppress(UserError):
            sweep.read_plan()
            return sweep
    return None
