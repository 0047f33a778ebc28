"""The layout of a run directory, and access to its files. This module does not import torch."""

import itertools
import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gan_cli.config.raw_config import (
    InvalidConfigFileError,
    RawConfig,
    drop_tuned_rules,
    read_config_file,
)
from gan_cli.config.registry import GROUPS
from gan_cli.config.schema import Config
from gan_cli.config.validation import validate_model
from gan_cli.runs import records
from gan_cli.runs.migrations import migrate_config
from gan_cli.runs.records import ConfigChange, MetricsRecord, ReportView, RunResult, RunStatus
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import check_ownership, try_parse_json, write_json, write_text
from gan_cli.utils.formatting import format_path, format_plugin_overrides
from gan_cli.utils.log import suppress_errors
from gan_cli.utils.user_objects import format_train_command, get_required_object_names

DEFAULT_OUTPUT_ROOT = Path("outputs")

LOCK_FILE = ".lock"
CONFIG_FILE = "config.yaml"
RESULT_FILE = "result.json"
METRICS_FILE = "metrics.jsonl"
CHANGES_FILE = "changes.json"
FILE_DIGESTS_FILE = "pictures.json"
SPLIT_FILE = "split.npz"
VIEW_FILE = ".view.json"
SWEEP_FILE = "sweep.json"
STAGE_DIRECTORY = "smaller"  # the first stage of progressive training, which is a run of its own
STEP_SUBDIRECTORIES = ("checkpoints", "generators", "samples")  # each has one file per saved step


