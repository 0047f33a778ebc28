"""Plot the reference Frechet distance of each run against its training time.

python -m benchmarks.fd_curves REAL_DIRECTORY --plot photos.png "LABEL=RUN" ...
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import generate_samples, print_row
from benchmarks.reference_metrics import SAMPLE_COUNT, ReferenceEvaluator
from gan_cli.runs.directory import RunDirectory


def compute_fd_curve(
    run: RunDirectory, real_directory: Path, stride: int
) -> list[tuple[float, float]]:
    """Return (minutes, FD) of every `stride`-th generator snapshot, counted from the last."""
    evaluator = ReferenceEvaluator(real_directory, run.read_config()["data"]["size"])
    records = run.read_metrics()
    logged_steps = [record["step"] for record in records]
    logged_seconds = [record["seconds"] for record in records]
    points = []
    for step in reversed(run.list_steps("generators")[::-stride]):
        metrics = evaluator.compute_metrics(generate_samples(run.path, step, SAMPLE_COUNT))
        minutes = float(np.interp(step, logged_steps, logged_seconds)) / 60
        points.append((minutes, metrics["fd"]))
        print_row(
            run.path.name,
            step,
            f"{minutes:.1f} min",
            f"FD {metrics['fd']:.0f}",
            f"coverage {metrics['coverage']:.2f}",
        )
    return points


def main() -> None:
    """Evaluate each run's snapshots and save the plot."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_directory", type=Path)
    parser.add_argument("runs", nargs="+", help="RUN or LABEL=RUN")
    parser.add_argument("--every", type=int, default=1, help="stride over the snapshots")
    parser.add_argument("--plot", type=Path, default=Path("photos.png"))
    args = parser.parse_args()
    figure = Figure(figsize=(5.2, 2.7), layout="constrained")
    axes = figure.subplots()
    for run_argument in args.runs:
        label, _, run_path = run_argument.rpartition("=")
        points = compute_fd_curve(RunDirectory(Path(run_path)), args.real_directory, args.every)
        minutes, distances = zip(*points, strict=True)
        axes.plot(minutes, distances, marker=".", label=label or run_path)
    axes.set(xlabel="minutes of training", ylabel="FD (lower is better)", xlim=0, ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(args.plot, dpi=100)


if __name__ == "__main__":
    main()
