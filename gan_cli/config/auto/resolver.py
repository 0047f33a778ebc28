"""A partially resolved config, and the lookup of values in the `tuned` rule tables."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from gan_cli.config.auto.rules import DEFAULT_STEPS_PER_MINUTE, TAG_GROUPS
from gan_cli.config.field_types import AUTO, Marker
from gan_cli.config.keys import fill_missing_options, get_active_options
from gan_cli.config.option_spec import OptionSpec
from gan_cli.config.raw_config import (
    RawConfig,
    drop_tuned_rules,
    flatten_config,
    get_root_key,
    unflatten_config,
)
from gan_cli.config.registry import find_selected_component
from gan_cli.config.schema import DurationCurve

WIDTH_MULTIPLE = 8  # An interpolated net.width is rounded to this, to fill the SIMD registers.


class RuleMatch(NamedTuple):
    """The value that the rules give a key, and the reason that --resolve prints for it."""

    value: Any
    reason: str


class AutoResolver:
    """Replaces the "auto" values of one config, and records the reason for each.

    The order of calls matters, because each selected component becomes a tag that rules can match.

    Attributes:
        values: The config by dotted key.
        base_tags: The tags of the dataset and the device.
        reasons: The reason for each value that was resolved, by dotted key.
        curves: The duration curves that have been evaluated.
    """

    def __init__(
        self, raw_config: RawConfig, table_name: str, base_tags: Iterable[str], sample_count: int
    ) -> None:
        """Prepare to resolve `raw_config` with its rule table `table_name`."""
        self.values = flatten_config(drop_tuned_rules(raw_config))
        self.base_tags = frozenset(base_tags)
        self.sample_count = sample_count
        self.reasons: dict[str, str] = {}
        self.curves: list[DurationCurve] = []
        rules = raw_config["tuned"][table_name]
        # The rule with the most tags takes precedence, and among those the last one.
        conditions = sorted(rules, key=lambda condition: len(condition.split()))
        self._rules = {
            condition: flatten_config(rules[condition]) for condition in reversed(conditions)
        }

    def is_unresolved(self, key: str) -> bool:
        """Return whether `key` is "auto" and must be resolved, unlike `device`, for example."""
        if self.values.get(key) != AUTO:
            return False
        return key.endswith(".name") or Marker.AUTO in self._get_option(key).markers

    def set_value(self, key: str, value: Any, reason: str) -> None:
        """Set `key` to `value` and record `reason`. A new component also brings its own options."""
        self.values[key] = value
        self.reasons[key] = reason
        if key.endswith(".name"):
            self._update_component_options(get_root_key(key))

    def fill_value(self, key: str, value: Any, reason: str) -> None:
        """Set `key` to `value` if it is unresolved."""
        if self.is_unresolved(key):
            self.set_value(key, value, reason)

    def fill_from_rules(self, key: str, default: Any = None) -> None:
        """Set `key` to the value of `match_rule(key, default)` if it is unresolved."""
        if self.is_unresolved(key):
            match = self.match_rule(key, default)
            self.set_value(key, match.value, match.reason)

    def fill_adjusted(self, key: str, adjust: Callable[[Any], Any], adjustment_reason: str) -> None:
        """If `key` is unresolved, set it to `adjust(value)`, where the rules give the value.

        `adjustment_reason` is appended to the recorded reason if `adjust` changes the value.
        """
        if not self.is_unresolved(key):
            return
        match = self.match_rule(key)
        value = adjust(match.value)
        reason = match.reason if value == match.value else f"{match.reason}, {adjustment_reason}"
        self.set_value(key, value, reason)

    def match_rule(self, key: str, default: Any = None) -> RuleMatch:
        """Return the value and the reason for `key`, from the matching rule of highest precedence.

        If no rule sets `key`, the value is `default` or, if `default` is None, the option's
        default.
        """
        tags = self._get_tags()
        for condition, rule in self._rules.items():
            if key not in rule or not tags.issuperset(condition.split()):
                continue
            if isinstance(rule[key], list):
                value = self._evaluate_curve(key, rule[key])
                return RuleMatch(value, f'the rule "{condition}", at this duration')
            return RuleMatch(rule[key], f'the rule "{condition}"')
        if default is None:
            default = self._get_option(key).default
        return RuleMatch(default, "the default")

    def _get_option(self, key: str) -> OptionSpec:
        return get_active_options(unflatten_config(self.values))[key]

    def _get_tags(self) -> set[str]:
        """Return the tags that apply to the run, given the components selected so far."""
        tags = {"any", *self.base_tags}
        tags.update(self.values[f"{group}.name"] for group in TAG_GROUPS)
        if self.values["penalty.name"] in ("none", "clip"):
            tags.add("unpenalised")
        if self.values["backbone.name"] not in ("none", AUTO):
            tags.add("backbone")
        # Model names are not tags in general, because several are also the names of nets.
        if self.values["model.name"] == "projected":
            tags.add("projected")
        return tags

    def _evaluate_curve(self, key: str, points: list[list[float]]) -> float:
        """Record the duration curve of `key` through `points`, and return the run's value."""
        steps_per_minute = self.match_rule("pace", DEFAULT_STEPS_PER_MINUTE).value
        curve = DurationCurve(key=key, points=points, pace=steps_per_minute)
        self.curves.append(curve)
        value = curve.evaluate(self.values, self.sample_count)
        if key == "net.width":
            return WIDTH_MULTIPLE * max(1, round(value / WIDTH_MULTIPLE))
        return value

    def _update_component_options(self, group: str) -> None:
        """Add the options of the component now selected for `group`, and drop those it lacks."""
        raw_config = fill_missing_options(unflatten_config(self.values))
        self.values = flatten_config(raw_config)
        if find_selected_component(raw_config, group) is None:
            return
        active_options = get_active_options(raw_config)
        self.values = {
            key: value
            for key, value in self.values.items()
            if key in active_options or get_root_key(key) != group
        }
