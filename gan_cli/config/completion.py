"""Shell completion, which `gan-train -sc install=bash` installs."""

import contextlib
import re
from collections.abc import Sequence

from hydra.plugins.completion_plugin import CompletionPlugin

from gan_cli.config.config_files import ConfigFiles
from gan_cli.config.field_types import Marker
from gan_cli.config.hydra_internals import create_completion_plugins
from gan_cli.config.keys import get_all_options, get_marked_keys
from gan_cli.config.registry import GROUPS
from gan_cli.config.schema import LAUNCH_KEYS
from gan_cli.utils.errors import UserError

CONFIG_DIRECTORY_PATTERN = r"(?:--config-dir|--config-path|-cd|-cp)[ =](\S+) "


def run_shell_completion(args: Sequence[str]) -> None:
    """Perform the ACTION=SHELL in `args`, where the action is install, uninstall or query."""
    action, _, shell = "".join(args).partition("=")
    plugins = create_completion_plugins(ConfigFiles().loader, list_completions)
    if action not in ("install", "uninstall", "query") or shell not in plugins:
        raise UserError(
            'To enable tab completion, run: eval "$(gan-train -sc install=bash)", or zsh or fish.'
        )
    if action == "install":
        plugins[shell].install()
    elif action == "uninstall":
        plugins[shell].uninstall()
    else:
        plugins[shell].query(config_name=None)


def list_completions(line: str) -> list[str]:
    """Return the sorted completions of the last argument of the command line `line`."""
    files = ConfigFiles()
    directory_match = re.search(CONFIG_DIRECTORY_PATTERN, line)
    if directory_match:
        with contextlib.suppress(UserError):
            files = ConfigFiles(directory_match[1])
    last_arg = line.rpartition(" ")[2]
    key, separator, value_prefix = last_arg.partition("=")
    if separator:
        candidates = [f"{key}={value}" for value in _list_values(files, key, value_prefix)]
    else:
        keys = {*GROUPS, *files.custom_groups, *get_all_options(), *LAUNCH_KEYS}
        candidates = [f"{name}=" for name in keys if not name.endswith((".name", ".method"))]
    return sorted(candidate for candidate in candidates if candidate.startswith(last_arg))


def _list_values(files: ConfigFiles, key: str, value_prefix: str) -> Sequence[str]:
    """Return the completion candidates for the value of `key`.

    Only paths are filtered by `value_prefix`.
    """
    if files.is_group(key):
        return files.loader.get_group_options(key)
    if key in (*get_marked_keys(Marker.PATH), "out", "resume"):
        return CompletionPlugin.complete_files(value_prefix)
    option = get_all_options().get(key)
    if option is None:
        return []
    return ["true", "false"] if option.annotation is bool else option.choices
