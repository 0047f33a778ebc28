"""Migrations of configs, checkpoints, results and sweep plans that earlier versions wrote.

This module does not import torch.
"""

from typing import Any

from gan_cli.config.field_types import AUTO
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.registry import GROUPS, find_selected_component
from gan_cli.utils.errors import ErrorCode

FORMAT_VERSION = 3  # of checkpoints and sweep plans

# Format 1 did not store the modality. Any data source that is not listed here had images.
FORMAT_1_MODALITIES = {
    "two_folders": "unpaired",
    "gaussian": "points",
    "ring": "points",
    "grid": "points",
    "swiss_roll": "points",
}
# The overrides that make a new job behave like a job of an earlier format.
FORMAT_1_OVERRIDES = {"backbone": "none", "judge": "patches", "data.rules": 1}
FORMAT_2_OVERRIDES = {"data.rules": 2}
# A format-1 run was tagged "long" from any of these limits. The epochs are of 5,000 images.
FORMAT_1_LONG_RUN_LIMITS = {"minutes": 5, "steps": 20_000, "epochs": 250}


def migrate_config(saved_config: RawConfig) -> RawConfig:
    """Return `saved_config` with a value for each key that was added after it was written.

    A new component option gets its default, which must therefore preserve the earlier behavior.
    Format 1 had no backbone, no feature extractor but `patches`, and no values that depend on the
    run's duration. It also read image directories with `data.rules=1`, which its runs keep.
    Any other config without `data.rules` has version 2.
    """
    added_values: RawConfig = {
        "backbone": {"name": "none"},
        "judge": "patches",
        "follow_length": [],
        "torchrun_graphs": False,
        "grow_from": None,
        "wandb": False,
        "mlflow": False,
        "trackers": [],
    }
    config = dict(saved_config)
    for key, value in added_values.items():
        config.setdefault(key, value)
    if isinstance(saved_config.get("data"), dict):
        config["data"] = _migrate_data_section(saved_config)
    for group in GROUPS:
        if added_options := _get_added_options(config, group):
            config[group] = config[group] | added_options
    return config


def _migrate_data_section(saved_config: RawConfig) -> RawConfig:
    """Return the `data` section of `saved_config` with data.holdout and data.rules."""
    section = dict(saved_config["data"])
    is_format_1 = "backbone" not in saved_config
    reads_directories = section.get("name") in ("folder", "two_folders")
    section.setdefault("holdout", None)
    section.setdefault("rules", 1 if is_format_1 and reads_directories else 2)
    return section


def _get_added_options(saved_config: RawConfig, group: str) -> dict[str, Any]:
    """Return the options of the component selected for `group` that `saved_config` lacks."""
    component = find_selected_component(saved_config, group)
    if component is None:
        return {}
    return {
        key: option.default
        for key, option in component.options.items()
        if key not in saved_config[group]
    }


def migrate_checkpoint(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the stored checkpoint with its "config" and "data" entries in the current format.

    Format 1 recorded the modality and the image size only in the config. The "format" entry keeps
    the version of the file.
    """
    data_config = stored["config"]["data"]
    inferred_info = {
        "kind": FORMAT_1_MODALITIES.get(data_config["name"], "pictures"),
        "size": [data_config["size"], data_config["size"]] if "size" in data_config else [],
    }
    return stored | {
        "config": migrate_config(stored["config"]),
        "data": inferred_info | stored["data"],
    }


def has_unredacted_files(format_version: int) -> bool:
    """Return whether `format_version` left paths and image pools in best.pt and generators/."""
    return format_version == 1


def migrate_result(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the result `stored`, with an `error_code` inferred from its `error` if it has none."""
    message = stored.get("error")
    if not isinstance(message, str) or "error_code" in stored:
        return stored
    if message.startswith("Out of memory"):
        error_code = ErrorCode.OUT_OF_MEMORY
    elif "optim.lr" in message:
        error_code = ErrorCode.NON_FINITE
    else:
        error_code = ErrorCode.TRAINING_FAILED
    return stored | {"error_code": error_code.value}


def migrate_sweep_plan(plan: dict[str, Any]) -> dict[str, Any]:
    """Return the content of sweep.json in the current format. Its jobs are updated in place."""
    if plan["format"] == 1:
        for job in plan["jobs"]:
            job["settings"] = _replace_long_run_tag(migrate_config(job["settings"]))
        if plan.get("search"):
            _set_format_1_overrides(plan["search"], plan["jobs"])
    for job in plan["jobs"]:
        job["settings"] = migrate_config(job["settings"])
        replaced_config = job.get("replaces")
        job["replaces"] = migrate_config(replaced_config) if replaced_config else replaced_config
        if job["settings"]["every"]["eval"] == AUTO:
            job["settings"]["every"].setdefault("max_eval", AUTO)
    if plan["format"] == 2 and plan.get("search"):
        _set_search_overrides(plan["search"], plan["jobs"], FORMAT_2_OVERRIDES)
    if plan.get("search"):
        plan["search"].setdefault("trials", len(plan["jobs"]))  # resuming sets the actual count
    return plan | {"format": FORMAT_VERSION}


def _set_format_1_overrides(search: dict[str, Any], jobs: list[dict[str, Any]]) -> None:
    """Add FORMAT_1_OVERRIDES to `search` and `jobs` in place, so that later trials match."""
    first_config = jobs[0]["settings"] if jobs else {}
    if first_config.get("model", {}).get("name") == "r1gan" and "model" not in search["sweeps"]:
        search["fixed"].setdefault("model", "r1gan")
    search["fixed"] |= FORMAT_1_OVERRIDES
    model_override = {"model": search["fixed"]["model"]} if "model" in search["fixed"] else {}
    _set_search_overrides(search, jobs, FORMAT_1_OVERRIDES | model_override)


def _set_search_overrides(
    search: dict[str, Any], jobs: list[dict[str, Any]], overrides: dict[str, Any]
) -> None:
    """Add those of `overrides` that `search` does not set to it and to its `jobs`, in place."""
    pinned_overrides = {
        key: search["fixed"].setdefault(key, value)
        for key, value in overrides.items()
        if key not in search["sweeps"]
    }
    for job in jobs:  # otherwise the results table would show these keys as varying
        job["overrides"] |= pinned_overrides


def _replace_long_run_tag(config: RawConfig) -> RawConfig:
    """Make the `tuned` rules for format 1's "long" tag unconditional, if the run had that tag."""
    if all((config[key] or 0) < limit for key, limit in FORMAT_1_LONG_RUN_LIMITS.items()):
        return config
    tuned = {
        table_name: {tags.replace("long", "any"): rule for tags, rule in table.items()}
        for table_name, table in config["tuned"].items()
    }
    return config | {"tuned": tuned}
