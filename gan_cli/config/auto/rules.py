"""Validation of the `tuned` rule tables, whose format conf/gan_train.yaml documents."""

from collections.abc import Collection
from typing import Any

from pydantic import PositiveInt

from gan_cli.config.field_types import AUTO, Marker, PositiveFloat32
from gan_cli.config.keys import get_all_options
from gan_cli.config.option_spec import OptionSpec
from gan_cli.config.raw_config import flatten_config
from gan_cli.config.registry import get_components
from gan_cli.config.schema import DurationCurve
from gan_cli.config.validation import validate_model, validate_option
from gan_cli.utils.errors import UserError, suggest_names

TABLE_NAMES = ("pictures", "points")
AUTO_GROUPS = ("net", "optim", "backbone", "augment")  # A rule can select their components.
TAG_GROUPS = ("data", "loss", "penalty", "net", "optim")  # Their component names are tags.
RUN_TAGS = ("any", "cpu", "gpu", "backbone", "unpenalised", "projected")
DATASET_TAGS = (
    "grey",
    "colour",
    "small",
    "photos",
    "vectors",
    "colouriser",
    "enlarger",
    "labels",
    "measurements",
)
DEFAULT_STEPS_PER_MINUTE = 4000  # This applies if no rule sets `pace`.
# The keys that a rule can set although they are not "auto" options of the config.
RULE_ONLY_OPTIONS = {
    "steps": OptionSpec(PositiveInt, 1),
    "pace": OptionSpec(PositiveFloat32, DEFAULT_STEPS_PER_MINUTE),
}
# The duration in steps depends on these keys, so they cannot follow a duration curve.
SCALAR_ONLY_KEYS = ("steps", "pace", "batch_size")


def validate_rule_tables(tables: Any) -> None:
    """Raise UserError for an unknown table, tag or key, or an invalid value, in `tables`.

    Without this check, a rule with a typo would silently never apply.
    """
    valid_tags = {*RUN_TAGS, *DATASET_TAGS}
    for group in TAG_GROUPS:
        valid_tags |= get_components(group).keys() - {AUTO}
    options = _collect_rule_options()

    _check_mapping(tables, "tuned")
    for table_name, rules in tables.items():
        _check_name("table", table_name, TABLE_NAMES, "tuned")
        _check_mapping(rules, f"tuned.{table_name}")
        for condition, rule in rules.items():
            location = f'tuned.{table_name}, rule "{condition}"'
            for tag in str(condition).split():
                _check_name("tag", tag, valid_tags, location)
            _check_mapping(rule, location)
            for key, value in flatten_config(rule).items():
                _check_rule_entry(key, value, options, location)


def _collect_rule_options() -> dict[str, OptionSpec]:
    """Return the options that a `tuned` rule can set, by dotted key."""
    options = {
        key: option for key, option in get_all_options().items() if Marker.AUTO in option.markers
    }
    # A key can be "auto" in one component and not in another that shadows it above.
    for group in ("model", "penalty", "net", "optim"):
        for component in get_components(group).values():
            for name, option in component.options.items():
                if Marker.AUTO in option.markers:
                    options[f"{group}.{name}"] = option
    return options | RULE_ONLY_OPTIONS


def _check_rule_entry(key: str, value: Any, options: dict[str, OptionSpec], location: str) -> None:
    """Raise UserError unless a rule can set the dotted `key` to `value`."""
    group, _, name = key.partition(".")
    if group in AUTO_GROUPS and name == "name":
        _check_name(group, value, get_components(group).keys() - {AUTO}, location)
        return
    if key in AUTO_GROUPS:
        raise UserError(f"In {location}: to select a component, write {key}: {{name: {value}}}.")
    if key not in options and key in get_all_options():
        raise UserError(f"In {location}: {key} is never auto. Set it outside the table.")
    _check_name("key", key, options, location)
    try:
        if isinstance(value, list) and key not in SCALAR_ONLY_KEYS:
            validate_model(DurationCurve, {"key": key, "points": value, "pace": 1})
        elif not _is_component_choice(key, value):
            validate_option(key, options[key], value)
    except UserError as error:
        raise UserError(f"In {location}: {error}") from None


def _is_component_choice(key: str, value: Any) -> bool:
    """Return whether any component allows `value` for `key`. Their `Literal` choices can differ."""
    group, _, name = key.partition(".")
    if group not in TAG_GROUPS:
        return False
    options = (component.options.get(name) for component in get_components(group).values())
    return any(
        option is not None and Marker.AUTO in option.markers and value in option.choices
        for option in options
    )


def _check_mapping(value: Any, location: str) -> None:
    if not isinstance(value, dict):
        raise UserError(f"In {location}: expected lines of key: value, got {value}.")


def _check_name(category: str, name: Any, valid_names: Collection[str], location: str) -> None:
    if name not in valid_names:
        suggestion = suggest_names(str(name), valid_names)
        raise UserError(f"In {location}: there is no {category} {name}. {suggestion}")
