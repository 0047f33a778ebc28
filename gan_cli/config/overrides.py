"""Parsing `key=value` arguments. They follow Hydra's grammar, except that paths are verbatim."""

import csv
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from gan_cli.config.field_types import AUTO, Marker, is_numeric_holdout
from gan_cli.config.interpolation import (
    escape_interpolations,
    has_interpolation,
    resolve_interpolations,
)
from gan_cli.config.keys import get_marked_keys
from gan_cli.config.raw_config import flatten_config
from gan_cli.config.registry import GROUPS
from gan_cli.utils.errors import UserError, suggest_names
from gan_cli.utils.files import to_absolute_path

OverrideValues = dict[str, Any]  # The value that the user gave each dotted key or group.

MAX_SWEEP_JOBS = 2000
RESET_TO_DEFAULT = "(default)"  # The value of a key that was overridden with ~key.
# The component that ~group selects. The other groups cannot be removed.
REMOVED_GROUP_CHOICES = {
    "penalty": "none",
    "backbone": "none",
    "augment": "none",
    "model": AUTO,
    "net": AUTO,
    "optim": AUTO,
}
SUGGESTED_FLAGS = (
    "--help",
    "--multirun",
    "--cfg",
    "--resolve",
    "--config-dir",
    "--config-name",
    "--info",
)
# Keys outside the config schema that hold paths or names. Hydra's grammar would misread ~,
# brackets, commas, CJK characters or 2024_01 in their values as syntax or as a number.
VERBATIM_COMMAND_KEYS = frozenset(
    {
        "weights",
        "out",
        "resume",
        "run",
        "fake",
        "input",
        "real",
        "label",
        "picks",
        "like",
        "toward",
        "paint",
        "fill",
    }
)


@dataclass
class Overrides:
    """The parsed arguments of one command.

    Attributes:
        values: The values of each key. A swept key has several, or none if it is an interval.
        sweep_expressions: The sweep of each swept key, as text in Hydra's grammar.
        hydra_args: The unparsed arguments that configure Hydra itself.
    """

    values: dict[str, list[Any]] = field(default_factory=dict)
    sweep_expressions: dict[str, str] = field(default_factory=dict)
    hydra_args: list[str] = field(default_factory=list)

    def get_fixed_values(self) -> OverrideValues:
        """Return the value of each key that is not swept."""
        return {
            key: values[0]
            for key, values in self.values.items()
            if key not in self.sweep_expressions
        }

    def get_first_job_values(self) -> OverrideValues:
        """Return the overrides of a sweep's first job, without the keys that sweep an interval."""
        return {key: values[0] for key, values in self.values.items() if values}


def get_verbatim_keys() -> set[str]:
    """Return the keys whose values bypass Hydra's grammar."""
    return get_marked_keys(Marker.VERBATIM) | VERBATIM_COMMAND_KEYS


def parse_overrides(args: Sequence[str], parser: OverridesParser | None = None) -> Overrides:
    """Parse the `key=value` and `~key` arguments in `args`. The last value of a key wins."""
    parser = parser or OverridesParser.create()
    verbatim_keys = get_verbatim_keys()
    sweepable_keys = get_marked_keys(Marker.SWEEPABLE)
    overrides = Overrides()
    for arg in args:
        key, _, text = arg.partition("=")
        key = key.lstrip("+")  # The schema determines which keys exist, with or without a +.
        if key.lstrip("~").startswith(("hydra.", "hydra/")):
            overrides.hydra_args.append(arg)
            continue
        if re.match(r"~[^/]", key):
            overrides.values[key[1:]] = [_get_removal_value(key[1:], arg)]
            continue
        _check_assignment(arg)
        overrides.sweep_expressions.pop(key, None)
        if key == "plugins":
            overrides.values[key] = [[_normalize_plugin(name) for name in parse_path_list(text)]]
        elif key in verbatim_keys and not _is_holdout_number_list(key, text):
            _add_verbatim_override(overrides, key, text, is_sweepable=key in sweepable_keys)
        else:
            _add_hydra_override(overrides, key, text, parser)
    return overrides


def parse_single_values(args: Sequence[str]) -> OverrideValues:
    """Return the value of each key in `args`, with the interpolations in verbatim keys resolved.

    A sweep or a `hydra.` argument raises UserError.
    """
    overrides = parse_overrides(args)
    sweep_keys = [*overrides.sweep_expressions, *overrides.hydra_args]
    if sweep_keys:
        raise UserError(f"{sweep_keys[0]}: only gan-train runs sweeps. Give each key one value.")
    values = overrides.get_fixed_values()
    verbatim_keys = get_verbatim_keys()
    interpolated_values = {
        key: value
        for key, value in values.items()
        if key in verbatim_keys and has_interpolation(value)
    }
    context = escape_interpolations(values) | interpolated_values
    return values | resolve_interpolations(context, interpolated_values, datetime.now())


