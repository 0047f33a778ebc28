"""Measure how soon gan-train reaches the score that the baseline DCGAN has after ten minutes."""

import argparse
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.baseline_dcgan import ScoreCurve, compute_final_score, load_or_compute_dcgan_curve
from benchmarks.common import create_parser, print_row, run_gan_train
from gan_cli.runs.directory import RunDirectory

BASELINE = "textbook DCGAN"
MINUTES_BY_MODEL = {"r1gan": 0.5, "wgan_gp": 1}
COLORS = {BASELINE: "gray", "r1gan": "tab:blue", "wgan_gp": "tab:orange"}
LEGEND_LABELS = {BASELINE: BASELINE, "r1gan": "gan-train (r1gan)", "wgan_gp": "wgan_gp"}

CurvesByModel = dict[str, list[ScoreCurve]]  # Each list has one curve per seed.


def train_score_curve(run_path: Path, *overrides: str) -> ScoreCurve:
    """Train or resume the run at `run_path`, and return its logged scores."""
    run_gan_train(*overrides, f"out={run_path}", "resume=auto")
    records = RunDirectory(run_path).read_metrics()
    return [(record["seconds"], record["score"]) for record in records if "score" in record]


def benchmark_dataset(
    dataset_name: str, data_overrides: list[str], output_directory: Path, args: argparse.Namespace
) -> CurvesByModel:
    """Print the final scores on one dataset, and return the score curves of each model."""
    baseline_curves = {
        width: load_or_compute_dcgan_curve(
            data_overrides, width, args.device, output_directory / f"{dataset_name}-{width}"
        )
        for width in args.widths
    }
    baseline_scores = [
        f"{compute_final_score(curve):.2f} at width {width}"
        for width, curve in baseline_curves.items()
    ]
    print_row(dataset_name, f"{BASELINE}, 10 minutes", ", ".join(baseline_scores))
    curves = {BASELINE: [min(baseline_curves.values(), key=compute_final_score)]}
    for model, minutes in MINUTES_BY_MODEL.items():
        overrides = [
            *data_overrides,
            f"model={model}",
            f"minutes={minutes}",
            f"device={args.device}",
        ]
        curves[model] = [
            train_score_curve(
                output_directory / f"{dataset_name}-{model}-{seed}", *overrides, f"seed={seed}"
            )
            for seed in args.seeds
        ]
        final_scores = [f"{curve[-1][1]:.2f}" for curve in curves[model]]
        print_row(dataset_name, f"{model}, {60 * minutes:.0f} s", ", ".join(final_scores))
    return curves


def plot_curves(curves_by_dataset: dict[str, CurvesByModel], path: Path) -> None:
    """Save a figure with one log-log panel of score against time per dataset."""
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, len(curves_by_dataset))
    for axes, (dataset_name, curves) in zip(panels, curves_by_dataset.items(), strict=True):
        for model, seed_curves in curves.items():
            for index, curve in enumerate(seed_curves):
                seconds, scores = zip(*curve, strict=True)
                label = LEGEND_LABELS[model] if index == 0 else None
                axes.loglog(seconds, scores, color=COLORS[model], label=label, lw=1.2)
        axes.axhline(compute_final_score(curves[BASELINE][0]), color="gray", ls=":", lw=1)
        axes.set(title=dataset_name, xlabel="seconds of training")
        axes.set_xticks([10, 30, 60, 180, 600], ["10", "30", "60", "180", "600"])
        axes.minorticks_off()
        axes.set_yticks([1, 3, 10, 30])
        axes.yaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("score (lower is better)")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    """Compare the score curves on MNIST, Fashion-MNIST and --photos, and save them to --plot."""
    parser = create_parser(__doc__)
    parser.add_argument("--seeds", nargs="+", default=[1, 2, 3], help="tuning used seed 0")
    parser.add_argument("--widths", type=int, nargs="+", default=[16, 32], help="of the DCGAN")
    parser.add_argument("--runs", type=Path, help="output directory; existing runs are reused")
    parser.add_argument("--plot", type=Path, default=Path("sooner.png"))
    args = parser.parse_args()
    overrides_by_dataset = {
        "MNIST": ["data=mnist", f"data.root={args.root}"],
        "Fashion-MNIST": ["data=fashion_mnist", f"data.root={args.root}"],
        "flowers": [
            "data=folder",
            f"data.path={args.photos}",
            "data.size=32",
            "backbone=none",
            "judge=patches",
        ],
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = args.runs or Path(temporary_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        curves_by_dataset = {
            name: benchmark_dataset(name, overrides, output_directory, args)
            for name, overrides in overrides_by_dataset.items()
        }
    plot_curves(curves_by_dataset, args.plot)


if __name__ == "__main__":
    main()
