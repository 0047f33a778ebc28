"""Run the experiments of docs/theory.md, and reproduce the numbers and figures of that page."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.stats import spearmanr

from benchmarks.common import create_parser, get_last_grid_path, print_row, run_gan_train
from gan_cli.metrics.ranking import SeedGroup
from gan_cli.reporting.charts import extract_curve
from gan_cli.runs.directory import RunDirectory
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.sweeps.ranking import rank_jobs

PANEL_PIXELS = 330
PANEL_COLUMNS = 4
REPORTED_METRICS = ("score", "w1", "modes", "good", "push", "seconds")
LOG_SCALE_METRICS = ("score", "push")


@dataclass(frozen=True)
class Chart:
    """A plot of the logged `metric` against `x_key`, with one line per job of `groups`."""

    groups: list[SeedGroup]
    metric: str
    x_key: str = "step"


def format_values(name: str, values: list[float]) -> str:
    """Return `name` followed by `values`, each with three significant digits."""
    return f"{name} {', '.join(f'{value:.3g}' for value in values)}"


def run_experiment(name: str, output_directory: Path) -> list[SeedGroup]:
    """Run or resume an experiment, print its final metrics, and return its groups in job order."""
    sweep = SweepDirectory(output_directory / name)
    run_gan_train(f"experiment={name}", f"out={sweep.path}", "resume=auto")
    groups = [group for ranking in rank_jobs(sweep.read_jobs()).values() for group in ranking]
    groups.sort(key=lambda group: group.runs[0].index)
    for group in groups:
        cells = [
            format_values(metric, [job.final_metrics[metric] for job in group.runs])
            for metric in REPORTED_METRICS
            if metric in group.runs[0].final_metrics
        ]
        print_row(name, group.label, *cells)
    return groups


def save_image_panels(image_paths: dict[str, Path], output_path: Path) -> None:
    """Save a figure of the images in `image_paths`, each titled with its key."""
    row_count = math.ceil(len(image_paths) / PANEL_COLUMNS)
    figure = Figure(
        figsize=(PANEL_COLUMNS * PANEL_PIXELS / 100, row_count * (PANEL_PIXELS + 25) / 100)
    )
    for position, (title, image_path) in enumerate(image_paths.items(), start=1):
        axes = figure.add_subplot(row_count, PANEL_COLUMNS, position)
        axes.imshow(Image.open(image_path).convert("RGB"))
        axes.set_title(title, fontsize=11, pad=3)
        axes.axis("off")
    figure.subplots_adjust(0, 0, 1, 1 - 0.065 / row_count, 0.01, 0.08)
    figure.savefig(output_path, dpi=110, pil_kwargs={"quality": 85})


def save_charts(charts: list[Chart], output_path: Path) -> None:
    """Save a figure with `charts` side by side, using one color per group."""
    figure = Figure(figsize=(4 * len(charts), 3.7), layout="constrained")
    for axes, chart in zip(figure.subplots(1, len(charts)), charts, strict=True):
        for group_index, group in enumerate(chart.groups):
            for job_index, job in enumerate(group.runs):
                x, y = extract_curve(job.run.read_metrics(), chart.metric, chart.x_key)
                label = group.label.replace("schedule.", "") if job_index == 0 else None
                axes.plot(x, y, color=f"C{group_index}", linewidth=1, label=label)
        y_scale = "log" if chart.metric in LOG_SCALE_METRICS else "linear"
        axes.set(xlabel=chart.x_key, ylabel=chart.metric, yscale=y_scale)
        axes.legend(frameon=False, fontsize=8, loc="lower left", bbox_to_anchor=(0, 1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(output_path, dpi=90, pil_kwargs={"quality": 85})


def average_between_evaluations(run: RunDirectory, metric: str) -> tuple[list[float], list[float]]:
    """Return each evaluation's score, and the mean of `metric` since the previous evaluation."""
    scores = []
    means = []
    window = []
    for record in run.read_metrics():
        window.append(record[metric])
        if "score" in record:
            scores.append(record["score"])
            means.append(float(np.mean(window)))
            window = []
    return scores, means


