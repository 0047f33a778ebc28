"""Queries about config keys: which keys exist, which a config uses, and which have a marker."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from gan_cli.config.components.base import Component
from gan_cli.config.field_types import Marker
from gan_cli.config.option_spec import OptionSpec
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.registry import GROUPS, find_selected_component, get_components
from gan_cli.config.schema import Config


@functools.cache
def get_common_options() -> dict[str, OptionSpec]:
    """Return the options that every run has, by dotted key."""
    return _collect_model_options(Config)


def get_active_options(raw_config: Mapping[str, Any]) -> dict[str, OptionSpec]:
    """Return the common options and those of the components that `raw_config` selects."""
    return _collect_component_options(get_selected_components(raw_config)) | get_common_options()


def get_all_options() -> dict[str, OptionSpec]:
    """Return the common options and those of all components, by dotted key.

    If several components share a key, the last one wins, so a plug-in takes precedence.
    """
    return _collect_component_options(_list_all_components()) | get_common_options()


def get_active_marked_keys(raw_config: Mapping[str, Any], marker: Marker) -> set[str]:
    """Return the keys of `get_active_options(raw_config)` that have `marker`."""
    options = get_active_options(raw_config)
    return {key for key, option in options.items() if marker in option.markers}


def get_marked_keys(marker: Marker) -> set[str]:
    """Return the keys with `marker`, among the common keys and all components' string options.

    An option is excluded if a plug-in has a number or a list under the same key.
    """
    string_keys = {
        key for key, option in get_all_options().items() if isinstance(option.default, str | None)
    }
    component_keys = {
        f"{component.group}.{name}"
        for component in _list_all_components()
        for name, option in component.options.items()
        if marker in option.markers
    }
    return (component_keys & string_keys) | get_active_marked_keys({}, marker)


def get_selected_components(raw_config: Mapping[str, Any]) -> list[Component]:
    """Return the registered components that `raw_config` selects, in the order of `GROUPS`."""
    components = (find_selected_component(raw_config, group) for group in GROUPS)
    return [component for component in components if component is not None]


def fill_missing_options(raw_config: RawConfig) -> RawConfig:
    """Return `raw_config` with the initial value of each component option that it does not set."""
    filled_config = dict(raw_config)
    for component in get_selected_components(raw_config):
        initial_values = {name: option.initial_value for name, option in component.options.items()}
        # The placeholder puts "name" first in the section.
        section = {"name": None} | initial_values | raw_config[component.group]
        filled_config[component.group] = section
    return filled_config


def _list_all_components() -> list[Component]:
    return [component for group in GROUPS for component in get_components(group).values()]


def _collect_component_options(components: Iterable[Component]) -> dict[str, OptionSpec]:
    return {
        f"{component.group}.{name}": option
        for component in components
        for name, option in component.options.items()
    }


def _collect_model_options(model_class: type[BaseModel], prefix: str = "") -> dict[str, OptionSpec]:
    """Return the fields of `model_class` and of its nested models, by dotted key."""
    options: dict[str, OptionSpec] = {}
    for name, field in model_class.model_fields.items():
        annotation: Any = field.annotation
        if hasattr(annotation, "model_fields"):
            options |= _collect_model_options(annotation, prefix=f"{prefix}{name}.")
        else:
            options[f"{prefix}{name}"] = OptionSpec.from_field(field)
    return options
