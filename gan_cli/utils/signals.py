"""Temporary handlers for the signals that stop a run."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from gan_cli.utils.errors import Interrupted

STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
)


@contextlib.contextmanager
def handle_signals(
    handler: Callable[[int], object], signal_numbers: Sequence[int] = STOP_SIGNALS
) -> Iterator[None]:
    """Call `handler(signal_number)` for each signal received in the block.

    Outside the main thread, which alone receives signals, this has no effect.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handlers = {
        number: signal.signal(number, lambda received_number, frame: handler(received_number))
        for number in signal_numbers
        if not _is_ignored_by_nohup(number)
    }
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)


def _is_ignored_by_nohup(signal_number: int) -> bool:
    is_hangup = signal.Signals(signal_number).name == "SIGHUP"
    return is_hangup and signal.getsignal(signal_number) is signal.SIG_IGN


def raise_interrupted(signal_number: int) -> NoReturn:
    """Raise Interrupted. As a signal handler, this stops the program immediately."""
    raise Interrupted(signal_number)
