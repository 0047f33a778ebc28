"""A scatter plot matrix of vectors, with each coordinate's histogram on the diagonal."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from gan_cli.evaluation.plots.figure import FAKE_COLOR, REAL_COLOR, create_figure, render_figure

BIN_COUNT = 40
SET_COLORS = (REAL_COLOR, FAKE_COLOR)
SET_LABELS = ("data", "generated")


def plot_pairs(vector_sets: list[np.ndarray], axis_name: str) -> Image.Image:
    """Plot every pair of coordinates, in the lower triangle of a grid.

    Args:
        vector_sets: The real vectors and, optionally, the generated ones, each [count, dim].
        axis_name: The prefix of the axis labels, as in "column 2".
    """
    real_vectors = vector_sets[0]
    dim = real_vectors.shape[1]
    limits = _compute_limits(real_vectors)
    figure = create_figure()
    grid_spec = figure.add_gridspec(
        dim, dim, left=0.13, right=0.98, bottom=0.1, top=0.92, wspace=0.08, hspace=0.08
    )
    for column, row in itertools.combinations_with_replacement(range(dim), 2):
        axes = figure.add_subplot(grid_spec[row, column], xlim=limits[column])
        if row == column:
            _plot_histograms(axes, vector_sets, column, limits[column])
        else:
            _plot_scatter(axes, vector_sets, column, row)
            axes.set_ylim(limits[row])
        has_x_labels = row == dim - 1
        has_y_labels = row > 0 and column == 0
        if has_x_labels:
            axes.set_xlabel(f"{axis_name} {column}")
        if has_y_labels:
            axes.set_ylabel(f"{axis_name} {row}")
        axes.locator_params(nbins=3)
        axes.tick_params(
            labelsize=7, labelbottom=has_x_labels, labelleft=has_y_labels, left=row != column
        )
    legend_handles, legend_labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(legend_handles, legend_labels, loc="upper center", ncols=2, frameon=False)
    return render_figure(figure)


def _compute_limits(real_vectors: np.ndarray) -> list[tuple[float, float]]:
    """Return (low, high) axis limits for each column of `real_vectors`, [count, dim]."""
    low = real_vectors.min(0)
    high = real_vectors.max(0)
    margin = np.where(high > low, 0.1 * (high - low), 1 + abs(low) / 1e3)
    return list(zip(low - margin, high + margin, strict=True))


def _plot_histograms(
    axes: Axes, vector_sets: list[np.ndarray], coordinate: int, limits: tuple[float, float]
) -> None:
    """Plot the normalized histogram of column `coordinate` of each [count, dim] vector set."""
    for vectors, color, label in zip(vector_sets, SET_COLORS, SET_LABELS, strict=False):
        bin_counts, edges = np.histogram(vectors[:, coordinate].astype(float), BIN_COUNT, limits)
        fractions = bin_counts / len(vectors)
        axes.stairs(fractions, edges, fill=True, color=color, alpha=0.45, label=label)


def _plot_scatter(
    axes: Axes, vector_sets: list[np.ndarray], x_coordinate: int, y_coordinate: int
) -> None:
    """Plot column `y_coordinate` against `x_coordinate` for each [count, dim] vector set."""
    for vectors, color in zip(vector_sets, SET_COLORS, strict=False):
        x = vectors[:, x_coordinate]
        y = vectors[:, y_coordinate]
        axes.plot(x, y, ".", markersize=1.5, color=color, alpha=0.6)
