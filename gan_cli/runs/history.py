"""A description of how a run was trained, which is equal for runs that differ only in seed."""

import contextlib
import itertools
from dataclasses import dataclass
from typing import Any

from gan_cli.config.changes import NON_TRAINING_KEY_PREFIXES
from gan_cli.config.field_types import Marker
from gan_cli.config.keys import get_marked_keys
from gan_cli.config.raw_config import RawConfig, flatten_config
from gan_cli.config.schema import DURATION_KEYS, DurationCurve
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.records import ConfigChange
from gan_cli.utils.errors import UserError


@dataclass(frozen=True)
class TrainingHistory:
    """The flat settings with which training ended, and a description of each earlier event."""

    settings: dict[str, Any]
    events: list[str]


def read_history(
    run: RunDirectory, checkpoint_config: RawConfig, step: int | None
) -> TrainingHistory:
    """Return the history of `run` up to `step`, or its whole history if `step` is None.

    `checkpoint_config` is the config at `step`, and the only source if `run` does not exist.
    """
    raw_config = checkpoint_config
    changes = run.read_changes() if run.exists else []
    result = run.read_result() if run.exists else None
    if step is not None:
        changes = [change for change in changes if change.step < step]
        endings = [f"step {step}"]
    else:
        # best.pt has the config from before any later resume.
        with contextlib.suppress(UserError):
            raw_config = run.read_config()
        is_unfinished = result is not None and result.status != "done"
        endings = [f"stopped at step {result.step}"] if result and is_unfinished else []

    resumes = [list(group) for _, group in itertools.groupby(changes, lambda change: change.step)]
    events = [
        _describe_resume(resume_changes)
        for resume_changes in resumes
        if not _is_neutral_extension(resume_changes, raw_config)
    ]
    return TrainingHistory(_get_training_settings(raw_config), events + endings)


def _get_training_settings(raw_config: RawConfig) -> dict[str, Any]:
    """Return the flat values of `raw_config` that affect training, except for the data's paths."""
    data_paths = {key for key in get_marked_keys(Marker.PATH) if key.startswith("data.")}
    return {
        key: value
        for key, value in flatten_config(raw_config).items()
        if key not in data_paths and not key.startswith(NON_TRAINING_KEY_PREFIXES)
    }


def _describe_resume(changes: list[ConfigChange]) -> str:
    """Describe the values that applied until a resume made `changes`.

    The values that replaced them are part of a later event, or of the final settings.
    """
    descriptions = [
        "another seed" if change.key == "seed" else f"{change.key}={change.before}"
        for change in changes
    ]
    # Runs with one time limit reach it at different steps.
    if any(change.key == "minutes" and change.before for change in changes):
        return f"first {' '.join(descriptions)}"
    return f"{' '.join(descriptions)} until step {changes[0].step}"


def _is_neutral_extension(changes: list[ConfigChange], raw_config: RawConfig) -> bool:
    """Return whether `changes` alter only the duration, and left the earlier steps as they were.

    The run then equals one that had the new duration from its start.
    """
    if any(change.key not in DURATION_KEYS for change in changes):
        return False
    schedule = raw_config["schedule"]
    curves = [DurationCurve(**fields) for fields in raw_config["follow_length"]]
    change = changes[0]
    if len(changes) > 1 or change.key != "steps" or None in (change.before, change.after):
        return schedule["name"] == "constant" and not curves
    decay_start = schedule.get("decay_from", 0) * min(change.before, change.after)
    if schedule["name"] != "constant" and change.step > decay_start:
        return False
    # Without `epochs`, the size of the dataset has no effect on a curve.
    flat_config = flatten_config(raw_config) | {"epochs": None}
    return all(
        curve.evaluate(flat_config | {"steps": change.before}, sample_count=1)
        == curve.evaluate(flat_config | {"steps": change.after}, sample_count=1)
        for curve in curves
    )
