"""The package's logger, which writes to the console and to a run's train.log."""

import contextlib
import logging
import logging.handlers
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from gan_cli.utils.errors import TrainingError, UserError

logger = logging.getLogger("gan_cli")

MAX_LOG_FILE_BYTES = 2_000_000  # train.log and one rotated file are retained


class _ConsoleHandler(logging.Handler):
    """Writes records above the progress bar: errors to stderr, and the rest to stdout."""

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno >= logging.ERROR else sys.stdout
        try:
            tqdm.write(self.format(record), file=stream)
            stream.flush()
        except OSError:  # a closed terminal or pipe must not end a run
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def configure_console(prefix: str = "", level: int = logging.INFO) -> None:
    """Send records of `level` and above to the console of a command or worker process."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a notebook's streams accept any character
            stream.reconfigure(errors="backslashreplace")
    _set_console_handler(prefix, level)
    logging.raiseExceptions = False  # a full disk is reported once, not once for each record


@contextlib.contextmanager
def log_to_console() -> Iterator[None]:
    """Log to the console during a Python API call, then restore the logger's configuration.

    Handlers that a command or the user has installed take precedence.
    """
    previous_handlers = list(logger.handlers)
    previous_level = logger.level
    previous_propagate = logger.propagate
    previous_disabled = logger.disabled
    if not previous_handlers:
        _set_console_handler("", logging.INFO)
    try:
        yield
    finally:
        logger.handlers = previous_handlers
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
        logger.disabled = previous_disabled


def _set_console_handler(prefix: str, level: int) -> None:
    handler = _ConsoleHandler(level)
    handler.setFormatter(logging.Formatter(prefix + "%(message)s"))
    logger.handlers = [handler]
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logger.disabled = False


@contextlib.contextmanager
def log_errors_only() -> Iterator[None]:
    """Drop log records below ERROR in the block, so that stdout stays machine-readable."""
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(previous_level)


@contextlib.contextmanager
def prefix_messages(file_name: str) -> Iterator[None]:
    """Prefix `file_name` to the warnings, errors and UserError messages of the block."""

    def add_prefix(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            record.msg = f"{file_name}: {record.msg}"
        return True

    logger.addFilter(add_prefix)
    try:
        yield
    except UserError as error:
        raise UserError(f"{file_name}: {error}", error.code) from None
    finally:
        logger.removeFilter(add_prefix)


@contextlib.contextmanager
def buffer_records() -> Iterator[list[logging.LogRecord]]:
    """Yield a list that collects the block's log records, for a train.log that is opened later."""
    handler = logging.handlers.BufferingHandler(sys.maxsize)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


@contextlib.contextmanager
def log_to_file(path: Path, buffered_records: list[logging.LogRecord]) -> Iterator[None]:
    """Append `buffered_records`, and every record logged in the block, to the file at `path`."""
    handler = logging.handlers.RotatingFileHandler(
        path,
        maxBytes=MAX_LOG_FILE_BYTES,
        backupCount=1,
        encoding="utf-8",
        errors="backslashreplace",
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    for record in buffered_records:
        handler.emit(record)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()


@contextlib.contextmanager
def suppress_errors(operation: str) -> Iterator[None]:
    """Turn an exception of an optional `operation` into a warning, so that training continues.

    A TrainingError concerns the run itself, and propagates.
    """
    try:
        yield
    except TrainingError:
        raise
    except Exception as error:
        log_suppressed_error(operation, error)


def log_suppressed_error(operation: str, error: Exception) -> None:
    """Warn that `operation` raised `error`, and write the traceback to train.log."""
    logger.warning(
        f"{operation} failed, which does not affect training: {type(error).__name__}: {error}"
    )
    logger.debug("Traceback of the suppressed error:", exc_info=error)
