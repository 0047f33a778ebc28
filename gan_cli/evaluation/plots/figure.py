"""The figure size, colors and rasterization that all sample plots share."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

REAL_COLOR = "#1f77b4"
FAKE_COLOR = "#d9480f"
DISCRIMINATOR_COLOR = "#2b8a3e"


def create_figure() -> Figure:
    """Return an empty figure of 540 x 540 pixels that pyplot's global state does not track."""
    return Figure(figsize=(5.4, 5.4), dpi=100)


def render_figure(figure: Figure) -> Image.Image:
    """Rasterize `figure` to an RGB image."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
