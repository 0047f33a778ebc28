"""Background threads for trackers, so that a tracker that fails or hangs cannot stop training."""

import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from gan_cli.config import registry
from gan_cli.config.schema import Config
from gan_cli.tracking.tracker import Tracked, Tracker
from gan_cli.utils.errors import UserError, require_extra, suggest_names
from gan_cli.utils.log import logger

# Each name is also a Boolean config key, an installation extra and an importable module.
BUILTIN_TRACKERS = ("tensorboard", "wandb", "mlflow")
CLOSE_TIMEOUT_SECONDS = 60
MAX_QUEUED_CALLS = 2000  # further calls are dropped until the tracker catches up


def get_tracker_names(config: Config) -> list[str]:
    """Return the names of the trackers that `config` enables.

    Raises:
        UserError: If a tracker is unknown or its extra is not installed.
    """
    enabled_builtins = [name for name in BUILTIN_TRACKERS if getattr(config, name)]
    names = list(dict.fromkeys([*enabled_builtins, *config.trackers]))
    valid_names = registry.get_tracker_names()
    for name in names:
        if name not in valid_names:
            raise UserError(
                f"trackers= names the unknown tracker {name}. {suggest_names(name, valid_names)}"
            )
        if name in BUILTIN_TRACKERS:
            require_extra(name, name)
    return names


@dataclass(frozen=True)
class _QueuedCall:
    """A call for the worker thread to make. The thread exits after the final one."""

    invoke: Callable[[Tracker], None]
    is_final: bool = False


class TrackerWorker:
    """Runs one tracker in a daemon thread, and logs a warning for the tracker's first failure."""

    def __init__(self, name: str, run: Tracked) -> None:
        self._name = name
        self._has_warned = False
        self._queue: queue.SimpleQueue[_QueuedCall] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._process_calls, args=(run,), daemon=True)
        self._thread.start()

    def log_scalars(self, step: int, values: dict[str, float]) -> None:
        """Queue `Tracker.scalars(step, values)`, or drop the call if the queue is full."""
        self._submit_call(lambda tracker: tracker.scalars(step, values))

    def log_grid(self, step: int, image: Image.Image) -> None:
        """Queue `Tracker.grid(step, image)`, or drop the call if the queue is full."""
        self._submit_call(lambda tracker: tracker.grid(step, image))

    def close(self, status: str) -> None:
        """Queue `Tracker.close`, and wait up to CLOSE_TIMEOUT_SECONDS for the queue to drain."""
        self._queue.put(_QueuedCall(lambda tracker: tracker.close(status), is_final=True))
        self._thread.join(CLOSE_TIMEOUT_SECONDS)
        if self._thread.is_alive():
            self._warn_once(f"it did not finish within {CLOSE_TIMEOUT_SECONDS} seconds")

    def _submit_call(self, invoke: Callable[[Tracker], None]) -> None:
        """Queue `invoke`, or drop it if the queue is full."""
        if self._queue.qsize() < MAX_QUEUED_CALLS:
            self._queue.put(_QueuedCall(invoke))
        elif self._thread.is_alive():
            self._warn_once(f"it is {MAX_QUEUED_CALLS} calls behind, so further calls are dropped")

    def _process_calls(self, run: Tracked) -> None:
        """Create the tracker for `run`, and make the queued calls up to the final one."""
        try:
            tracker = registry.load_tracker(self._name)(run)
        except Exception as error:
            self._warn_once(f"{type(error).__name__}: {error}")
            return
        while True:
            call = self._queue.get()
            try:
                call.invoke(tracker)
            except Exception as error:
                self._warn_once(f"{type(error).__name__}: {error}")
            if call.is_final:
                return

    def _warn_once(self, reason: str) -> None:
        if not self._has_warned:
            logger.warning(
                f"The tracker {self._name} failed, which does not affect training: {reason}"
            )
        self._has_warned = True