def parse_path_list(text: str) -> list[str]:
    """Return the paths in "[A,B]" or "A,B". Brackets are optional, since zsh globs them."""
    if _is_existing_path(text):
        return [text]
    return _split_paths(text.strip("[]"))


def _get_removal_value(key: str, arg: str) -> str:
    """Return the value that `arg`, which has the form ~key, gives `key`."""
    if key in GROUPS and key not in REMOVED_GROUP_CHOICES:
        raise UserError(f"{arg}: the group {key} cannot be removed. Select one with {key}=NAME.")
    return REMOVED_GROUP_CHOICES.get(key, RESET_TO_DEFAULT)


def _check_assignment(arg: str) -> None:
    """Raise UserError with a hint unless `arg` has the form key=value."""
    key, separator, text = arg.lstrip("+").partition("=")
    if not separator or not key or key.startswith(("-", "~")):
        if not arg.startswith("-"):
            hint = "Put quotes around a path that has spaces."
        elif separator:
            hint = f"Did you mean {arg.lstrip('-')}?"
        else:
            hint = suggest_names(arg, SUGGESTED_FLAGS)
        raise UserError(f"{arg} cannot be parsed: overrides are written key=value. {hint}")
    if not text:
        raise UserError(f"{arg} has no value.")
    if key == "data" and re.search(r"[/\\~]", text):
        raise UserError(f"For a directory of images, use data=folder data.path={text}")


def _is_holdout_number_list(key: str, text: str) -> bool:
    """Return whether the override gives data.holdout only numbers, which Hydra has to parse."""
    return key == "data.holdout" and all(is_numeric_holdout(item) for item in text.split(","))


def _add_verbatim_override(overrides: Overrides, key: str, text: str, is_sweepable: bool) -> None:
    """Add `text` to `overrides` as a string, or as a sweep over its comma-separated strings."""
    items = _split_paths(text) if is_sweepable else [_strip_quotes(text)]
    overrides.values[key] = [None if item == "null" else item for item in items]
    if len(items) > 1:
        quoted_items = (QuotedString(item, Quote.single).with_quotes() for item in items)
        overrides.sweep_expressions[key] = ",".join(quoted_items)


def _add_hydra_override(overrides: Overrides, key: str, text: str, parser: OverridesParser) -> None:
    """Parse `text` with Hydra's grammar, and add its value or its sweep to `overrides`."""
    try:
        (override,) = parser.parse_overrides([f"{key}={text}"])
    except HydraException:
        fix = "Check it for a stray character"
        if "=" in text:
            fix = "Pass each override as a separate argument"
        raise UserError(f"{key}={text} cannot be parsed. {fix}.") from None
    if override.is_sweep_override():
        overrides.sweep_expressions[key] = text
        # Only a sweeper can sample from an interval.
        overrides.values[key] = _list_sweep_values(override) if override.is_discrete_sweep() else []
        return
    for leaf_key, value in flatten_config({key: override.value()}).items():
        overrides.values[leaf_key] = [value]  # optim={lr:1} is equivalent to optim.lr=1.


def _list_sweep_values(override: Override) -> list[Any]:
    """Return up to MAX_SWEEP_JOBS + 1 values of the discrete sweep `override`.

    That suffices to detect a grid with too many jobs, and a search needs only a few values.
    """
    sweep: Any = override.value()
    if override.is_range_sweep() and sweep.shuffle:
        # Hydra materializes a range to shuffle it, which a large range cannot afford.
        sweep.shuffle = abs(sweep.stop - sweep.start) <= MAX_SWEEP_JOBS * abs(sweep.step)
    return list(
        itertools.islice(override.sweep_iterator(_convert_quoted_string), MAX_SWEEP_JOBS + 1)
    )


def _convert_quoted_string(value: Any) -> Any:
    return value.text if isinstance(value, QuotedString) else value


def _is_existing_path(text: str) -> bool:
    return bool(text) and os.path.lexists(to_absolute_path(text))


def _split_paths(text: str) -> list[str]:
    """Split `text` at the commas outside quotes. An existing path is never split."""
    if _is_existing_path(text):
        return [text]
    if "${" in text and "'" not in text and '"' not in text:
        return re.split(r",(?![^{]*\})", text)  # Commas also separate a resolver's arguments.
    quote = "'" if text.startswith("'") or ",'" in text else '"'
    return next(csv.reader([text], quotechar=quote, skipinitialspace=True))


def _strip_quotes(text: str) -> str:
    """Return `text` without one pair of enclosing quotes, which Hydra users often add."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return text


def _normalize_plugin(plugin: str) -> str:
    """Return the path of a plug-in file as an absolute path, and a module name unchanged."""
    if plugin.endswith(".py") or plugin.startswith("~"):
        return str(to_absolute_path(plugin))
    return plugin
