"""Removal of local paths from the files that users share: best.pt, generators/ and exports."""

from pathlib import Path
from typing import Any

from gan_cli.config.field_types import Marker
from gan_cli.config.keys import get_marked_keys
from gan_cli.config.raw_config import RawConfig, flatten_config, unflatten_config


def redact_paths(raw_config: RawConfig) -> RawConfig:
    """Return `raw_config` with each path reduced to its base name.

    `data.url` is removed entirely, because a mirror's URL can contain credentials.
    """
    flat_config = flatten_config(raw_config)
    for key in _get_path_keys():
        if flat_config.get(key):
            flat_config[key] = None if key == "data.url" else _get_base_name(flat_config[key])
    return unflatten_config(flat_config)


def restore_paths(raw_config: RawConfig, run_config: RawConfig) -> RawConfig:
    """Return the redacted `raw_config` with the paths of `run_config`, the run's config.yaml."""
    flat_config = flatten_config(raw_config)
    flat_run_config = flatten_config(run_config)
    for key in _get_path_keys():
        if key in flat_config and key in flat_run_config:
            flat_config[key] = flat_run_config[key]
    return unflatten_config(flat_config)


def _get_path_keys() -> set[str]:
    """Return the config keys whose values can reveal where the user stores files."""
    return get_marked_keys(Marker.PATH) | {"data.url", "plugins"}


def _get_base_name(value: Any) -> Any:
    """Return the last component of a path, or of each path in a list."""
    if isinstance(value, list):
        return [_get_base_name(item) for item in value]
    if not isinstance(value, str):  # data.holdout is either a path or a fraction
        return value
    if Path(value) == Path.home():  # its base name is the user name
        return "~"
    return Path(value).name or "."
