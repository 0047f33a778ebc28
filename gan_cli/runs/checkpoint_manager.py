"""Selection, retention, rewinding and branching of a run's checkpoints."""

import contextlib
import functools
import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from gan_cli.metrics.diagnosis import is_memorizing
from gan_cli.runs.checkpoint import (
    Checkpoint,
    CorruptCheckpointError,
    MissingCheckpointError,
    load_checkpoint,
    save_checkpoint,
)
from gan_cli.runs.directory import STEP_SUBDIRECTORIES, RunDirectory, get_quarantine_path
from gan_cli.runs.migrations import FORMAT_VERSION
from gan_cli.runs.records import MetricsRecord
from gan_cli.runs.retention import select_evenly_spaced
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import TEMPORARY_SUFFIX, check_ownership, copy_file, sync_file
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger


class CheckpointManager:
    """Owns the step checkpoints, best.pt and the generator snapshots of `run`."""

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self._corrupt_paths: set[Path] = set()  # the files whose content has proven to be corrupt

    def _load_unless_corrupt(self, path: Path) -> Checkpoint | None:
        """Return the checkpoint at `path`, or None with one warning if the file is corrupt."""
        try:
            return load_checkpoint(path)
        except CorruptCheckpointError as error:
            if path not in self._corrupt_paths:
                logger.warning(f"{error} It is skipped.")
            self._corrupt_paths.add(path)
            return None

    def load_best(self) -> Checkpoint | None:
        """Return best.pt, or None if it is missing or corrupt."""
        try:
            return self._load_unless_corrupt(self.run.best_checkpoint_path)
        except MissingCheckpointError:
            return None

    def load_last(self) -> Checkpoint | None:
        """Return the newest intact checkpoint, which can be best.pt, or None if none was saved.

        Raises:
            CorruptCheckpointError: If there are step checkpoints, but no file is intact.
            CheckpointReadError: If a file that may be the newest one cannot be read.
        """
        while True:
            steps = self.run.list_steps("checkpoints")
            try:
                return self._load_newest(steps)
            except MissingCheckpointError:
                # Retention deletes a checkpoint only after it has saved a newer one.
                if self.run.list_steps("checkpoints") == steps:
                    raise

    def _load_newest(self, steps: list[int]) -> Checkpoint | None:
        """Return the newest intact one of best.pt and the checkpoints of the ascending `steps`."""
        best_checkpoint = self.load_best()
        for step in reversed(steps):
            if best_checkpoint and best_checkpoint.step > step:
                break
            if checkpoint := self._load_unless_corrupt(self.run.get_step_path("checkpoints", step)):
                return checkpoint
        if steps and best_checkpoint is None:
            raise CorruptCheckpointError(
                f"Every checkpoint of {format_path(self.run.path)} is corrupt. Start a new run."
            )
        return best_checkpoint

    def is_newest(self, path: Path, step: int) -> bool:
        """Return whether `path`, which was saved at `step`, is this run's newest checkpoint."""
        own_paths = (self.run.get_step_path("checkpoints", step), self.run.best_checkpoint_path)
        if path not in own_paths or step < max(self.run.list_steps("checkpoints"), default=0):
            return False
        best_checkpoint = self.load_best()
        return best_checkpoint is None or best_checkpoint.step <= step

    def load_selected(self, selector: str | int = "best") -> Checkpoint:
        """Return the checkpoint that `selector` names: "best", "last" or a step.

        "best" falls back to the last checkpoint if best.pt is missing or corrupt.
        """
        if isinstance(selector, int):
            return self._load_step(selector)
        best_checkpoint = self.load_best() if selector == "best" else None
        checkpoint = best_checkpoint or self.load_last()
        if checkpoint is None:
            raise UserError(f"{format_path(self.run.path)} has no checkpoint yet.")
        return checkpoint

    def _load_step(self, step: int) -> Checkpoint:
        """Return the checkpoint, generator snapshot or best.pt that was saved at `step`."""
        saved_steps: set[int] = set()
        for subdirectory in ("checkpoints", "generators"):
            with contextlib.suppress(MissingCheckpointError):
                return load_checkpoint(self.run.get_step_path(subdirectory, step))
            saved_steps.update(self.run.list_steps(subdirectory))
        best_checkpoint = self.load_best()
        if best_checkpoint and best_checkpoint.step == step:
            return best_checkpoint
        choices = ", ".join(["best", "last", *map(str, sorted(saved_steps))])
        raise UserError(f"There is no checkpoint of step {step}. Choose from: {choices}.")

    @functools.cached_property
    def best_record(self) -> MetricsRecord | None:
        """The step and the metrics of best.pt, or None if there is no intact one."""
        checkpoint = self.load_best()
        return {"step": checkpoint.step, **checkpoint.metrics} if checkpoint else None

    def is_new_best(self, record: MetricsRecord) -> bool:
        """Return whether `record` has a score that ranks ahead of that of best.pt.

        A step that memorizes the training data ranks behind every step that does not.
        """
        if "score" not in record:
            return False
        if self.best_record is None:
            return _get_sort_key(record) < (True, math.inf)
        return _get_sort_key(record) < _get_sort_key(self.best_record)

    def save_step(self, checkpoint: Checkpoint) -> None:
        """Save `checkpoint` in checkpoints/, under its step."""
        self._save_after_metrics(checkpoint, self.run.get_step_path("checkpoints", checkpoint.step))

    def save_best(
        self, checkpoint: Checkpoint, record: MetricsRecord, transient_keys: Collection[str] = ()
    ) -> None:
        """Save `checkpoint` as best.pt, with the score in `record` and without `transient_keys`."""
        best = replace(checkpoint, score=record["score"], memorization_rate=record.get("copies"))
        self._save_after_metrics(best.redact(transient_keys), self.run.best_checkpoint_path)
        self.best_record = {"step": best.step, **best.metrics}

    def save_snapshot(self, checkpoint: Checkpoint) -> None:
        """Save the averaged generator of `checkpoint` in generators/."""
        snapshot = replace(checkpoint, training_state=None).redact()
        save_checkpoint(snapshot, self.run.get_step_path("generators", checkpoint.step))

    def save_resume_point(self, checkpoint: Checkpoint) -> None:
        """Save a loaded `checkpoint`, which can be a best.pt, as an ordinary step checkpoint."""
        step_checkpoint = replace(
            checkpoint,
            score=None,
            memorization_rate=None,
            format_version=FORMAT_VERSION,
            is_redacted=False,
        )
        save_checkpoint(step_checkpoint, self.run.get_step_path("checkpoints", checkpoint.step))

    def _save_after_metrics(self, checkpoint: Checkpoint, path: Path) -> None:
        """Sync metrics.jsonl and then save `checkpoint` to `path`, so that no metrics are lost."""
        check_ownership(path)
        with self.run.metrics_path.open("a") as file:
            sync_file(file)
        save_checkpoint(checkpoint, path)

    def delete_old_checkpoints(self, max_count: int) -> None:
        """Delete all step checkpoints but the newest `max_count`."""
        self.run.delete_steps_except("checkpoints", self.run.list_steps("checkpoints")[-max_count:])

    def delete_excess_snapshots(self, max_count: int) -> None:
        """Delete generator snapshots until at most `max_count` evenly spaced ones remain."""
        steps = self.run.list_steps("generators")
        self.run.delete_steps_except("generators", select_evenly_spaced(steps, max_count))

    def rewind_to_step(self, step: int) -> None:
        """Discard what a killed process wrote after `step`, the step of its last checkpoint.

        The files that this manager has found to be corrupt are renamed to *.damaged instead of
        being deleted, so that the user can try to recover them.
        """
        run = self.run
        # Any other subdirectory can be a run of its own, with its own temporary files.
        for subdirectory in (".", *STEP_SUBDIRECTORIES):
            for temporary_path in list((run.path / subdirectory).glob(f".*{TEMPORARY_SUFFIX}")):
                temporary_path.unlink()
        run.create_subdirectories()
        for path in sorted(self._corrupt_paths):
            path.replace(get_quarantine_path(path))
        self._corrupt_paths.clear()
        for subdirectory in ("generators", "samples"):
            for path in self._list_paths_after(subdirectory, step):
                with contextlib.suppress(PermissionError):  # on Windows, a viewer may have it open
                    path.unlink()
        run.write_metrics([record for record in run.read_metrics() if record["step"] <= step])

    def _list_paths_after(self, subdirectory: str, last_step: int) -> list[Path]:
        steps = self.run.list_steps(subdirectory)
        return [self.run.get_step_path(subdirectory, step) for step in steps if step > last_step]

    def create_branch(self, checkpoint: Checkpoint, source_run: RunDirectory | None) -> None:
        """Start this run at `checkpoint`, with the history of `source_run` up to that step.

        The history consists of the generator snapshots, sample grids, metrics and best.pt.
        """
        self.save_resume_point(checkpoint)
        if source_run is None:
            return
        for subdirectory in ("generators", "samples"):
            for step in source_run.list_steps(subdirectory):
                if step > checkpoint.step:
                    continue
                source_path = source_run.get_step_path(subdirectory, step)
                with contextlib.suppress(FileNotFoundError):  # the source may still be training
                    copy_file(source_path, self.run.get_step_path(subdirectory, step))
        records = source_run.read_metrics()
        self.run.write_metrics([record for record in records if record["step"] <= checkpoint.step])
        best_checkpoint = CheckpointManager(source_run).load_best()
        if best_checkpoint and best_checkpoint.step <= checkpoint.step:
            save_checkpoint(best_checkpoint.redact(), self.run.best_checkpoint_path)

    def redact_shared_files(self, transient_keys: Collection[str]) -> None:
        """Rewrite best.pt and the generator snapshots without paths and `transient_keys`."""
        steps = self.run.list_steps("generators")
        snapshot_paths = [self.run.get_step_path("generators", step) for step in steps]
        # best.pt is last, because its old format makes a resume from it repeat this call.
        for path in [*snapshot_paths, self.run.best_checkpoint_path]:
            with contextlib.suppress(CorruptCheckpointError, MissingCheckpointError):
                save_checkpoint(load_checkpoint(path).redact(transient_keys), path)


def _get_sort_key(record: MetricsRecord) -> tuple[bool, float]:
    return is_memorizing(record), record["score"]


def select_checkpoint(path: Path, selector: str | int = "best") -> Checkpoint:
    """Load the checkpoint file at `path`, or the one that `selector` names in the run at `path`."""
    if path.is_file():
        return load_checkpoint(path)
    run = RunDirectory(path)
    if not run.exists:
        problem = "is not a run directory" if path.exists() else "does not exist"
        raise UserError(f"{format_path(path)} {problem}.")
    return CheckpointManager(run).load_selected(selector)


def load_resumable_checkpoint(path: Path) -> Checkpoint:
    """Load the checkpoint at `path`, or raise UserError if the training state is missing."""
    checkpoint = select_checkpoint(path)
    if checkpoint.training_state is None:
        raise UserError(
            f"{format_path(path)} contains only a generator. Resume from a file in checkpoints/, "
            "or use init=."
        )
    return checkpoint
