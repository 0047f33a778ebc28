"""A sweep directory: its plan, and the current state of its jobs. This does not import torch."""

import contextlib
import functools
import json
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gan_cli.config.field_types import AUTO
from gan_cli.config.overrides import OverrideValues
from gan_cli.config.raw_config import RawConfig, flatten_config
from gan_cli.config.schema import DURATION_KEYS
from gan_cli.metrics.diagnosis import is_memorizing
from gan_cli.metrics.objective import Objective
from gan_cli.metrics.ranking import select_best_run
from gan_cli.runs.directory import SWEEP_FILE, RunDirectory, is_sweep_directory
from gan_cli.runs.migrations import FORMAT_VERSION, migrate_sweep_plan
from gan_cli.sweeps.plan import PlannedJob, SweepPlan
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import write_json, write_text
from gan_cli.utils.formatting import format_path

SUMMARY_FILE = "summary.csv"
REPORT_FILE = "report.html"
SWEEP_ID_FILE = ".identity"
STOP_FILE = ".stop"
ERROR_FILE_SUFFIX = ".refused.txt"


@dataclass(frozen=True)
class JobRecord:
    """The current state of one job of a sweep."""

    index: int
    run: RunDirectory
    overrides: OverrideValues  # the values that the job ran with, which may differ from the plan
    result: dict[str, Any]  # the contents of result.json; empty if the job has not started
    objective: Objective

    @property
    def status(self) -> str:
        return self.result.get("status", "pending")

    @functools.cached_property
    def final_metrics(self) -> dict[str, Any]:
        """The result's fields and summary metrics, with the objective's last logged value."""
        values = self.result | self.result.get("measures", {})
        name = self.objective.name
        if name not in values and self.status == "done":
            logged_values = [record[name] for record in self.run.read_metrics() if name in record]
            if logged_values:
                values[name] = logged_values[-1]
        return values

    @property
    def score(self) -> float | None:
        """The final score, or None unless the job is done."""
        return self.result.get("score") if self.status == "done" else None

    @property
    def cost(self) -> float | None:
        """The objective, signed so that lower is better, or None unless the job is done."""
        return self.objective.compute_cost(self.final_metrics) if self.status == "done" else None

    @property
    def is_memorizing(self) -> bool:
        return is_memorizing(self.final_metrics)


@dataclass(frozen=True)
class SweepDirectory:
    """Reads and writes the files of the sweep at `path`."""

    path: Path

    @property
    def summary_path(self) -> Path:
        return self.path / SUMMARY_FILE

    @property
    def report_path(self) -> Path:
        return self.path / REPORT_FILE

    @property
    def stop_path(self) -> Path:
        """The file that forwards the launcher's stop signal to workers on any machine."""
        return self.path / STOP_FILE

    def get_error_path(self, job_index: int) -> Path:
        """Return the file for the error of a job that failed without writing a result."""
        return self.path / f"{job_index}{ERROR_FILE_SUFFIX}"

    def get_run(self, job_index: int, job: PlannedJob) -> RunDirectory:
        return RunDirectory(self.path / (job.directory or str(job_index)))

    def read_plan(self) -> SweepPlan:
        """Return the contents of sweep.json, migrated to the current format."""
        plan_path = self.path / SWEEP_FILE
        try:
            stored_plan = json.loads(plan_path.read_bytes())
            if stored_plan["format"] > FORMAT_VERSION:
                raise UserError(f"{self.path} was written by a newer gan-train. Upgrade gan-train.")
            return SweepPlan.model_validate(migrate_sweep_plan(stored_plan))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{plan_path} is corrupt. Resume its jobs individually.") from None

    def write_plan(self, plan: SweepPlan) -> None:
        write_json(self.path / SWEEP_FILE, plan.model_dump(by_alias=True))

    def read_id(self) -> str:
        """Return the sweep's random ID, which workers verify, or "" if no ID has been written."""
        id_path = self.path / SWEEP_ID_FILE
        return id_path.read_text() if id_path.exists() else ""

    def get_or_create_id(self) -> str:
        if not self.read_id():
            write_text(self.path / SWEEP_ID_FILE, uuid.uuid4().hex)
        return self.read_id()

    def read_stop_signal(self) -> int:
        """Return the number of the stop signal that the launcher received, or 0 if none."""
        return int(self.stop_path.read_text()) if self.stop_path.exists() else 0

    def get_job_config(self, job_index: int) -> RawConfig:
        """Return the config of job `job_index`.

        If `judge` is auto, it takes the value of the first started job on the same data, so that
        scores stay comparable even if pretrained weights have become available since.
        """
        jobs = self.read_plan().jobs
        raw_config = jobs[job_index].raw_config
        if raw_config["judge"] != AUTO:
            return raw_config
        for other_index, other_job in enumerate(jobs):
            run = self.get_run(other_index, other_job)
            # A resume replaces the "auto" values of a started job, such as data.size.
            has_same_data = all(
                value in (AUTO, other_job.raw_config["data"].get(key))
                for key, value in raw_config["data"].items()
            )
            if not has_same_data or "judge" in other_job.overrides:
                continue
            if saved_config := _try_read_config(run):
                return raw_config | {"judge": saved_config["judge"]}
        return raw_config

    def read_jobs(self) -> list[JobRecord]:
        """Return the state of every job, with the overrides that it actually ran with.

        If one job deviates from the plan in a key, every job lists its value of that key.
        """
        plan = self.read_plan()
        runs = [self.get_run(job_index, job) for job_index, job in enumerate(plan.jobs)]
        saved_configs = [_try_read_config(run) for run in runs]
        deviations = list(map(_find_deviations, plan.jobs, runs, saved_configs))
        deviating_keys = dict.fromkeys(key for deviation in deviations for key in deviation)

        records = []
        for job_index, job in enumerate(plan.jobs):
            overrides = dict(job.overrides)
            if deviating_keys:
                actual_values = to_override_values(saved_configs[job_index] or job.raw_config)
                for key in deviating_keys:
                    overrides.setdefault(key, actual_values.get(key))
            records.append(
                JobRecord(
                    index=job_index,
                    run=runs[job_index],
                    overrides=overrides | deviations[job_index],
                    result=self._read_job_result(job_index, runs[job_index]),
                    objective=Objective(plan.objective),
                )
            )
        return records

    def _read_job_result(self, job_index: int, run: RunDirectory) -> dict[str, Any]:
        """Return the job's result, marked as failed if the job has an error file."""
        run_result = run.read_result()
        result = run_result.to_dict() if run_result else {}
        error_path = self.get_error_path(job_index)
        if error_path.exists():
            result |= {"status": "failed", "error": error_path.read_text("utf-8"), "score": None}
        return result

    def delete_files(self) -> None:
        """Delete the files that the sweep wrote. Call this only if no job has started."""
        file_names = (SUMMARY_FILE, REPORT_FILE, SWEEP_ID_FILE)
        # The plan is last: without it, remaining files would make the directory unusable.
        for pattern in (*file_names, f"*{ERROR_FILE_SUFFIX}", ".*lock", SWEEP_FILE):
            for path in self.path.glob(pattern):
                with contextlib.suppress(OSError):
                    path.unlink()
        with contextlib.suppress(OSError):  # a launcher's logs stay, as they may explain a failure
            self.path.rmdir()


