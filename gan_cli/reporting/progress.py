"""Training progress: a bar in a terminal or notebook, and periodic log lines elsewhere."""

import sys
import time
from collections.abc import Mapping
from pathlib import Path

from tqdm import tqdm

from gan_cli.reporting.notebook import NotebookProgressBar, is_in_notebook
from gan_cli.utils.log import logger

BAR_INTERVAL_SECONDS = 0.2
LOG_INTERVAL_SECONDS = 15.0
# Metrics with these prefixes are omitted from log lines, to keep the lines short.
HIDDEN_METRIC_PREFIXES = ("d_real", "d_fake", "js_estimate", "real_sign", "augment_p_")
# The metrics on the bar, with labels that are short enough for 80 columns.
BAR_LABELS = {"d_loss": "D", "critic_gap": "gap", "g_loss": "G", "score": "score"}


class _TerminalProgressBar:
    """A tqdm bar with the interface of `NotebookProgressBar`."""

    def __init__(self) -> None:
        bar_format = "{percentage:3.0f}%|{bar}| {desc}"
        self._bar = tqdm(total=1, bar_format=bar_format, dynamic_ncols=True, leave=False)

    def set_progress(self, progress: float, description: str) -> None:
        """Show `progress`, a fraction from 0 to 1, followed by `description`."""
        self._bar.n = progress
        self._bar.set_description_str(description)

    def show_samples(self, path: Path) -> None:
        """Do nothing, because a terminal cannot display images."""

    def close(self) -> None:
        """Erase the bar."""
        self._bar.close()


class ProgressReporter:
    """Displays a run's position, remaining time, throughput and latest metrics.

    Attributes:
        initial_progress: The fraction of the run that was complete when this launch started.
    """

    def __init__(self, *, step: int, progress: float, batch_size: int, show_bar: bool) -> None:
        """Start timing at `step` and the completed fraction `progress`.

        A bar is shown if `show_bar` is set, in a terminal or a notebook. Otherwise lines are
        logged.
        """
        self.initial_progress = progress
        self._batch_size = batch_size
        self._bar: NotebookProgressBar | _TerminalProgressBar | None = None
        if show_bar and is_in_notebook():
            self._bar = NotebookProgressBar(progress)
        elif show_bar and sys.stderr.isatty():
            self._bar = _TerminalProgressBar()
        self._start_time = time.perf_counter()
        self._last_update_time = self._start_time
        self._last_update_step = step

    def update(self, step: int, progress: float, values: Mapping[str, float]) -> None:
        """Display the state at `step`, unless the previous display was too recent.

        Args:
            step: The number of completed steps.
            progress: The completed fraction of the run.
            values: The latest metrics. If they include "epoch", it is shown in place of `step`.
        """
        now = time.perf_counter()
        if not self._should_update(now, progress):
            return
        metrics = dict(values)
        position = f"epoch {metrics.pop('epoch'):.1f}" if "epoch" in metrics else f"step {step}"
        status = f"{position}, {self._format_timing(now, step, progress)}"
        self._last_update_time = now
        self._last_update_step = step
        if self._bar:
            self._bar.set_progress(progress, " ".join([f"{status},", *_format_for_bar(metrics)]))
        else:
            logger.info(", ".join([f"{progress:4.0%} {status}", *_format_for_log(metrics)]))

    def show_samples(self, path: Path) -> None:
        """Display the sample grid at `path` in a notebook. Elsewhere, do nothing."""
        if self._bar:
            self._bar.show_samples(path)

    def close(self) -> None:
        """Close the progress bar, if there is one."""
        if self._bar:
            self._bar.close()

    def _should_update(self, now: float, progress: float) -> bool:
        """Return whether an update is due. A bar is always updated at the end of the run."""
        if progress <= self.initial_progress:  # the remaining time cannot be estimated yet
            return False
        elapsed_seconds = now - self._last_update_time
        if self._bar:
            return elapsed_seconds >= BAR_INTERVAL_SECONDS or progress == 1
        return elapsed_seconds >= LOG_INTERVAL_SECONDS

    def _format_timing(self, now: float, step: int, progress: float) -> str:
        """Return the estimated remaining time, and the throughput since the last update."""
        launch_seconds = now - self._start_time
        remaining_seconds = launch_seconds * (1 - progress) / (progress - self.initial_progress)
        sample_count = (step - self._last_update_step) * self._batch_size
        throughput = sample_count / (now - self._last_update_time)
        decimals = 0 if throughput >= 10 else 1
        return f"{tqdm.format_interval(remaining_seconds)} left, {throughput:.{decimals}f} img/s"


def _format_for_bar(metrics: Mapping[str, float]) -> list[str]:
    """Return the labeled values of the metrics in BAR_LABELS."""
    labels = dict(BAR_LABELS)
    if "critic_gap" in metrics:  # d_loss is its negative
        del labels["d_loss"]
    return [f"{label} {metrics[name]:.2g}" for name, label in labels.items() if name in metrics]


def _format_for_log(metrics: Mapping[str, float]) -> list[str]:
    """Return "name value" for each of `metrics` that has none of HIDDEN_METRIC_PREFIXES."""
    return [
        f"{name} {value:.3g}"
        for name, value in metrics.items()
        if not name.startswith(HIDDEN_METRIC_PREFIXES)
    ]
