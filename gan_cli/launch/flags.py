"""The flags of gan-train, which have the names and meanings of Hydra's."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from gan_cli.utils.errors import UserError

INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


@dataclass(frozen=True)
class Flags:
    """The parsed flags of gan-train. Each field has the long name of its flag."""

    multirun: bool
    run: bool
    cfg: str | None
    package: str | None
    resolve: bool
    info: str | None
    shell_completion: bool
    config_dir: str | None
    config_name: str | None


class _FlagParser(argparse.ArgumentParser):
    """An argument parser that raises UserError instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See --help.")


def parse_flags(argv: Sequence[str]) -> tuple[Flags, list[str]]:
    """Return the validated flags in `argv`, and the remaining arguments, which are overrides."""
    parser = _FlagParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-r", "--run", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-i", "--info", nargs="?", const="all", choices=INFO_TOPICS)
    parser.add_argument("-sc", "--shell-completion", action="store_true")
    parser.add_argument("-cd", "--config-dir", "-cp", "--config-path")
    parser.add_argument("-cn", "--config-name")
    namespace, override_args = parser.parse_known_args(argv)

    flags = Flags(**vars(namespace))
    if flags.resolve and not flags.cfg:
        raise UserError("--resolve requires --cfg job.")
    if flags.package and not flags.cfg:
        raise UserError("--package requires --cfg job.")
    if flags.run and flags.multirun:
        raise UserError("--run and --multirun are mutually exclusive. Remove one of them.")
    return flags, override_args
