"""Escaping, detecting and resolving OmegaConf's ${...} interpolations."""

import copy
import os
import re
from collections.abc import Collection
from datetime import datetime
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gan_cli.config.raw_config import RawConfig
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import to_absolute_path

# The groups are the leading dots of a relative reference, and the referenced key.
REFERENCE_PATTERN = r"\$\{(?:oc\.select:)?(\.*)([\w.]+)"


def escape_interpolations(value: Any) -> Any:
    """Return `value` with each "${" escaped, recursively, so that OmegaConf reads it literally."""
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_interpolations(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return value


def has_interpolation(value: Any) -> bool:
    """Return whether `value` is a string with a "${" that is not part of an existing path."""
    if not isinstance(value, str):
        return False
    match = re.match(r".*\$\{[^/]*", value)
    return match is not None and not os.path.lexists(to_absolute_path(match[0]))


def is_key_referenced(key: str, container: Any) -> bool:
    """Return whether an interpolation anywhere in `container` can refer to the dotted `key`."""
    for leading_dots, reference in re.findall(REFERENCE_PATTERN, repr(container)):
        if leading_dots:
            if reference == key.rpartition(".")[2]:
                return True
        elif f"{key}.".startswith(f"{reference}.") or reference.startswith(f"{key}."):
            return True
    return False


def resolve_interpolations(
    raw_config: RawConfig, keys: Collection[str], launch_time: datetime
) -> RawConfig:
    """Return the top-level `keys` of `raw_config` with their interpolations resolved.

    ${now:...} formats `launch_time`, and ${hydra:...} reads the "hydra" section of `raw_config`.
    """
    selected_config = {key: raw_config[key] for key in keys}
    # OmegaConf takes 50 ms per job, so it is skipped if nothing is interpolated or mandatory.
    if not re.search(r"\$\{|\?\?\?", repr(selected_config)):
        return copy.deepcopy(selected_config)
    try:
        config = OmegaConf.create(raw_config)
        OmegaConf.register_new_resolver("now", launch_time.strftime, replace=True)
        OmegaConf.register_new_resolver(
            "hydra",
            lambda key: OmegaConf.select(config.hydra, key, throw_on_missing=True),
            replace=True,
        )
        return {key: _resolve_node(config[key]) for key in keys}
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    finally:
        setup_globals()  # Restore Hydra's resolvers, which the calling program may use.


def _resolve_node(node: Any) -> Any:
    if OmegaConf.is_config(node):
        return OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
    return node