def to_override_values(raw_config: RawConfig) -> OverrideValues:
    """Return `raw_config` keyed like overrides: dotted keys, and `loss` instead of `loss.name`."""
    return {key.removesuffix(".name"): value for key, value in flatten_config(raw_config).items()}


def find_changed_overrides(job: PlannedJob, saved_config: RawConfig) -> OverrideValues:
    """Return the actual value of each override of `job` that differs in its `saved_config`."""
    planned_values = to_override_values(job.raw_config)
    actual_values = to_override_values(saved_config)
    return {
        key: actual_values.get(key)
        for key in job.overrides
        if planned_values.get(key) not in (AUTO, actual_values.get(key))
    }


def _try_read_config(run: RunDirectory) -> RawConfig | None:
    """Return the config of `run`, or None if the run has not started or its config is corrupt."""
    try:
        return run.read_config()
    except UserError:
        return None


def _find_deviations(
    job: PlannedJob, run: RunDirectory, saved_config: RawConfig | None
) -> OverrideValues:
    """Return the keys in which `run` deviates from the planned `job`, with their actual values.

    A key that a resume changed maps to a description of its history. A duration key maps to its
    final value.
    """
    if not saved_config:
        return {}
    histories: OverrideValues = {}
    for change in run.read_changes():
        key = change.key.removesuffix(".name")
        earlier_history = histories.get(key, change.before)
        histories[key] = f"{earlier_history} then {change.after} from step {change.step}"
    for key in histories.keys() & set(DURATION_KEYS):
        histories[key] = saved_config.get(key)
    return find_changed_overrides(job, saved_config) | histories


def resolve_run_path(path: Path) -> Path:
    """Return the run directory of the best job if `path` is a sweep, and otherwise `path`."""
    if not is_sweep_directory(path):
        return path
    jobs = SweepDirectory(path).read_jobs()
    scorer_ids = {job.result["judge"] for job in jobs if job.cost is not None}
    if len(scorer_ids) != 1:
        cause = "jobs on different data" if scorer_ids else "no finished job"
        example_path = jobs[0].run.path if jobs else path / "0"
        raise UserError(
            f"{format_path(path)} has {cause}. Select a job, as in run={format_path(example_path)}."
        )
    best_job = select_best_run(jobs, jobs[0].objective)
    assert best_job is not None
    return best_job.run.path
