"""Plots of a point set, with the generated points and the discriminator's output over them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm, Normalize
from PIL import Image
from torch import Tensor

from gan_cli.data.mixtures import GaussianMixture
from gan_cli.evaluation.plots.figure import (
    DISCRIMINATOR_COLOR,
    FAKE_COLOR,
    REAL_COLOR,
    create_figure,
    render_figure,
)

SCATTER_POINT_COUNT = 1000
ARROW_COUNT = 60
BIN_COUNT = 160  # along each axis

type Limits = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class DiscriminatorField:
    """The discriminator as a function of position.

    Attributes:
        compute_output: Maps points [count, dim] to outputs [count].
        is_probability: Whether the outputs estimate D* = p / (p + p_G), or are raw logits.
        negative_gradients: The generator loss's negative gradient at the first generated points.
    """

    compute_output: Callable[[Tensor], Tensor]
    is_probability: bool
    negative_gradients: Tensor


def plot_points(
    mixture: GaussianMixture,
    fake_points: Tensor | None = None,
    field: DiscriminatorField | None = None,
) -> Image.Image:
    """Plot `mixture`, as a density in 1-D and as a scatter plot in 2-D.

    Args:
        mixture: The real distribution.
        fake_points: Generated points to overlay, [count, dim].
        field: The discriminator to overlay. It is ignored without `fake_points`.
    """
    figure = create_figure()
    axes = figure.add_axes((0.1, 0.07, 0.8, 0.8))
    if mixture.dim == 1:
        _plot_densities(axes, mixture, fake_points, field)
    else:
        _plot_scatter(axes, mixture, fake_points, field)
    figure.legend(loc="upper center", ncols=mixture.dim + 1, frameon=False, markerscale=3)
    return render_figure(figure)


def _compute_limits(mixture: GaussianMixture) -> Limits:
    """Return axis limits that are the same at every step.

    They include the origin, because an untrained generator's points lie near it.
    """
    low = min(0, float(mixture.means.min()))
    high = max(0, float(mixture.means.max()))
    margin = 0.15 * (high - low) + 4 * mixture.std
    return low - margin, high + margin


def _plot_densities(
    axes: Axes,
    mixture: GaussianMixture,
    fake_points: Tensor | None,
    field: DiscriminatorField | None,
) -> None:
    """Plot the densities of `mixture` and any `fake_points`, [count, 1], and any `field`."""
    limits = _compute_limits(mixture)
    edges = torch.linspace(*limits, BIN_COUNT + 1)
    centers = (edges[1:] + edges[:-1]) / 2
    x = centers.numpy()
    real_density = mixture.compute_density(centers[:, None])
    axes.fill_between(
        x, real_density.numpy(), color=REAL_COLOR, alpha=0.35, linewidth=0, label="data, p"
    )
    axes.set(xlim=limits, ylim=(0, 2 * float(real_density.max())), ylabel="density")
    if fake_points is None:
        return
    bin_counts = torch.histogram(fake_points[:, 0], edges).hist
    fake_density = bin_counts / len(fake_points) / (edges[1] - edges[0])
    axes.fill_between(
        x, fake_density.numpy(), color=FAKE_COLOR, alpha=0.35, linewidth=0, label="generated, p_G"
    )
    if field is None:
        return

    output_axes = axes.twinx()
    outputs = field.compute_output(centers[:, None])
    if field.is_probability:
        output_axes.plot(
            x, outputs.numpy(), color=DISCRIMINATOR_COLOR, linewidth=2, label="learned D"
        )
        # Where both densities are near 0, a histogram cannot estimate their ratio.
        total_density = real_density + fake_density
        is_supported = total_density > 0.005 * real_density.max()
        optimal_outputs = torch.where(is_supported, real_density / total_density, torch.nan)
        output_axes.plot(x, optimal_outputs.numpy(), "k--", linewidth=1, label="D* = p / (p + p_G)")
        output_axes.set_ylim(-0.02, 1.02)
    else:
        # A critic's outputs are defined only up to a constant. These limits fit a slope of 1.
        half_range = float(edges[-1] - edges[0]) / 2
        output_axes.set_ylim(-half_range, half_range)
        outputs = outputs - outputs.mean()
        output_axes.plot(
            x, outputs.numpy(), color=DISCRIMINATOR_COLOR, linewidth=2, label="critic's output"
        )


def _plot_scatter(
    axes: Axes,
    mixture: GaussianMixture,
    fake_points: Tensor | None,
    field: DiscriminatorField | None,
) -> None:
    """Plot `mixture`'s samples, any `fake_points`, [count, 2], and any `field` as a heat map."""
    limits = _compute_limits(mixture)
    real_points, _ = mixture.sample(SCATTER_POINT_COUNT, "plot")
    real_x, real_y = real_points.T.numpy()
    axes.scatter(real_x, real_y, s=5, color=REAL_COLOR, linewidths=0, label="data")
    axes.set(xlim=limits, ylim=limits)
    if fake_points is None:
        return
    fake_x, fake_y = fake_points[:SCATTER_POINT_COUNT].T.numpy()
    axes.scatter(fake_x, fake_y, s=5, color=FAKE_COLOR, linewidths=0, alpha=0.7, label="generated")
    if field is None:
        return
    _plot_heat_map(axes, field, limits)
    _plot_gradients(axes, fake_points[:ARROW_COUNT], field.negative_gradients[:ARROW_COUNT], limits)


