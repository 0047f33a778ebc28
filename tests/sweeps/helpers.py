"""Functions that read a sweep's files and create job records."""

import csv
from pathlib import Path

from gan_cli.metrics.objective import Objective
from gan_cli.runs.directory import RunDirectory
from gan_cli.sweeps.directory import JobRecord, SweepDirectory


def read_summary_column(name, sweep_path="sweep"):
    """Return the cells of column `name` of the sweep's summary.csv."""
    with Path(sweep_path, "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def read_jobs(sweep_path="sweep"):
    return SweepDirectory(Path(sweep_path)).read_jobs()


def create_job_record(index, overrides, objective="score", **result):
    """Return the record of a finished job, with the fields `result` in its result."""
    default_result = {
        "status": "done",
        "step": 10,
        "seconds": 1.0,
        "score": 1.0,
        "judge": "patches",
    }
    return JobRecord(
        index=index,
        run=RunDirectory(Path(str(index))),
        overrides=overrides,
        result=default_result | result,
        objective=Objective(objective),
    )
