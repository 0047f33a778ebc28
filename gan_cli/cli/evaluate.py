"""The gan-eval command, which scores runs or a directory of images against real data."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gan_cli.cli.command import run_command
from gan_cli.cli.model_source import (
    DIRECTION_HELP,
    MODEL_SOURCE_HELP,
    find_source_path,
    load_model_from_path,
)
from gan_cli.config.overrides import OverrideValues, parse_path_list, parse_single_values
from gan_cli.config.requests import EvaluationRequest
from gan_cli.config.validation import validate_model
from gan_cli.reporting.comparison import (
    EvaluatedRun,
    build_comparison_tables,
    format_comparison_table,
    write_comparison_page,
)
from gan_cli.reporting.run_page import write_run_page
from gan_cli.runs.directory import DEFAULT_OUTPUT_ROOT, RunDirectory, is_sweep_directory
from gan_cli.runs.history import read_history
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.sweeps.ranking import find_varying_keys, format_job_label
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import create_output_directory, to_absolute_path
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger, suppress_errors

HELP = f"""\
Score a run, or a directory of images, against real data: FID, KID, precision, recall and copies.
A run on a point set gets its exact W1, KL and JS.

  gan-eval run=outputs/RUN                          against its held-out or training data
  gan-eval run=[RUN_A,RUN_B]                        a comparison; a sweep compares its jobs
  gan-eval run=outputs/RUN features=inception       as papers report it
  gan-eval fake=pictures real=~/photos
  gan-eval fake=pictures data=mnist

{MODEL_SOURCE_HELP}
{DIRECTION_HELP}
fake=         a directory of generated images, instead of run=
real=         a directory of real images; or data=NAME and data.* keys, as in gan-train
features=     dinov2 (default) or inception; their weights are downloaded once
weights=      a local copy of those weights
full=         true uses 2048 images in each set at 224 px, which takes about 25 times as long
n=            images in each set: 500, or 2048 if full; 50000 for inception
out=          the output directory; by default, eval/ in the run directory
seed=0  device=auto|cpu|cuda|mps"""


@dataclass(frozen=True)
class _RunSource:
    """A run directory or checkpoint file to evaluate, with its label in a comparison."""

    path: Path
    label: str


def main(argv: Sequence[str] | None = None) -> int:
    """Run gan-eval with `argv`, and return the exit status."""
    return run_command(_run_evaluation, lambda: HELP, argv)


def _run_evaluation(args: list[str]) -> None:
    overrides = parse_single_values(args)
    data_keys = [key for key in overrides if key.split(".")[0] == "data"]
    data_overrides = {key: overrides.pop(key) for key in data_keys}
    request = validate_model(EvaluationRequest, overrides)
    _validate_request(request, data_overrides)
    if request.real:
        data_overrides |= {"data": "folder", "data.path": request.real}

    if request.fake:
        from gan_cli.evaluation.offline import evaluate_directory

        evaluate_directory(
            to_absolute_path(request.fake),
            request,
            data_overrides,
            output_directory=_get_output_directory(request, DEFAULT_OUTPUT_ROOT),
        )
    else:
        _evaluate_runs(request, data_overrides)


def _validate_request(request: EvaluationRequest, data_overrides: OverrideValues) -> None:
    """Raise UserError unless the arguments name one source of samples and valid real data."""
    if bool(request.run) == bool(request.fake):
        raise UserError("Pass exactly one of run= and fake=. See --help.")
    if request.real and data_overrides.keys() & {"data", "data.path"}:
        raise UserError("real= is short for data=folder data.path=. Pass only one of them.")
    if request.fake:
        if not request.real and "data" not in data_overrides:
            raise UserError("fake= requires real data to compare with. Add real=DIR or data=NAME.")
        request.reject_keys(["checkpoint", "ema", "plugins", "direction"], "without run=")
    if request.weights and not to_absolute_path(request.weights).exists():
        raise UserError(f"weights={request.weights} does not exist.")
    if data_overrides.get("data") in ("two_folders", "pairs"):
        raise UserError(
            f"data={data_overrides['data']} has two domains, but the real images must be one "
            "set. Use real=DIR."
        )


def _get_output_directory(request: EvaluationRequest, default_parent: Path) -> Path:
    return to_absolute_path(request.out or str(default_parent / "eval"))


def _evaluate_runs(request: EvaluationRequest, data_overrides: OverrideValues) -> None:
    """Evaluate each run that `request.run` lists, and compare them if there are several."""
    paths = [find_source_path(request, name) for name in parse_path_list(request.run)]
    sources = [source for path in paths for source in _list_run_sources(path)]
    evaluated_runs = [_evaluate_run(source, request, data_overrides) for source in sources]
    if len(evaluated_runs) > 1:
        default_parent = paths[0] if len(paths) == 1 else DEFAULT_OUTPUT_ROOT
        _write_comparison(evaluated_runs, _get_output_directory(request, default_parent))


def _list_run_sources(path: Path) -> list[_RunSource]:
    """Return the finished jobs of the sweep at `path`, or `path` itself if it is not a sweep."""
    if not is_sweep_directory(path):
        return [_RunSource(path, format_path(path))]
    jobs = SweepDirectory(path).read_jobs()
    label_keys = [key for key in find_varying_keys(jobs) if key != "seed"]
    sources = [
        _RunSource(job.run.path, format_job_label(job, label_keys) or format_path(path))
        for job in jobs
        if job.status == "done"
    ]
    if not sources:
        raise UserError(f"The sweep {format_path(path)} has no finished job to evaluate.")
    return sources


def _evaluate_run(
    source: _RunSource, request: EvaluationRequest, data_overrides: OverrideValues
) -> EvaluatedRun:
    """Evaluate `source` and return the result. Without out=, also rewrite the run's report."""
    run = RunDirectory(source.path if source.path.is_dir() else source.path.parent.parent)
    default_parent = run.path if run.exists else DEFAULT_OUTPUT_ROOT
    model = load_model_from_path(request, source.path, request.device)
    from gan_cli.evaluation.offline import evaluate_model

    record = evaluate_model(
        model,
        request,
        data_overrides,
        source=source.path,
        output_directory=_get_output_directory(request, default_parent),
    )
    if run.exists and not request.out:
        with suppress_errors("Writing the run's report"):
            write_run_page(run)
    # The best and the last checkpoint are outcomes of the whole run, at any step.
    is_fixed_step = source.path.is_file() or request.checkpoint not in ("best", "last")
    history = read_history(run, model.config.to_raw(), model.step if is_fixed_step else None)
    return EvaluatedRun(source.label, run, history, model.dataset_info.fingerprint, record)


def _write_comparison(evaluated_runs: list[EvaluatedRun], output_directory: Path) -> None:
    """Log tables that compare `evaluated_runs`, and write them as HTML in `output_directory`."""
    tables = build_comparison_tables(evaluated_runs)
    create_output_directory(output_directory)
    page_path = output_directory / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_comparison.html"
    write_comparison_page(page_path, tables)
    logger.info("".join(f"\n{format_comparison_table(table)}\n" for table in tables))
    logger.info(f"Page       {format_path(page_path)}")