def _plot_heat_map(axes: Axes, field: DiscriminatorField, limits: Limits) -> None:
    """Plot the discriminator's outputs, with a color scale that is the same at every step."""
    coordinates = torch.linspace(*limits, BIN_COUNT)
    outputs = field.compute_output(torch.cartesian_prod(coordinates, coordinates))
    outputs = outputs.view(BIN_COUNT, BIN_COUNT).T  # [y, x]
    if field.is_probability:
        color_scale = Normalize(0, 1)
        ticks = [0, 0.5, 1]
    else:
        # A critic's outputs are defined only up to a constant. The scale spans a slope of 1, and
        # is finer near 0 because a critic with clipped weights is much flatter.
        outputs = outputs - outputs.mean()
        half_range = (limits[1] - limits[0]) / 2
        color_scale = AsinhNorm(half_range / 20, -half_range, half_range)
        ticks = [half_range * fraction for fraction in (-1, -0.1, 0, 0.1, 1)]
    heat_map = axes.imshow(
        outputs.numpy(), "PuOr", color_scale, origin="lower", extent=(*limits, *limits), alpha=0.45
    )
    colorbar_axes = axes.inset_axes((1.015, 0, 0.025, 1))
    colorbar = axes.figure.colorbar(heat_map, cax=colorbar_axes, format="%.2g", ticks=ticks)
    colorbar.ax.set_title("D", fontsize=10)
    colorbar.ax.tick_params(labelsize=7, pad=1)


def _plot_gradients(axes: Axes, points: Tensor, gradients: Tensor, limits: Limits) -> None:
    """Draw `gradients` as arrows from `points`, both [count, 2].

    Arrow lengths are comparable only within one plot. The logged metric "push" gives the scale.
    """
    typical_norm = gradients.norm(dim=1).quantile(0.9).clamp(min=1e-30)
    arrows = (gradients / typical_norm).renorm(2, 0, maxnorm=2)
    arrows *= 0.06 * (limits[1] - limits[0])
    axes.quiver(
        *points.T.numpy(),
        *arrows.T.numpy(),
        angles="xy",
        scale_units="xy",
        scale=1,
        width=0.002,
        color="#444",
        zorder=0.5,  # below the points
    )
    # An empty line provides the legend entry for the arrows.
    axes.plot([], [], "k", marker="$→$", markersize=5, linestyle="", label="push on the generator")
