"""Applying value overrides to a raw config, including their effects on related keys."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gan_cli.config.checks import check_overrides_have_effect, validate_config
from gan_cli.config.field_types import Marker, is_numeric_holdout
from gan_cli.config.hydra_internals import PRIMARY_CONFIG_NAME
from gan_cli.config.interpolation import (
    escape_interpolations,
    has_interpolation,
    is_key_referenced,
)
from gan_cli.config.keys import get_active_marked_keys, get_active_options
from gan_cli.config.overrides import RESET_TO_DEFAULT, OverrideValues, get_verbatim_keys
from gan_cli.config.raw_config import (
    RawConfig,
    drop_tuned_rules,
    flatten_config,
    get_root_key,
    read_config_file,
    unflatten_config,
)
from gan_cli.config.registry import CONFIG_DIRECTORY, GROUPS
from gan_cli.config.schema import DURATION_KEYS, NETWORK_LR_KEYS, RESERVED_KEYS
from gan_cli.config.suggestions import create_unknown_key_error
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import to_absolute_path


def is_custom_key(key: str) -> bool:
    """Return whether the dotted `key` is one that the user defines, for use in interpolations."""
    return get_root_key(key) not in RESERVED_KEYS


def check_keys_exist(
    raw_config: RawConfig, overrides: OverrideValues, interpolation_sources: Any
) -> None:
    """Raise UserError for an override of an unknown key, or for an unused custom key.

    A custom key of `raw_config` or `overrides` is probably a typo, unless an interpolation in
    `interpolation_sources` refers to it.
    """
    flat_config = flatten_config(raw_config)
    settable_keys = flat_config.keys() - {f"{group}.name" for group in GROUPS}
    custom_root_keys = {get_root_key(key) for key in flat_config} - RESERVED_KEYS
    for key in [*sorted(custom_root_keys), *overrides]:
        if is_custom_key(key):
            is_removed = overrides.get(key) == RESET_TO_DEFAULT
            is_valid = is_removed or is_key_referenced(key, interpolation_sources)
        else:
            is_valid = key in settable_keys
        if not is_valid:
            reserved_config = {
                name: value for name, value in raw_config.items() if name in RESERVED_KEYS
            }
            raise create_unknown_key_error(key, reserved_config)


def apply_value_overrides(raw_config: RawConfig, overrides: OverrideValues) -> RawConfig:
    """Return `raw_config` with the values in `overrides`, and with interpolations unresolved."""
    flat_config = flatten_config(raw_config)
    verbatim_keys = get_verbatim_keys()
    for key, value in overrides.items():
        if value == RESET_TO_DEFAULT:
            flat_config[key] = _get_default_value(key, raw_config)
        elif key in verbatim_keys and not has_interpolation(value):
            flat_config[key] = escape_interpolations(value)
        else:
            flat_config[key] = value
    return unflatten_config(flat_config)


def finalize_config(
    raw_config: RawConfig, overrides: OverrideValues, target_plugins: Sequence[str]
) -> RawConfig:
    """Return the normalized and validated form of a raw config whose interpolations are resolved.

    Args:
        raw_config: The config, with `overrides` already applied.
        overrides: The user's overrides, some of which supersede the values of related keys.
        target_plugins: The imported `_target_` plug-ins. Those in use are added to `plugins`.
    """
    overrides = {key: value for key, value in overrides.items() if value != RESET_TO_DEFAULT}
    check_overrides_have_effect(raw_config, overrides)
    flat_config = flatten_config(drop_tuned_rules(raw_config))
    flat_config |= dict.fromkeys(_list_superseded_keys(overrides), None)
    _remove_overridden_curves(flat_config, overrides)

    holdout = flat_config.get("data.holdout")
    if isinstance(holdout, str) and is_numeric_holdout(holdout):
        flat_config["data.holdout"] = float(holdout)
    for key in get_active_marked_keys(raw_config, Marker.PATH):
        if isinstance(flat_config.get(key), str):
            flat_config[key] = str(to_absolute_path(flat_config[key]))

    selections = [f"{group}:{flat_config.get(f'{group}.name')}" for group in GROUPS]
    plugins = list(flat_config["plugins"] or [])
    plugins += [plugin for plugin in target_plugins if Path(plugin).name in selections]
    flat_config["plugins"] = list(dict.fromkeys(plugins))

    config = validate_config(unflatten_config(flat_config))
    return config.to_raw() | {"tuned": raw_config["tuned"]}


def _get_default_value(key: str, raw_config: RawConfig) -> Any:
    """Return the value that ~`key` restores: the primary config's, the component's, or None."""
    defaults = flatten_config(read_config_file(CONFIG_DIRECTORY / f"{PRIMARY_CONFIG_NAME}.yaml"))
    if key in defaults:
        return defaults[key]
    option = get_active_options(raw_config).get(key)
    return option.initial_value if option else None


def _list_superseded_keys(overrides: OverrideValues) -> list[str]:
    """Return the keys to unset, because they would mask one of `overrides`.

    An overridden duration supersedes the other durations, and optim.lr supersedes the learning
    rates of the individual networks.
    """
    keys: list[str] = []
    if any(overrides.get(key) is not None for key in DURATION_KEYS):
        keys += DURATION_KEYS
    if "optim.lr" in overrides:
        if all(overrides.get(key) for key in NETWORK_LR_KEYS):
            raise UserError(
                "optim.lr has no effect when both optim.g_lr and optim.d_lr are set. Remove it."
            )
        keys += NETWORK_LR_KEYS
    return [key for key in keys if key not in overrides]


def _remove_overridden_curves(flat_config: dict[str, Any], overrides: OverrideValues) -> None:
    """Remove the duration curve of each overridden key from follow_length, in place."""
    curves = flat_config.get("follow_length")
    if isinstance(curves, list):
        flat_config["follow_length"] = [
            curve
            for curve in curves
            if not (isinstance(curve, dict) and curve.get("key") in overrides)
        ]
