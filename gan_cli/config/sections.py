"""Checking and replacing the section of a raw config that selects a group's component."""

from typing import Any

from gan_cli.config.keys import (
    fill_missing_options,
    get_active_options,
    get_all_options,
    get_common_options,
)
from gan_cli.config.overrides import OverrideValues
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.registry import GROUPS, get_component, list_builtin_choices
from gan_cli.config.suggestions import create_unknown_key_error
from gan_cli.utils.errors import UserError


def check_group_section(section: Any, group: str) -> None:
    """Raise UserError unless `section`, as the YAML files define it, selects a component."""
    if section is None:
        raise UserError(f'In a YAML file, "{group}:" has no keys under it. Remove that line.')
    if not isinstance(section, dict):
        raise UserError(
            f"In a YAML file, {group} is selected in the defaults list: "
            f'"- override /{group}: {section}".'
        )
    if not isinstance(section.get("name", section.get("_target_")), str):
        raise UserError(
            f"The YAML file for {group} has no name. Add a line that selects the {group} it "
            f"configures, such as: name: {list_builtin_choices(group)[-1]}"
        )


def remove_stale_options(raw_config: RawConfig, overrides: OverrideValues) -> None:
    """Remove, in place, the options that a file set for a component that `overrides` replaced.

    Any other key that the selected component does not have raises UserError.
    """
    active_options = get_active_options(raw_config)
    for group in GROUPS:
        section = raw_config[group]
        component_name = section.get("method", "gan") if group == "model" else section["name"]
        get_component(group, component_name)  # This raises UserError for an unknown name.
        for name in list(section):
            key = f"{group}.{name}"
            if key in active_options:
                continue
            if group not in overrides or key not in get_all_options():
                raise create_unknown_key_error(key, raw_config)
            del section[name]


def replace_component(raw_config: RawConfig, group: str, new_section: RawConfig) -> RawConfig:
    """Return `raw_config` with `new_section` for `group`, retaining the group's common keys."""
    common_values = {
        name: value
        for name, value in raw_config[group].items()
        if f"{group}.{name}" in get_common_options()
    }
    section = new_section | common_values | {"name": new_section["name"]}
    return fill_missing_options(raw_config | {group: section})
