"""Selecting and merging YAML files with Hydra, before any value override is applied."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gan_cli.config.hydra_internals import (
    MERGED_CONFIG_NAME,
    PRIMARY_CONFIG_NAME,
    create_config_loader,
)
from gan_cli.config.overrides import RESET_TO_DEFAULT, OverrideValues
from gan_cli.config.raw_config import RawConfig, read_config_file
from gan_cli.config.registry import GROUPS, list_builtin_choices
from gan_cli.config.schema import RESERVED_KEYS
from gan_cli.config.suggestions import create_unknown_choice_error
from gan_cli.utils.errors import UserError, require_extra
from gan_cli.utils.files import to_absolute_path
from gan_cli.utils.formatting import format_command

# The type of the Hydra plug-in that each extra installs.
HYDRA_PLUGIN_TYPES = {"joblib": "launcher", "submitit": "launcher", "optuna": "sweeper"}
COMPOSITION_ERRORS = (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, OSError)


def resolve_config_directory(config_dir: str | None) -> Path:
    """Return `config_dir` as an absolute path, or the working directory if it is None."""
    directory = to_absolute_path(config_dir or ".")
    if not directory.is_dir():
        raise UserError(f"--config-dir {config_dir} is not a directory.")
    return directory


def resolve_config_path(config_dir: str | None, config_name: str) -> Path:
    """Return the absolute path of the file that --config-dir and --config-name select."""
    return resolve_config_directory(config_dir) / f"{config_name.removesuffix('.yaml')}.yaml"


class ConfigFiles:
    """The built-in YAML files and the user's, with a cache of their compositions.

    Attributes:
        cli_flags: The --config-dir and --config-name flags as shell text, or "" without them.
        primary_name: The name of the config whose defaults list Hydra starts from.
        custom_groups: The subdirectories of the user's directory that are not built-in groups.
        hydra_args: The `hydra.*` arguments that apply to every composition.
    """

    def __init__(
        self,
        config_dir: str | None = None,
        config_name: str | None = None,
        search_user_files: bool = True,
    ) -> None:
        """Set up Hydra's search path.

        Args:
            config_dir: The value of --config-dir.
            config_name: The value of --config-name.
            search_user_files: False keeps the user's directory out of the search path. A saved
                config needs that, since the files next to it are untrusted.
        """
        directory = resolve_config_directory(config_dir)
        flag_args = []
        if config_dir or config_name:
            flag_args += ["--config-dir", str(directory)]
        if config_name:
            flag_args += ["--config-name", config_name]
        self.cli_flags = format_command(*flag_args)

        self.primary_name = PRIMARY_CONFIG_NAME
        user_directory = directory if flag_args and search_user_files else None
        user_config_name = ""
        if config_name and search_user_files:
            path = resolve_config_path(config_dir, config_name)
            self.primary_name = _select_primary_name(path)
            user_directory = path.parent
            user_config_name = path.stem
        self.loader = create_config_loader(user_directory, user_config_name)
        self.parser = OverridesParser.create(self.loader)
        self.custom_groups = _find_custom_groups(user_directory) if user_directory else set()
        self.hydra_args: list[str] = []
        self._cache: dict[tuple[str, ...], DictConfig] = {}

    def is_group(self, key: str) -> bool:
        """Return whether an override of `key` selects a file rather than sets a value."""
        return key in GROUPS or key == "experiment" or key in self.custom_groups

    def compose(self, overrides: OverrideValues, hydra_args: Sequence[str] = ()) -> DictConfig:
        """Return the merged files that the group choices in `overrides` select.

        `hydra_args` are applied too, but value overrides are not. The result is cached, so callers
        must not modify it.
        """
        args = (*self.format_group_overrides(overrides), *self.hydra_args, *hydra_args)
        if args not in self._cache:
            self._cache[args] = self.load(self.primary_name, list(args))
        return self._cache[args]

    def compose_raw(self, overrides: OverrideValues) -> RawConfig:
        """Return a copy of `compose(overrides)` as a dict, with its interpolations unresolved."""
        raw_config: Any = OmegaConf.to_container(self.compose(overrides))
        return raw_config

    def load(self, config_name: str | None, args: list[str]) -> DictConfig:
        """Compose `config_name` with the Hydra overrides `args`. None loads only Hydra's config."""
        for extra, plugin_type in HYDRA_PLUGIN_TYPES.items():
            if any(arg.startswith(f"hydra/{plugin_type}={extra}") for arg in args):
                require_extra(extra, f"hydra_plugins.hydra_{extra}_{plugin_type}")
        try:
            return self.loader.load_configuration(config_name, args, RunMode.MULTIRUN)
        except COMPOSITION_ERRORS as error:
            reason = str(error).partition("Config search path")[0].strip() or str(error.__cause__)
            raise UserError(f"The config cannot be composed. {reason}") from None

    def format_group_overrides(self, overrides: OverrideValues) -> list[str]:
        """Return the Hydra arguments that select the files for the group choices in `overrides`."""
        args = []
        for group, choice in overrides.items():
            if not self.is_group(group):
                continue
            is_optional = group in self.custom_groups or group == "experiment"
            if is_optional and choice in (RESET_TO_DEFAULT, None):
                if self._get_default_choices().get(group) is not None:
                    args.append(f"~{group}")
            else:
                args.append(self._format_group_choice(group, choice))
        return args

    def _format_group_choice(self, group: str, choice: Any) -> str:
        """Return the Hydra argument for `group=choice`. A custom group accepts a list of names."""
        is_custom = group in self.custom_groups
        if is_custom or choice not in list_builtin_choices(group):  # Hydra's listing is slow
            valid_names = self.loader.get_group_options(group)
            names = choice if is_custom and isinstance(choice, list) else [choice]
            for name in names:
                if name not in valid_names:
                    raise create_unknown_choice_error(group, str(name), valid_names)
        arg = f"{group}={json.dumps(choice, ensure_ascii=False)}"
        if is_custom and group not in self._get_default_choices():
            return f"+{arg}"  # Hydra requires the + for a group that is not in the defaults list.
        return arg

    def _get_default_choices(self) -> DictConfig:
        return self.compose({}).hydra.runtime.choices


def _select_primary_name(path: Path) -> str:
    """Return the name of the primary config to compose for the user's file at `path`.

    A file that does not include the built-in primary config is merged into it, so that it needs to
    contain only the keys that it changes.
    """
    defaults = read_config_file(path).get("defaults") or []
    if PRIMARY_CONFIG_NAME in defaults or f"/{PRIMARY_CONFIG_NAME}" in defaults:
        return path.stem
    return MERGED_CONFIG_NAME


def _find_custom_groups(directory: Path) -> set[str]:
    """Return the subdirectories, up to two levels deep, that hold YAML files of custom groups."""
    paths = [*directory.glob("*/*.yaml"), *directory.glob("*/*/*.yaml")]
    subdirectories = {path.parent.relative_to(directory) for path in paths}
    return {
        subdirectory.as_posix()
        for subdirectory in subdirectories
        if subdirectory.parts[0] not in (*RESERVED_KEYS, "hydra")
    }
