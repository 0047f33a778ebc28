"""The handling of an objective that some or all jobs of a sweep do not log."""

from collections.abc import Sequence

from gan_cli.metrics.objective import Objective
from gan_cli.sweeps.directory import JobRecord, SweepDirectory
from gan_cli.utils.errors import ErrorCode, UserError, suggest_names
from gan_cli.utils.formatting import format_command, format_path, format_plugin_overrides


def is_objective_logged(jobs: Sequence[JobRecord]) -> bool:
    """Return whether any finished job has a value of the objective."""
    return any(job.cost is not None for job in jobs)


def find_jobs_to_relaunch(sweep: SweepDirectory, job_indices: list[int]) -> list[int]:
    """Return those of `job_indices` that stopped early because they do not log the objective.

    Another job does log it, so they can finish, unranked.

    Raises:
        UserError: If a job stopped for that reason, and no job has a value of the objective.
    """
    jobs = sweep.read_jobs()
    stopped_jobs = [
        jobs[index]
        for index in job_indices
        if jobs[index].result.get("error_code") == ErrorCode.OBJECTIVE_NOT_LOGGED
    ]
    if stopped_jobs and not is_objective_logged(jobs):
        plugins = sweep.read_plan().jobs[stopped_jobs[0].index].raw_config["plugins"]
        args = [f"resume={format_path(sweep.path)}", *format_plugin_overrides(plugins)]
        raise UserError(
            f"{stopped_jobs[0].result['error']} To continue with another objective: "
            + format_command("gan-train", *args, "objective=score")
        )
    return [job.index for job in stopped_jobs]


def validate_finished_jobs(jobs: Sequence[JobRecord], objective: Objective) -> None:
    """Raise UserError if all `jobs` are done, and none of them has logged `objective`."""
    if not jobs or any(job.status != "done" for job in jobs):
        return
    logged_names: set[str] = set()
    for job in jobs:
        logged_names.update(job.result, *job.run.read_metrics())
        if objective.name in logged_names:
            return
    suggestion = suggest_names(objective.name, logged_names)
    raise UserError(f"objective={objective.spec}: no job logs {objective.name}. {suggestion}")
