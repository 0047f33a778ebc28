"""A timeout for blocking network calls."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait


def call_with_timeout[T](function: Callable[[], T], timeout_seconds: float) -> T:
    """Return `function()`, or raise TimeoutError after `timeout_seconds`.

    An HTTP client's own timeout excludes DNS lookup and restarts for each address. The call runs
    in a daemon thread, because an executor's thread would block the interpreter's exit.
    """
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    if not wait([future], timeout_seconds).done:
        raise TimeoutError(f"no response in {timeout_seconds} seconds")
    return future.result()
