"""Validation of a raw config: its values, and the compatibility of its components and data."""

from collections.abc import Collection, Mapping
from typing import Any

from gan_cli.config.components.base import Component
from gan_cli.config.field_types import Marker, Requires, Trait
from gan_cli.config.keys import get_active_options, get_common_options, get_selected_components
from gan_cli.config.raw_config import RawConfig, drop_tuned_rules
from gan_cli.config.registry import find_selected_component, get_components
from gan_cli.config.schema import Config
from gan_cli.config.suggestions import NoEffectError
from gan_cli.config.validation import validate_model, validate_option
from gan_cli.utils.errors import UserError, suggest_names


def validate_config(raw_config: RawConfig) -> Config:
    """Return `raw_config` as a `Config`, or raise UserError for the first invalid key.

    Values that are "auto" stay "auto", and the `tuned` rule tables are dropped.
    """
    values = drop_tuned_rules(raw_config)
    for component in get_selected_components(raw_config):
        section = raw_config[component.group]
        values[component.group] = section | _validate_component_options(component, section)
    config = validate_model(Config, values)

    has_spectral_norm = config.net.name == "biggan" or dict(config.net).get("d_norm") == "spectral"
    if has_spectral_norm and config.penalty.name == "clip":
        raise UserError(
            "penalty=clip is incompatible with spectral norm, which rescales the clipped weights. "
            "Use another penalty."
        )
    data_source = find_selected_component(raw_config, "data")
    if data_source is not None and data_source.provides is not None:
        check_data_compatibility(raw_config, data_source.provides)
    return config


def check_data_compatibility(raw_config: RawConfig, data_traits: Collection[str]) -> None:
    """Raise UserError if `raw_config` requires a trait that is not in `data_traits`."""
    data_name = raw_config["data"]["name"]
    for component in get_selected_components(raw_config):
        for trait in component.requires:
            if trait not in data_traits:
                fixes = _list_compatible_overrides(component.group, trait, data_traits)
                raise UserError(
                    f"{component.group}={raw_config[component.group]['name']} requires {trait}, "
                    f"which data={data_name} does not provide. Use {' or '.join(fixes)}."
                )
    if Trait.IMAGES in data_traits:
        return
    cause = f"requires images, which data={data_name} does not provide"
    if raw_config.get("judge") == "dinov2":
        raise UserError(f"judge=dinov2 {cause}. Use judge=auto.")
    if raw_config["data"].get("mirror") is True:
        raise UserError(f"data.mirror=true {cause}. Use data.mirror=false.")


def check_overrides_have_effect(raw_config: RawConfig, overrides: Mapping[str, Any]) -> None:
    """Raise NoEffectError if `overrides` enables an option that requires a trait the data lacks."""
    data_source = find_selected_component(raw_config, "data")
    if data_source is None or data_source.provides is None:
        return
    for key, option in get_active_options(raw_config).items():
        required_traits = {item.trait for item in option.markers if isinstance(item, Requires)}
        if overrides.get(key) and not required_traits.issubset(data_source.provides):
            raise NoEffectError(key, "data", data_source.name)


def _validate_component_options(component: Component, section: RawConfig) -> RawConfig:
    """Return the validated value of each option of `component`, taken from `section`."""
    common_options = get_common_options()
    for name in section:
        key = f"{component.group}.{name}"
        if name not in component.options and key not in common_options:
            raise UserError(f"There is no key {key}. {suggest_names(name, component.options)}")

    values = {}
    for name, option in component.options.items():
        key = f"{component.group}.{name}"
        value = section.get(name, option.default)
        if Marker.REQUIRED in option.markers and not value:
            raise UserError(f"{component.group}={component.name} requires {key}=PATH.")
        if key not in common_options:  # `Config` validates those.
            value = validate_option(key, option, value)
        values[name] = list(value) if isinstance(value, tuple) else value
    return values


def _list_compatible_overrides(
    group: str, missing_trait: Trait, data_traits: Collection[str]
) -> list[str]:
    """Return the overrides that would resolve a component's need for `missing_trait`.

    They are the components of `group` that suit the data, and the data source that provides the
    trait, if only one does.
    """
    overrides = [
        f"{group}={name}"
        for name, component in get_components(group).items()
        if set(component.requires).issubset(data_traits)
    ]
    providers = [
        f"data={name}"
        for name, data_source in get_components("data").items()
        if missing_trait in (data_source.provides or ())
    ]
    if len(providers) == 1:
        overrides += providers
    return overrides
