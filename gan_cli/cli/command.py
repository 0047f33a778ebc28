"""The behavior that all commands share: --help, --version, exit statuses and error messages."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version

from gan_cli.utils.environment import is_under_torchrun
from gan_cli.utils.errors import Interrupted, TrainingError, UserError
from gan_cli.utils.log import configure_console, logger
from gan_cli.utils.memory_errors import translate_memory_errors
from gan_cli.utils.signals import handle_signals, raise_interrupted

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_SIGNAL_BASE = 128  # shells report termination by signal N as 128 + N


def run_command(
    handler: Callable[[list[str]], object],
    format_help: Callable[[], str],
    argv: Sequence[str] | None,
) -> int:
    """Call `handler` with `argv`, which defaults to sys.argv[1:], and return the exit status.

    Anticipated errors are logged as a message without a traceback.
    """
    args = list(sys.argv[1:] if argv is None else argv)
    if "--version" in args:
        print(f"gan-train {version('gan-train')}")
        return EXIT_SUCCESS

    is_main_process = not is_under_torchrun() or os.environ["RANK"] == "0"
    configure_console(level=logging.INFO if is_main_process else logging.ERROR)
    try:
        with handle_signals(raise_interrupted), translate_memory_errors():
            if "-h" in args or "--help" in args:
                print(format_help())
            else:
                handler(args)
    except Interrupted as interrupt:
        return EXIT_SIGNAL_BASE + interrupt.signal_number
    except KeyboardInterrupt:
        return EXIT_SIGNAL_BASE + signal.SIGINT
    except UserError as error:
        # Every rank raises the same error, so it is logged once on each node.
        if os.environ.get("LOCAL_RANK", "0") == "0":
            logger.error(f"Error: {error}")
        return EXIT_USAGE_ERROR
    except (TrainingError, OSError) as error:
        logger.error(f"Failed: {error}")
        return EXIT_FAILURE
    return EXIT_SUCCESS
