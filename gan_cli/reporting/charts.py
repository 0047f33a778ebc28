"""The data of a report's line charts, which templates/report.js draws with uPlot."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from gan_cli.metrics.descriptions import get_metric_description

MAX_CURVE_POINTS = 400  # longer curves are averaged down, so that a report stays small
LOG_SCALE_METRICS = frozenset({"score", "push", "kl"})
MIN_LOG_SCALE_RATIO = 10  # of a chart's largest value to its smallest
SERIES_COLORS = (
    "#1f77b4",
    "#d9480f",
    "#2b8a3e",
    "#9467bd",
    "#8c564b",
    "#d6336c",
    "#495057",
    "#9c9a00",
    "#0c8599",
    "#e67700",
)


class Curve(NamedTuple):
    """The points of one line. It serializes to uPlot's `[x, y]` format."""

    x: list[float]
    y: list[float]


class Series(TypedDict):
    """Curves that share a legend entry and a color."""

    label: str
    color: str
    curves: list[Curve]


class MetricNote(TypedDict):
    """The description of a metric, shown below its chart."""

    key: str
    title: str
    explanation: str


class Chart(TypedDict):
    """One chart, as it is serialized for report.js."""

    title: str
    series: list[Series]
    x_label: str
    y_label: str
    has_integer_x: bool
    has_log_y: bool
    notes: list[MetricNote]


def extract_curve(records: Sequence[Mapping[str, Any]], name: str, x_key: str = "step") -> Curve:
    """Return metric `name` against `x_key`, averaged in windows down to MAX_CURVE_POINTS points.

    Each point has its window's last x, and the mean y rounded to four significant digits.
    """
    matching_records = [record for record in records if name in record and x_key in record]
    window_size = max(1, math.ceil(len(matching_records) / MAX_CURVE_POINTS))
    curve = Curve(x=[], y=[])
    for window in itertools.batched(matching_records, window_size):
        mean = sum(record[name] for record in window) / len(window)
        curve.x.append(window[-1][x_key])
        curve.y.append(float(f"{mean:.4g}"))
    return curve


def create_chart(
    title: str,
    curves_by_label: Mapping[str, list[Curve]],
    metric_names: Sequence[str],
    x_key: str = "step",
) -> Chart:
    """Return a chart in which the curves of each label share a color.

    Args:
        title: The chart's caption.
        curves_by_label: The curves for each legend entry. Empty curves are omitted.
        metric_names: The metrics that the curves show. The first determines the y scale.
        x_key: The logged value on the x axis.
    """
    series_list = []
    for (label, curves), color in zip(curves_by_label.items(), itertools.cycle(SERIES_COLORS)):
        nonempty_curves = [curve for curve in curves if curve.x]
        if nonempty_curves:
            series_list.append(Series(label=label, color=color, curves=nonempty_curves))
    notes = [_create_note(name) for name in metric_names]
    return Chart(
        title=title,
        series=series_list,
        x_label=get_metric_description(x_key).title,
        y_label=notes[0]["title"] if len(notes) == 1 else title,
        has_integer_x=x_key == "step",
        has_log_y=metric_names[0] in LOG_SCALE_METRICS and _has_wide_range(series_list),
        notes=notes,
    )


def _create_note(name: str) -> MetricNote:
    description = get_metric_description(name)
    return MetricNote(key=name, title=description.title, explanation=description.explanation)


def _has_wide_range(series_list: list[Series]) -> bool:
    """Return whether all values are positive and span more than MIN_LOG_SCALE_RATIO."""
    values = [value for series in series_list for curve in series["curves"] for value in curve.y]
    return 0 < MIN_LOG_SCALE_RATIO * min(values) < max(values)
