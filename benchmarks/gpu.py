"""Run every GPU test and benchmark, in about ten minutes. A failing row does not stop the others.

Each result is appended to OUT/results.md at once, and each run's last sample grid is saved in OUT.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.classifier import ReferenceClassifier
from benchmarks.common import create_parser, generate_samples, get_last_grid_path, run_gan_train
from benchmarks.reference_metrics import SAMPLE_COUNT, ReferenceEvaluator
from benchmarks.speed import create_workloads
from gan_cli.runs.directory import RunDirectory

MODULE_TIMEOUT_SECONDS = 300

# Maps a run's path and the command-line arguments to metrics from an independent network.
RunEvaluator = Callable[[Path, argparse.Namespace], dict[str, float]]


def run_module(*args: object) -> str:
    """Run `python -m *args` and return its stdout, or raise RuntimeError on a nonzero status."""
    command = [sys.executable, "-m", *map(str, args)]
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=MODULE_TIMEOUT_SECONDS
    )
    if process.returncode:
        raise RuntimeError((process.stdout + process.stderr)[-3000:])
    return process.stdout.strip()


def evaluate_digits(run_path: Path, args: argparse.Namespace) -> dict[str, float]:
    """Return the MNIST classifier's metrics for the run's best checkpoint."""
    classifier = ReferenceClassifier("mnist", args.root, args.device)
    return classifier.compute_metrics(generate_samples(run_path, "best", device=args.device))


def evaluate_cats(run_path: Path, args: argparse.Namespace) -> dict[str, float]:
    """Return the DINOv2 metrics of the run's best checkpoint against --cats."""
    samples = generate_samples(run_path, "best", SAMPLE_COUNT, args.device)
    return ReferenceEvaluator(args.cats, samples.shape[-1], args.device).compute_metrics(samples)


def train_and_evaluate(
    name: str, overrides: list[str], evaluate_run: RunEvaluator, args: argparse.Namespace
) -> str:
    """Train a run, copy its last grid to OUT/`name`.png, and return its metrics as one line.

    `evaluate_run` is skipped if --root is not given.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        run = RunDirectory(Path(temporary_directory, "run"))
        usage = run_gan_train(*overrides, f"device={args.device}", *args.set, f"out={run.path}")
        shutil.copyfile(get_last_grid_path(run), args.out / f"{name}.png")
        result = run.read_result()
        metrics = {
            "total seconds": usage.seconds,
            "seconds": result.seconds,
            "step": result.step,
            "score": result.score,
        }
        if args.root:
            metrics |= evaluate_run(run.path, args)
    return ", ".join(f"{key} {value:.5g}" for key, value in metrics.items())


def create_benchmarks(args: argparse.Namespace) -> dict[str, Callable[[], str]]:
    """Return the benchmarks for `args` by name, each a function that returns its result as text."""
    benchmarks = {"tests": partial(run_module, "pytest", "-q", "-n", "8", "tests/test_cuda.py")}

    def add_training(name: str, overrides: list[str], evaluate_run: RunEvaluator) -> None:
        benchmarks[name] = partial(train_and_evaluate, name, overrides, evaluate_run, args)

    cat_overrides = ["data=folder", f"data.path={args.cats}"]
    add_training("digits", ["model=wgan_gp"], evaluate_digits)
    add_training("cats_64", [*cat_overrides, "minutes=0.5"], evaluate_cats)
    add_training("cats_256", [*cat_overrides, "data.size=256", "minutes=2"], evaluate_cats)

    common_args = [f"--device={args.device}", f"--root={args.root}", f"--photos={args.photos}"]
    precisions = ["fp32"] if args.device == "cpu" else ["fp32", "tf32", "bf16"]
    speed_overrides = [override for override in args.set if not override.startswith("steps=")]
    speed_args = [*common_args, f"--seconds={args.seconds}", "--rounds=1"]
    speed_args += ["--set", *speed_overrides, "--precisions", *precisions]
    for name in create_workloads(Path(), Path(), args.device):
        benchmarks[name] = partial(run_module, "benchmarks.speed", *speed_args, "--only", name)
    benchmarks["memory"] = partial(run_module, "benchmarks.memory", *common_args)
    return benchmarks


def main() -> int:
    """Run the benchmarks that --only selects, and return exit status 1 if any of them failed."""
    parser = create_parser(__doc__)
    parser.set_defaults(device="cuda")
    parser.add_argument("--cats", type=Path, help="a directory of photos to train on")
    parser.add_argument("--out", type=Path, default=Path("gpu"))
    parser.add_argument("--only", nargs="+", help="names of the rows to run")
    parser.add_argument("--set", nargs="+", default=[], help="key=value overrides for every run")
    parser.add_argument("--seconds", default=3, help="duration of each timed run")
    args = parser.parse_args()
    benchmarks = create_benchmarks(args)
    args.out.mkdir(parents=True, exist_ok=True)
    exit_status = 0
    for name in args.only or benchmarks:
        try:
            text = benchmarks[name]()
        except (Exception, SystemExit) as error:
            text = f"Failed: {error}"
            exit_status = 1
        section = f"## {name}\n\n{text}\n"
        with (args.out / "results.md").open("a", encoding="utf-8") as results_file:
            print(section, file=results_file)
        print(section, flush=True)
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
