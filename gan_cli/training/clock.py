"""Measurement of a run's training time."""

import contextlib
import threading
import time
from collections.abc import Iterator

TICK_SECONDS = 0.1
MAX_TICK_GAP_SECONDS = 1.0


class TrainingClock:
    """A stopwatch that excludes the time during which the process or the machine is suspended.

    A background thread reads the clock every TICK_SECONDS. A gap of MAX_TICK_GAP_SECONDS or more
    between two reads means that no thread was running, and counts as a single tick.
    """

    def __init__(self) -> None:
        self._elapsed_seconds = 0.0
        self._last_read_time = time.perf_counter()
        self._lock = threading.Lock()
        self._stop_event = threading.Event()

    def read_seconds(self) -> float:
        """Return the training time so far, in seconds."""
        with self._lock:
            current_time = time.perf_counter()
            gap_seconds = current_time - self._last_read_time
            self._last_read_time = current_time
            was_suspended = gap_seconds >= MAX_TICK_GAP_SECONDS
            self._elapsed_seconds += TICK_SECONDS if was_suspended else gap_seconds
            return self._elapsed_seconds

    @contextlib.contextmanager
    def start(self, initial_seconds: float = 0.0) -> Iterator[None]:
        """Run the clock from `initial_seconds` for the duration of the block."""
        self._set_seconds(initial_seconds)
        self._stop_event.clear()
        threading.Thread(target=self._run_ticker, daemon=True).start()
        try:
            yield
        finally:
            self._stop_event.set()

    @contextlib.contextmanager
    def pause(self) -> Iterator[None]:
        """Exclude the block from the training time.

        Use this for one-time work, which would otherwise count against only the first job of a
        sweep.
        """
        elapsed_seconds = self.read_seconds()
        try:
            yield
        finally:
            self._set_seconds(elapsed_seconds)

    def _set_seconds(self, elapsed_seconds: float) -> None:
        with self._lock:
            self._elapsed_seconds = elapsed_seconds
            self._last_read_time = time.perf_counter()

    def _run_ticker(self) -> None:
        while not self._stop_event.wait(TICK_SECONDS):
            self.read_seconds()