@dataclass(frozen=True)
class RunDirectory:
    """Reads and writes the files of the run at `path`, which does not have to exist yet."""

    path: Path

    @property
    def exists(self) -> bool:
        """Whether a run has started in this directory."""
        return (self.path / CONFIG_FILE).is_file() and (self.path / "checkpoints").is_dir()

    @property
    def config_path(self) -> Path:
        return self.path / CONFIG_FILE

    @property
    def first_stage(self) -> "RunDirectory":
        """The run of the first stage of `grow_from`, which may not exist."""
        return RunDirectory(self.path / STAGE_DIRECTORY)

    @property
    def metrics_path(self) -> Path:
        return self.path / METRICS_FILE

    @property
    def best_checkpoint_path(self) -> Path:
        return self.path / "checkpoints" / "best.pt"

    @property
    def report_path(self) -> Path:
        return self.path / "report.html"

    @property
    def log_path(self) -> Path:
        return self.path / "train.log"

    def create_subdirectories(self) -> None:
        """Create those of STEP_SUBDIRECTORIES that are missing."""
        for subdirectory in STEP_SUBDIRECTORIES:
            (self.path / subdirectory).mkdir(exist_ok=True)

    def get_step_path(self, subdirectory: str, step: int) -> Path:
        """Return the path of the file for `step` in one of STEP_SUBDIRECTORIES."""
        extension = "png" if subdirectory == "samples" else "pt"
        return self.path / subdirectory / f"step_{step:07d}.{extension}"

    def list_steps(self, subdirectory: str) -> list[int]:
        """Return the steps that have a file in one of STEP_SUBDIRECTORIES, in ascending order."""
        paths = self.path.glob(f"{subdirectory}/step_*")
        matches = (re.fullmatch(r"step_(\d+)\..*", path.name) for path in paths)
        steps = {int(match[1]) for match in matches if match}
        return sorted(step for step in steps if self.get_step_path(subdirectory, step).is_file())

    def delete_steps_except(self, subdirectory: str, retained_steps: Collection[int]) -> None:
        """Delete the step files in `subdirectory` except those of `retained_steps`."""
        for step in self.list_steps(subdirectory):
            if step in retained_steps:
                continue
            check_ownership(self.path)
            with suppress_errors("Deleting an old file"):  # on Windows, a viewer may have it open
                self.get_step_path(subdirectory, step).unlink()

    def read_config(self) -> RawConfig:
        """Return the content of config.yaml, migrated to the current format.

        Raises:
            InvalidConfigFileError: If the file is truncated or invalid.
            UserError: If the file cannot be read.
        """
        saved_config = read_config_file(self.config_path)
        try:
            return _migrate_complete_config(saved_config)
        except UserError as error:
            raise InvalidConfigFileError(
                f"{format_path(self.config_path)} is truncated or invalid: {error}\n"
                "Repair it, or resume from a file in checkpoints/, which has its own copy."
            ) from None

    def write_config(self, raw_config: RawConfig) -> None:
        """Write `raw_config` to config.yaml, preserving the order of its keys."""
        text = yaml.safe_dump(raw_config, sort_keys=False, allow_unicode=True)
        write_text(self.path / CONFIG_FILE, text)

    def read_result(self) -> RunResult | None:
        """Return the content of result.json, or None if the file is missing or invalid."""
        return records.parse_result(self._read_bytes(RESULT_FILE))

    def read_status(self) -> RunStatus | None:
        """Return the status in result.json, or None if the file is missing or invalid."""
        result = self.read_result()
        return result.status if result else None

    def write_result(self, result: RunResult) -> None:
        write_json(self.path / RESULT_FILE, result.to_dict())

    def read_metrics(self) -> list[MetricsRecord]:
        """Return the valid records of metrics.jsonl, sorted by step."""
        return records.parse_metrics(self._read_bytes(METRICS_FILE))

    def write_metrics(self, metrics_records: list[MetricsRecord]) -> None:
        """Replace the content of metrics.jsonl with `metrics_records`."""
        lines = [json.dumps(record) + "\n" for record in metrics_records]
        write_text(self.metrics_path, "".join(lines))

    def append_metrics(self, record: MetricsRecord) -> None:
        """Append `record` to metrics.jsonl, without syncing the file to disk."""
        check_ownership(self.path)
        with self.metrics_path.open("a", encoding="utf-8", newline="\n") as file:
            check_ownership(self.path)  # the directory may have been replaced since the first check
            file.write(json.dumps(record) + "\n")

    def read_view(self) -> ReportView:
        """Return the content of .view.json, or the defaults if the file is missing or invalid."""
        return records.parse_view(self._read_bytes(VIEW_FILE))

    def write_view(self, view: ReportView) -> None:
        write_text(self.path / VIEW_FILE, json.dumps(view.model_dump(exclude_unset=True)))

    def read_evaluations(self) -> list[dict[str, Any]]:
        """Return the valid records that gan-eval wrote for this run, newest first."""
        paths = sorted(self.path.glob("eval/*.json"), reverse=True)
        evaluations = (try_parse_json(path.read_bytes()) for path in paths)
        return [evaluation for evaluation in evaluations if isinstance(evaluation, dict)]

    def read_changes(self) -> list[ConfigChange]:
        """Return the config changes made by resuming, oldest first."""
        return records.parse_changes(self._read_bytes(CHANGES_FILE))

    def write_changes(self, changes: list[ConfigChange]) -> None:
        """Write changes.json. An empty list of `changes` does not create the file."""
        if changes or (self.path / CHANGES_FILE).exists():
            write_json(self.path / CHANGES_FILE, [change.model_dump() for change in changes])

    def read_file_digests(self) -> dict[str, str]:
        """Return the digest of each file that the run was last trained on, by file name."""
        digests = try_parse_json(self._read_bytes(FILE_DIGESTS_FILE))
        if not isinstance(digests, dict):
            return {}
        return {name: str(digest) for name, digest in digests.items()}

    def write_file_digests(self, file_digests: dict[str, str]) -> None:
        """Write `file_digests` to pictures.json, unless the mapping is empty."""
        if file_digests:
            write_json(self.path / FILE_DIGESTS_FILE, file_digests)

    def format_resume_command(
        self, completed_step: int | None = None, display_path: str | None = None
    ) -> str:
        """Return the command that resumes this run.

        Args:
            completed_step: The last step, if the run is complete. The command then doubles the
                run's duration.
            display_path: The run's path from the directory in which the command will be run. The
                default is relative to the working directory.
        """
        raw_config = self.read_config()
        args = [f"resume={display_path or format_path(self.path)}"]
        if completed_step:
            if raw_config["epochs"] and not (raw_config["steps"] or raw_config["minutes"]):
                args.append(f"epochs={2 * raw_config['epochs']:g}")
            else:
                args.append(f"steps={2 * completed_step}")
        args += format_plugin_overrides(raw_config["plugins"])
        return format_train_command(*args, object_names=get_required_object_names(raw_config))

    def _read_bytes(self, file_name: str) -> bytes:
        """Return the content of `file_name`, which is empty if the file does not exist."""
        try:
            return (self.path / file_name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return b""


def _migrate_complete_config(saved_config: RawConfig) -> RawConfig:
    """Return the migrated `saved_config`, or raise UserError if a common key is missing or invalid.

    Component options are not validated, because they can belong to plug-ins that are not imported.
    """
    for group in GROUPS:
        section = saved_config.get(group, {})
        if not isinstance(section, dict) or not isinstance(section.get("name", ""), str):
            raise UserError(f"{group} must be a section with a name.")
    # Only format 1 lacks follow_length, the last key of the file, and it has no backbone either.
    if "backbone" in saved_config and "follow_length" not in saved_config:
        raise UserError("Its last key, follow_length, is missing.")
    raw_config = migrate_config(saved_config)
    validate_model(Config, drop_tuned_rules(raw_config))
    return raw_config


def get_quarantine_path(path: Path) -> Path:
    """Return an unused *.damaged path at which to preserve the corrupt file at `path`."""
    suffixes = itertools.chain([".damaged"], (f".{index}.damaged" for index in itertools.count(2)))
    return next(other for other in map(path.with_suffix, suffixes) if not other.exists())


def is_sweep_directory(path: Path) -> bool:
    """Return whether `path` is the root directory of a sweep."""
    return (path / SWEEP_FILE).is_file()


def find_latest_directory() -> Path:
    """Return the most recently trained run or sweep under ./outputs.

    A sweep's jobs count as that sweep, and a first stage as its run. Any other run inside a run,
    such as retry/, counts as itself.
    """
    output_root = DEFAULT_OUTPUT_ROOT.absolute()
    owners: dict[Path, Path] = {}  # for each run and sweep, the directory that it counts as
    for directory_name, subdirectory_names, file_names in os.walk(output_root):
        directory = Path(directory_name)
        if SWEEP_FILE in file_names or RunDirectory(directory).exists:
            subdirectory_names[:] = set(subdirectory_names) - set(STEP_SUBDIRECTORIES)
            parent = next((path for path in directory.parents if path in owners), None)
            if parent and (is_sweep_directory(parent) or directory == parent / STAGE_DIRECTORY):
                owners[directory] = owners[parent]
            else:
                owners[directory] = directory
    if not owners:
        raise UserError(f"`latest` needs a run under {output_root}, but there is no run there.")
    return owners[max(owners, key=_get_last_training_time)]


def _get_last_training_time(directory: Path) -> int:
    """Return the newest modification time, in nanoseconds, of the files that training writes."""
    paths = (directory / name for name in (SWEEP_FILE, CONFIG_FILE, RESULT_FILE))
    return max(path.stat().st_mtime_ns for path in paths if path.exists())
