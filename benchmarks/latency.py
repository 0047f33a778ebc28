"""Time start-up, sweeps, evaluation, sampling, resuming, reports, export and translation."""

import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from PIL import Image

from benchmarks.common import (
    ProcessUsage,
    create_parser,
    print_row,
    run_cli_command,
    run_gan_train,
    run_python,
)
from gan_cli.cli.train import main as train_in_process
from gan_cli.reporting.run_page import write_run_page
from gan_cli.runs.directory import RunDirectory
from gan_cli.training.validator import Validator

PYTHON_API_SCRIPT = """
import sys, numpy, gan_cli
images = numpy.random.default_rng(0).integers(0, 256, (int(sys.argv[1]), 32, 32, 3), "uint8")
gan_cli.train("steps=1", data=images, out=sys.argv[2]).sample(8)
"""
EXIT_AT_FIRST_STEP_SCRIPT = """
import os
from gan_cli.cli.train import main
from gan_cli.training.trainer import Trainer
Trainer.train_step = lambda *_: os._exit(0)
main()
"""


def measure_evaluation_fraction(run_path: Path, *overrides: str) -> float:
    """Train a run in this process, and return the fraction of its time spent on evaluation."""
    durations = []
    evaluate = Validator.evaluate

    def evaluate_with_timer(validator: Validator) -> dict[str, float]:
        start_time = time.perf_counter()
        metrics = evaluate(validator)
        durations.append(time.perf_counter() - start_time)
        return metrics

    with (
        mock.patch.object(Validator, "evaluate", evaluate_with_timer),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        train_in_process([*overrides, f"out={run_path}"])
    # The run's own duration ends before its last evaluation.
    return sum(durations) / (RunDirectory(run_path).read_result().seconds + durations[-1])


def benchmark_startup(work_directory: Path) -> Path:
    """Print each command's median start-up time, and return the path of a one-step digits run."""
    commands: dict[str, Callable[[int], ProcessUsage]] = {
        "import torch": lambda _: run_python("-c", "import os, torch; os._exit(0)"),
        "--help": lambda _: run_gan_train("--help"),
        "a misspelled key": lambda _: run_python("-m", "gan_cli", "stpes=5", expected_status=2),
        "until the first step": lambda index: run_python(
            "-c", EXIT_AT_FIRST_STEP_SCRIPT, f"out={work_directory}/aborted{index}"
        ),
        "a complete run of 1 step": lambda index: run_gan_train(
            "steps=1", f"out={work_directory}/complete{index}"
        ),
    }
    for label, run_command in commands.items():
        seconds = statistics.median(run_command(index).seconds for index in range(3))
        print_row(label, f"{seconds:.1f} s")
    return work_directory / "complete0"


def benchmark_sweeps(work_directory: Path) -> None:
    """Print the overhead per sweep job, and the time of two jobs with each launcher."""
    small_sweep = run_gan_train("-m", "seed=range(2)", "steps=1", f"out={work_directory}/sweep2")
    large_sweep = run_gan_train("-m", "seed=range(22)", "steps=1", f"out={work_directory}/sweep22")
    seconds_per_job = (large_sweep.seconds - small_sweep.seconds) / 20
    print_row("each additional 1-step job in a sweep", f"{seconds_per_job:.2f} s")
    for launcher in ("basic", "joblib"):
        overrides = ["seed=0,1", "steps=1000", f"hydra/launcher={launcher}"]
        usage = run_gan_train("-m", *overrides, f"out={work_directory}/{launcher}")
        print_row(f"two jobs of 1,000 steps, {launcher}", f"{usage.seconds:.1f} s")


def benchmark_evaluation_overhead(work_directory: Path, photo_directory: Path) -> None:
    """Print the fraction of training time spent on evaluation, for digits and for photos."""
    fraction = measure_evaluation_fraction(work_directory / "digits", "steps=1500")
    print_row("evaluation, digits", f"{fraction:.1%}")
    overrides = ["model=r1gan", "judge=patches", "data=folder", f"data.path={photo_directory}"]
    fraction = measure_evaluation_fraction(work_directory / "photos", *overrides, "steps=500")
    print_row("evaluation, 64 px", f"{fraction:.1%}")


def benchmark_sample_counts(work_directory: Path, digits_run_path: Path) -> None:
    """Time gan-sample and the Python API at a typical sample count and at ten times that."""
    sample_counts = (5000, 50_000)
    for count in sample_counts:
        usage = run_cli_command(
            "sample", f"run={digits_run_path}", f"n={count}", f"out={work_directory}/images{count}"
        )
        print_row(f"gan-sample n={count}", f"{usage.seconds:.1f} s")
    for count in sample_counts:
        usage = run_python("-c", PYTHON_API_SCRIPT, count, work_directory / f"array{count}")
        print_row(f"gan_cli.train on {count} images, 1 step, and sample", f"{usage.seconds:.1f} s")


def benchmark_run_operations(work_directory: Path, net_width: int, step_count: int) -> None:
    """Time the resume, report and exports of a run that logs at each of `step_count` steps."""
    run = RunDirectory(work_directory / f"steps{step_count}")
    overrides = ["every.log=1", "every.sample=5", "keep.generators=0", "batch_size=2", "optim=adam"]
    run_gan_train(f"steps={step_count}", f"net.width={net_width}", *overrides, f"out={run.path}")
    megabytes = run.best_checkpoint_path.stat().st_size / 1e6
    run_size = f"{megabytes:.0f} MB, {step_count} records, {step_count // 5} grids"
    usage = run_python("-c", EXIT_AT_FIRST_STEP_SCRIPT, f"resume={run.path}", "steps=9999")
    print_row(f"resume, until its first step: {run_size}", f"{usage.seconds:.1f} s")
    start_time = time.perf_counter()
    write_run_page(run)
    print_row("its report", f"{time.perf_counter() - start_time:.1f} s")
    for extension in ("pt2", "onnx"):
        usage = run_cli_command("export", f"run={run.path}", f"out={run.path}.{extension}")
        print_row(f"its export as {extension}", f"{usage.seconds:.1f} s")


def benchmark_translation(work_directory: Path, photo_directory: Path) -> None:
    """Time gan-sample's translation of the photos, and of twenty 12-megapixel versions."""
    run_path = work_directory / "translator"
    domain_overrides = [f"data.a={photo_directory}", f"data.b={photo_directory}"]
    run_gan_train("model=cyclegan", *domain_overrides, "steps=1", f"out={run_path}")
    large_directory = work_directory / "large"
    large_directory.mkdir()
    for path in sorted(photo_directory.rglob("*.jpg"))[:20]:
        Image.open(path).resize((4000, 3000)).save(large_directory / path.name)
    inputs = {"the photos": photo_directory, "twenty of 12 megapixels": large_directory}
    for label, input_directory in inputs.items():
        overrides = [f"run={run_path}", "direction=a_to_b", f"input={input_directory}"]
        usage = run_cli_command("sample", *overrides, f"out={work_directory / label}")
        print_row(
            f"translating {label}", f"{usage.seconds:.1f} s", f"{usage.peak_bytes / 2**20:.0f} MiB"
        )


def benchmark_gan_eval(work_directory: Path, photo_directory: Path, digits_run_path: Path) -> None:
    """Time gan-eval with an empty and with a filled cache of real features."""
    photo_run_path = work_directory / "photos256"
    overrides = ["data=folder", f"data.path={photo_directory}", "data.size=256", "grow_from=null"]
    run_gan_train(*overrides, "judge=patches", "steps=1", f"out={photo_run_path}")
    for label, run_path in {"digits": digits_run_path, "photos of 256 px": photo_run_path}.items():
        # A new seed selects real images whose features are not cached yet.
        eval_overrides = [f"run={run_path}", f"seed={time.time_ns() % 10**9}"]
        cold_usage = run_cli_command("evaluate", *eval_overrides)
        warm_usage = run_cli_command("evaluate", *eval_overrides)
        print_row(
            f"gan-eval on {label}, uncached and cached",
            f"{cold_usage.seconds:.0f} s, {warm_usage.seconds:.0f} s",
        )


def main() -> None:
    """Run every latency benchmark in a temporary directory, and print the results as table rows."""
    photo_directory = create_parser(__doc__).parse_args().photos
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        digits_run_path = benchmark_startup(work_directory)
        benchmark_sweeps(work_directory)
        benchmark_evaluation_overhead(work_directory, photo_directory)
        benchmark_sample_counts(work_directory, digits_run_path)
        # The parameter count grows with the square of the width, so both sizes grow about tenfold.
        benchmark_run_operations(work_directory, net_width=32, step_count=100)
        benchmark_run_operations(work_directory, net_width=96, step_count=1000)
        benchmark_translation(work_directory, photo_directory)
        benchmark_gan_eval(work_directory, photo_directory, digits_run_path)


if __name__ == "__main__":
    main()
