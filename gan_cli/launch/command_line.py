"""A gan-train command line, split into flags, config overrides and launch keys."""

from dataclasses import dataclass
from typing import Any

from gan_cli.config.compose import Composer, find_saved_config
from gan_cli.config.field_types import AUTO
from gan_cli.config.hydra_keys import HydraSettings, is_sweep_setting, read_hydra_settings
from gan_cli.config.overrides import RESET_TO_DEFAULT, Overrides, OverrideValues, parse_overrides
from gan_cli.config.plugins import import_plugins
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.schema import LAUNCH_KEYS
from gan_cli.launch.flags import Flags
from gan_cli.runs.migrations import migrate_config
from gan_cli.utils.errors import UserError


@dataclass(frozen=True)
class CommandLine:
    """The parsed arguments of one gan-train call, and a Composer for the files that they select.

    Launch keys, such as `out` and `resume`, control the launch and are not part of a run's config.
    """

    flags: Flags
    composer: Composer
    overrides: Overrides  # without the launch keys
    launch_values: OverrideValues  # every launch key, from the arguments or else the YAML files
    explicit_launch_keys: list[str]  # those that the arguments set
    hydra_settings: HydraSettings

    def resolve_value(self, key: str, value: Any, saved_config: RawConfig | None = None) -> Any:
        """Return `value` with its interpolations resolved against the first job's config."""
        first_job_values = self.overrides.get_first_job_values()
        return self.composer.resolve_value(key, value, first_job_values, saved_config)


def read_command_line(flags: Flags, override_args: list[str]) -> CommandLine:
    """Return the CommandLine for `flags` and `override_args`.

    The plug-ins that `override_args` name are imported first, because they declare config keys.
    """
    plugin_args = [arg for arg in override_args if arg.lstrip("+").startswith("plugins=")]
    import_plugins(parse_overrides(plugin_args).get_fixed_values().get("plugins", []))

    composer = _create_composer(flags)
    overrides = parse_overrides(override_args, composer.files.parser)
    composer.files.hydra_args = [arg for arg in overrides.hydra_args if not is_sweep_setting(arg)]
    explicit_values = _pop_launch_values(overrides)
    first_job_values = overrides.get_first_job_values()
    hydra_settings = read_hydra_settings(composer.files, first_job_values, overrides.hydra_args)

    file_config = composer.files.compose(first_job_values)
    file_values = {
        str(key): value for key, value in file_config.items_ex(resolve=False, keys=LAUNCH_KEYS)
    }
    if explicit_values.get("resume", AUTO) != AUTO:
        file_values["out"] = None  # an experiment's out= applies only to the run that it starts
    composer.launch_values = file_values | explicit_values
    return CommandLine(
        flags=flags,
        composer=composer,
        overrides=overrides,
        launch_values=composer.launch_values,
        explicit_launch_keys=list(explicit_values),
        hydra_settings=hydra_settings,
    )


def _create_composer(flags: Flags) -> Composer:
    """Return the Composer for `flags`, based on a saved config if --config-name selects one."""
    base_config = find_saved_config(flags.config_dir, flags.config_name)
    if base_config is not None:
        base_config = migrate_config(base_config)
    return Composer(flags.config_dir, flags.config_name, base_config)


def _pop_launch_values(overrides: Overrides) -> OverrideValues:
    """Remove the launch keys from `overrides`, and return their values."""
    launch_values = {}
    for key in LAUNCH_KEYS:
        if key not in overrides.values:
            continue
        if key in overrides.sweep_expressions:
            raise UserError(f"{key} cannot be swept. Pass a single value.")
        (value,) = overrides.values.pop(key)
        launch_values[key] = None if value == RESET_TO_DEFAULT else value
    return launch_values
