"""Progress display in a notebook cell, without ipywidgets."""

import html
import sys
from pathlib import Path


def is_in_notebook() -> bool:
    """Return whether this process is a Jupyter kernel."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class NotebookProgressBar:
    """A progress bar and the latest sample grid, updated in place in the cell's output."""

    def __init__(self, progress: float) -> None:
        from IPython.display import display

        self._bar_handle = display({"text/plain": ""}, raw=True, display_id=True)
        self._image_handle = display({"text/plain": ""}, raw=True, display_id=True)
        self.set_progress(progress, "starting")

    def set_progress(self, progress: float, description: str) -> None:
        """Show `progress`, a fraction from 0 to 1, followed by `description`."""
        text = f"{progress:.0%} {description}"
        markup = f'<progress value="{progress}"></progress> {html.escape(text)}'
        self._bar_handle.update({"text/html": markup, "text/plain": text}, raw=True)

    def show_samples(self, path: Path) -> None:
        """Replace the displayed image with the PNG at `path`."""
        from IPython.display import Image

        self._image_handle.update(Image(path.read_bytes()))

    def close(self) -> None:
        """Do nothing, so that the bar and the image remain in the cell's output."""
