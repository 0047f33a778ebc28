"""The report.html of a run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gan_cli.metrics.descriptions import (
    CLASS_IOU_PREFIX,
    EVALUATION_METRIC_DESCRIPTIONS,
    get_class_ious,
    get_metric_description,
)
from gan_cli.metrics.diagnosis import diagnose_run, format_baselines
from gan_cli.reporting.charts import Chart, create_chart, extract_curve
from gan_cli.reporting.commands import suggest_commands
from gan_cli.reporting.rendering import encode_image, write_page
from gan_cli.runs.directory import CONFIG_FILE, RunDirectory
from gan_cli.runs.job import SweepMember
from gan_cli.runs.records import MetricsRecord, ReportView
from gan_cli.runs.retention import select_evenly_spaced

MAX_GRID_COUNT = 25
MAX_GRID_HEIGHT = 540
MAX_EVALUATION_COUNT = 20
# The first charts, by title. Every other logged metric gets a chart of its own after these.
CHART_METRICS = {
    "Score": ["score", "w1_floor"],
    "Intersection over union": ["mean_iou"],  # each class's IoU is added to it
    "Diversity": ["variety"],
    "Modes covered": ["modes"],
    "Good samples": ["good"],
    "Score components": ["unreal", "unfaithful"],
    "Losses": ["d_loss", "g_loss"],
    "Discriminator output": ["d_real", "d_fake"],
    "Overfitting": ["d_train", "d_holdout"],
    "Wasserstein distance": ["critic_gap", "w1"],
    "Jensen-Shannon divergence": ["js_estimate", "js"],
    "KL divergence": ["kl", "reverse_kl"],
    "Auxiliary losses": [
        "cycle",
        "identity",
        "reconstruction",
        "domain",
        "semantic",
        "matching",
        "colourfulness",
    ],
    "Adaptive augmentation": [
        "augment_p",
        "augment_p_a",
        "augment_p_b",
        "real_sign",
        "real_sign_a",
        "real_sign_b",
    ],
}
UNCHARTED_KEYS = frozenset({"step", "epoch", "seconds", "lr_factor", "rung"})


class _SampleGrid(NamedTuple):
    """One frame of the report's sample player."""

    step: int
    data_url: str


def write_view(
    run: RunDirectory,
    *,
    command_args: dict[str, list[str]],
    pixelated: bool,
    grid_captions: list[list[str]],
    membership: SweepMember | None,
) -> None:
    """Save the report's inputs that the run's other files lack, so any command can rewrite it.

    Args:
        run: The run directory.
        command_args: The arguments of the suggested "Sample" and "Export" commands.
        pixelated: Whether sample images are enlarged without smoothing.
        grid_captions: The gan-sample index of each cell of the sample grid, row by row.
        membership: The sweep that the run is a job of, if any.
    """
    fields: dict[str, Any] = {
        "uses": command_args,
        "pixelated": pixelated,
        "numbers": grid_captions,
    }
    if membership and run.path.is_relative_to(membership.sweep_directory):
        fields["sweep"] = membership.sweep_directory.name
        fields["label"] = membership.label
        fields["depth"] = len(run.path.relative_to(membership.sweep_directory).parts)
    run.write_view(ReportView(**fields))


def write_run_page(run: RunDirectory) -> None:
    """Write the report of `run` from the files in its directory."""
    raw_config = run.read_config()
    run_result = run.read_result()
    result = run_result.to_dict() if run_result else {}
    records = run.read_metrics()
    diagnosis = diagnose_run(result, records, raw_config["judge"])
    grid_steps = sorted(select_evenly_spaced(run.list_steps("samples"), MAX_GRID_COUNT))
    grids = [
        _SampleGrid(step, encode_image(run.get_step_path("samples", step), MAX_GRID_HEIGHT))
        for step in grid_steps
    ]
    has_epochs = raw_config["epochs"] and all("epoch" in record for record in records)
    write_page(
        run.report_path,
        "run.html",
        run.path.name,
        result=result,
        is_running=result.get("status") == "running",
        config=raw_config,
        config_text=(run.path / CONFIG_FILE).read_text("utf-8"),
        diagnosis=diagnosis,
        baselines=format_baselines(result),
        measures=result.get("measures", {}),
        get_class_ious=get_class_ious,
        view=run.read_view(),
        grids=grids,
        real_grid_url=encode_image(run.path / "samples" / "real.png", MAX_GRID_HEIGHT),
        charts=_create_charts(records, "epoch" if has_epochs else "step"),
        evaluations=run.read_evaluations()[:MAX_EVALUATION_COUNT],
        evaluation_metrics=EVALUATION_METRIC_DESCRIPTIONS,
        commands=suggest_commands(run, diagnosis, "."),
    )


def _create_charts(records: Sequence[MetricsRecord], x_key: str) -> list[Chart]:
    """Return the charts of the active metrics in `records`, with `x_key` on the x axis."""
    active_names = _find_active_metrics(records)
    class_iou_names = sorted(name for name in active_names if name.startswith(CLASS_IOU_PREFIX))
    chart_metrics = CHART_METRICS | {"Intersection over union": ["mean_iou", *class_iou_names]}
    grouped_names = {name for names in chart_metrics.values() for name in names}
    single_charts = {
        get_metric_description(name).title: [name] for name in sorted(active_names - grouped_names)
    }
    charts = []
    for title, candidate_names in (chart_metrics | single_charts).items():
        names = [name for name in candidate_names if name in active_names]
        # A chart of w1 alone would duplicate the score's.
        if not names or names == ["w1"]:
            continue
        curves = {
            get_metric_description(name).title: [extract_curve(records, name, x_key)]
            for name in names
        }
        described_names = [name for name in names if name not in class_iou_names] or names
        charts.append(create_chart(title, curves, described_names, x_key))
    return charts


def _find_active_metrics(records: Sequence[MetricsRecord]) -> set[str]:
    """Return the names of the metrics to chart.

    A metric that is always 0 belongs to a disabled loss and is omitted. The memorization rate and
    the IoU of a class are the exceptions, because 0 is informative there.
    """
    names = {
        name
        for record in records
        for name, value in record.items()
        if value or name == "copies" or name.startswith(CLASS_IOU_PREFIX)
    }
    return names - UNCHARTED_KEYS
