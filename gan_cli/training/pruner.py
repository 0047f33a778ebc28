"""Early stopping of a trial that is behind the other trials of a hyperparameter search."""

from gan_cli.metrics.objective import RUNGS, Pruning
from gan_cli.runs.records import MetricsRecord


class TrialPruner:
    """Tracks the rungs: the fractions of its duration at which a trial is compared with others.

    Args:
        pruning: The objective and its threshold at each rung, or None to disable pruning.
        initial_progress: The completed fraction of the run. Earlier rungs are skipped.
    """

    def __init__(self, pruning: Pruning | None, initial_progress: float) -> None:
        self._pruning = pruning
        self._pending_rungs = [rung for rung in RUNGS if rung > initial_progress] if pruning else []

    def pop_reached_rung(self, progress: float) -> float | None:
        """Return the last rung that was reached since the previous call, or None if none was.

        A run that is complete, at `progress` 1, has no rung.
        """
        rung = None
        while self._pending_rungs and self._pending_rungs[0] <= progress < 1:
            rung = self._pending_rungs.pop(0)
        return rung

    def should_prune(self, record: MetricsRecord) -> bool:
        """Return whether `record` was logged at a rung and is worse than that rung's threshold."""
        return self._pruning is not None and "rung" in record and self._pruning.should_prune(record)