def report_minimax_game(output_directory: Path, figure_directory: Path) -> None:
    """Train the original GAN on a Gaussian, and save its first three plots and its last."""
    run = RunDirectory(output_directory / "game")
    run_gan_train("model=gan", "data=gaussian", f"out={run.path}", "resume=auto")
    steps = run.list_steps("samples")
    image_paths = {
        f"step {step}": run.get_step_path("samples", step) for step in [*steps[:3], steps[-1]]
    }
    save_image_panels(image_paths, figure_directory / "game.webp")


def report_final_samples(name: str, output_directory: Path, figure_directory: Path) -> None:
    """Run the experiment `name`, and save the last sample plot of each group's first seed."""
    groups = run_experiment(name, output_directory)
    image_paths = {group.label: get_last_grid_path(group.runs[0].run) for group in groups}
    save_image_panels(image_paths, figure_directory / f"{name}.webp")


def report_saturation(output_directory: Path, figure_directory: Path) -> None:
    """Run the saturation experiment, and plot the generator's gradient norm (`push`)."""
    groups = run_experiment("saturation", output_directory)
    charts = [Chart(groups[start : start + 3], "push") for start in (0, 3, 6)]
    save_charts(charts, figure_directory / "saturation.webp")


def report_critic_steps(output_directory: Path, figure_directory: Path) -> None:
    """Run the critic_steps experiment, and compare its scores at equal training time."""
    groups = run_experiment("critic_steps", output_directory)
    charts = [Chart(groups, "score"), Chart(groups, "score", "seconds"), Chart(groups, "d_loss")]
    save_charts(charts, figure_directory / "critic_steps.webp")
    min_seconds = min(job.run.read_result().seconds for group in groups for job in group.runs)
    for group in groups:
        scores = []
        seed_losses = []
        for job in group.runs:
            curve = extract_curve(job.run.read_metrics(), "score", "seconds")
            scores.append(np.interp(min_seconds, curve.x, curve.y))
            _, losses = average_between_evaluations(job.run, "d_loss")
            seed_losses.append(losses)
        print_row(
            group.label,
            format_values(f"at {min_seconds:.0f} s", scores),
            format_values("d_loss", np.mean(seed_losses, axis=0)),
        )


def report_critic_tracks_quality(output_directory: Path, figure_directory: Path) -> None:
    """Run the critic_tracks_quality experiment, and correlate each estimate with the score."""
    groups = run_experiment("critic_tracks_quality", output_directory)
    charts = [Chart(groups, "score"), Chart(groups[:2], "d_loss"), Chart(groups[2:], "critic_gap")]
    save_charts(charts, figure_directory / "critic_tracks_quality.webp")
    for group in groups:
        is_wasserstein = "critic_gap" in group.runs[0].run.read_metrics()[-1]
        metric = "critic_gap" if is_wasserstein else "js_estimate"
        correlations = []
        for job in group.runs:
            scores, estimates = average_between_evaluations(job.run, metric)
            correlations.append(spearmanr(scores, estimates).statistic)
        print_row(group.label, format_values(metric, correlations))


def main() -> None:
    """Run the experiments of docs/theory.md in --runs, and save their figures in --figures."""
    parser = create_parser(__doc__)
    parser.add_argument(
        "--runs",
        type=Path,
        default=Path("outputs/theory"),
        help="output directory; existing runs are reused",
    )
    parser.add_argument("--figures", type=Path, default=Path("docs/pictures"))
    args = parser.parse_args()
    report_minimax_game(args.runs, args.figures)
    for name in ("mode_collapse", "divergences", "clipping"):
        report_final_samples(name, args.runs, args.figures)
    report_saturation(args.runs, args.figures)
    report_critic_steps(args.runs, args.figures)
    report_critic_tracks_quality(args.runs, args.figures)


if __name__ == "__main__":
    main()
