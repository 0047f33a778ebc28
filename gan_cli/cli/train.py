"""The gan-train command, which trains a run or a sweep."""

import sys
from collections.abc import Sequence

from gan_cli.api import train
from gan_cli.cli.command import run_command
from gan_cli.cli.train_help import format_help


def main(argv: Sequence[str] | None = None) -> int:
    """Run gan-train with `argv`, and return the exit status."""
    args = list(sys.argv[1:] if argv is None else argv)
    return run_command(_run_training, lambda: format_help(args), args)


def _run_training(args: list[str]) -> None:
    train(*args)
