"""The differences between a saved config and that of its continuation, and which are allowed."""

from typing import Any

from gan_cli.config.field_types import AUTO, LATEST_DATA_RULES, Marker
from gan_cli.config.keys import get_active_marked_keys, get_active_options, get_marked_keys
from gan_cli.config.raw_config import RawConfig, flatten_config, get_root_key, unflatten_config
from gan_cli.config.registry import GROUPS, get_component
from gan_cli.config.schema import DURATION_KEYS, DurationCurve
from gan_cli.utils.errors import UserError

MACHINE_KEYS = ("device", "threads", "precision")  # These are saved as "auto", never resolved.
# The change history omits keys with these prefixes, since they do not affect the trained weights.
NON_TRAINING_KEY_PREFIXES = (
    "every.",
    "keep.",
    "device",
    "threads",
    "plugins",
    "data.url",
    "tensorboard",
    "wandb",
    "mlflow",
    "trackers",
)
# The reason that a fixed key cannot change, by its root key.
FIXED_KEY_REASONS = {
    "data": "the dataset would be different",
    "optim": "the saved optimizer state would be incompatible",
    "judge": "the scores would not be comparable",
    "init": "it applies only at step 0",
    "grow_from": "it applies only at step 0",
}


def inherit_auto_values(raw_config: RawConfig, saved_config: RawConfig) -> RawConfig:
    """Return `raw_config` with its "auto" values replaced by those of `saved_config`.

    MACHINE_KEYS and the options of a newly selected component stay "auto". The duration is
    inherited too, if `raw_config` sets none.
    """
    new_values = flatten_config(raw_config)
    saved_values = flatten_config(saved_config)
    for group in GROUPS:
        if new_values[f"{group}.name"] == AUTO:
            new_values = _restore_saved_component(new_values, saved_config, group)
    if all(new_values[key] is None for key in DURATION_KEYS):
        new_values |= {key: saved_values[key] for key in DURATION_KEYS}
    for key, value in new_values.items():
        if value != AUTO or key not in saved_values or key in MACHINE_KEYS:
            continue
        group = get_root_key(key)
        if group not in GROUPS or new_values[f"{group}.name"] == saved_values[f"{group}.name"]:
            new_values[key] = saved_values[key]
    return unflatten_config(new_values)


def reset_inferred_values(raw_config: RawConfig, saved_config: RawConfig) -> RawConfig:
    """Return `raw_config` without the values that `saved_config` inferred from another dataset.

    data.rules becomes the latest version even if the data paths are unchanged, since only an exact
    resume needs the earlier rules.
    """
    new_values = flatten_config(raw_config)
    saved_values = flatten_config(saved_config)
    inferred_keys = get_active_marked_keys(raw_config, Marker.INFERRED)
    source_keys = get_active_marked_keys(raw_config, Marker.DATA_SOURCE)
    if any(new_values[key] != saved_values.get(key) for key in source_keys):
        options = get_active_options(raw_config)
        for key in inferred_keys:
            if new_values[key] == saved_values.get(key):
                new_values[key] = options[key].default
    new_values["data.rules"] = LATEST_DATA_RULES
    return unflatten_config(new_values)


def apply_duration_curves(
    raw_config: RawConfig, saved_config: RawConfig, sample_count: int
) -> RawConfig:
    """Return `raw_config` with each follow_length curve evaluated at its new duration.

    A key whose value differs from that in `saved_config` was set by the user, and is unchanged.
    `sample_count` is the size of the training set, which converts epochs to steps.
    """
    new_values = flatten_config(raw_config)
    saved_values = flatten_config(saved_config)
    for curve_fields in new_values["follow_length"]:
        curve = DurationCurve(**curve_fields)
        if new_values.get(curve.key) == saved_values.get(curve.key):
            new_values[curve.key] = curve.evaluate(new_values, sample_count)
    return unflatten_config(new_values)


def diff_configs(old_config: RawConfig, new_config: RawConfig) -> dict[str, tuple[Any, Any]]:
    """Return (old value, new value) for each dotted key that differs, component names first.

    The `tuned` tables and follow_length are ignored.
    """
    old_values = flatten_config(old_config)
    new_values = flatten_config(new_config)
    changed_keys = [
        key
        for key in old_values | new_values
        if old_values.get(key) != new_values.get(key)
        and not key.startswith(("tuned.", "follow_length"))
    ]
    changed_keys.sort(key=lambda key: not key.endswith(".name"))
    return {key: (old_values.get(key), new_values.get(key)) for key in changed_keys}


def update_change_history(
    history: list[dict[str, Any]], step: int, old_config: RawConfig, new_config: RawConfig
) -> list[dict[str, Any]]:
    """Return the change history of a run that resumes from `step` with `new_config`.

    Entries at or after `step` are dropped. Paths, keys that follow a duration curve, and keys that
    do not affect training are not recorded.
    """
    ignored_keys = {curve["key"] for curve in new_config["follow_length"]}
    ignored_keys |= get_marked_keys(Marker.PATH)
    new_history = [change for change in history if change["step"] < step]
    for key, (old_value, new_value) in diff_configs(old_config, new_config).items():
        if key not in ignored_keys and not key.startswith(NON_TRAINING_KEY_PREFIXES):
            new_history.append({"step": step, "key": key, "before": old_value, "after": new_value})
    return new_history


def get_fixed_keys(raw_config: RawConfig) -> set[str]:
    """Return the keys that cannot change on resume: those marked FIXED, and all keys of `net`."""
    net_keys = flatten_config(raw_config["net"], prefix="net.").keys()
    return get_active_marked_keys(raw_config, Marker.FIXED) | net_keys


def check_resume_compatibility(
    saved_config: RawConfig, raw_config: RawConfig, new_data: bool = False
) -> None:
    """Raise UserError if `raw_config` changes a fixed key of `saved_config`.

    With `new_data`, the values that are inferred from the dataset may change.
    """
    fixed_keys = get_fixed_keys(saved_config) | get_fixed_keys(raw_config)
    if new_data:
        fixed_keys -= get_active_marked_keys(raw_config, Marker.INFERRED)
    for key, (old_value, new_value) in diff_configs(saved_config, raw_config).items():
        if key not in fixed_keys:
            continue
        reason = FIXED_KEY_REASONS.get(get_root_key(key), "the saved weights would be incompatible")
        fix = "Start a new run instead"
        if key == "data.size":
            fix += ", with init= to reuse the weights of this one"
        raise UserError(
            f"{key.removesuffix('.name')} cannot change from {old_value} to {new_value} in a "
            f"resumed run: {reason}. {fix}."
        )


def _restore_saved_component(
    new_values: dict[str, Any], saved_config: RawConfig, group: str
) -> dict[str, Any]:
    """Return the flat config `new_values` with `group=auto` replaced by the saved component.

    That component may have other options than `auto`. Those that only `auto` has are dropped,
    unless they were set.
    """
    saved_values = flatten_config(saved_config[group], prefix=f"{group}.")
    inherited_values = saved_values | new_values
    inherited_values[f"{group}.name"] = saved_values[f"{group}.name"]
    for name, option in get_component(group, AUTO).options.items():
        key = f"{group}.{name}"
        if key not in saved_values and inherited_values.get(key) == option.initial_value:
            inherited_values.pop(key, None)
    return inherited_values
