"""The raw form of a config: a nested dict whose values may still be "auto"."""

import copy
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from gan_cli.utils.errors import UserError

RawConfig = dict[str, Any]


class InvalidConfigFileError(UserError):
    """A config file was read successfully, but its content is invalid."""


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of `config` by dotted key: {"optim": {"lr": 1}} gives {"optim.lr": 1}."""
    flat_config: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat_config |= flatten_config(value, prefix=f"{prefix}{key}.")
        else:
            flat_config[f"{prefix}{key}"] = value
    return flat_config


def unflatten_config(flat_config: Mapping[str, Any]) -> RawConfig:
    """Return the nested dict for a dict with dotted keys. This inverts `flatten_config`."""
    config: RawConfig = {}
    for key, value in flat_config.items():
        *section_names, leaf_name = key.split(".")
        section = config
        for section_name in section_names:
            section = section.setdefault(section_name, {})
            if not isinstance(section, dict):
                raise UserError(f"There is no key {key}: {section_name} takes a single value.")
        section[leaf_name] = value
    return config


def get_root_key(key: str) -> str:
    """Return the first segment of a dotted key, such as "optim" for "optim.lr"."""
    return key.partition(".")[0]


def drop_tuned_rules(raw_config: Mapping[str, Any]) -> RawConfig:
    """Return a shallow copy of `raw_config` without the `tuned` rule tables."""
    return {key: value for key, value in raw_config.items() if key != "tuned"}


def read_config_file(path: Path) -> RawConfig:
    """Read a YAML mapping as plain data. The file is untrusted, so nothing in it is resolved."""
    try:
        config = copy.deepcopy(_parse_yaml(path.read_bytes()))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error}") from None
    except yaml.YAMLError as error:
        raise InvalidConfigFileError(f"{path} cannot be read: {error}") from None
    if not isinstance(config, dict):
        raise InvalidConfigFileError(
            f"{path} must contain a YAML mapping, with lines of key: value."
        )
    return config


@functools.lru_cache(maxsize=2048)  # A sweep rereads the config of every job after each job.
def _parse_yaml(content: bytes) -> Any:
    return yaml.safe_load(content)
