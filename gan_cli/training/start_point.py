"""The state from which a job starts, and the directory to which it writes."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from gan_cli.config.changes import (
    apply_duration_curves,
    check_resume_compatibility,
    inherit_auto_values,
    reset_inferred_values,
    update_change_history,
)
from gan_cli.config.raw_config import RawConfig
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.data.splits import is_split_by_content
from gan_cli.runs.checkpoint import Checkpoint
from gan_cli.runs.checkpoint_manager import (
    CheckpointManager,
    load_resumable_checkpoint,
    select_checkpoint,
)
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.job import TrainJob
from gan_cli.runs.locking import (
    acquire_output_directory,
    lock_directory,
    mark_run_creation,
    validate_output_directory,
)
from gan_cli.runs.migrations import has_unredacted_files
from gan_cli.runs.records import ConfigChange
from gan_cli.runs.split_history import (
    find_containing_run,
    find_split_record,
    read_split_record,
    write_split_record,
)
from gan_cli.training.builder import TrainingSetup
from gan_cli.utils.errors import ErrorCode, TrainingError, UserError
from gan_cli.utils.formatting import format_path
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects


@dataclass(frozen=True, kw_only=True)
class StartPoint:
    """The config and the saved state with which a job starts.

    Attributes:
        raw_config: The job's config, with the values that it inherits from a saved run.
        checkpoint: The checkpoint to resume from, or None to start at step 0.
        source_run: The run that is resumed, if the checkpoint is still in its directory.
        locked_manager: The manager that selected `checkpoint` under the lock of `source_run`, if
            the job writes to that run instead of to a new directory.
        init_checkpoint: The checkpoint of `init=`, which provides the weights at step 0.
        allow_new_data: Whether the dataset may differ from that of `checkpoint`.
        split_record: The samples that the starting weights were trained on and held out from.
    """

    raw_config: RawConfig
    checkpoint: Checkpoint | None = None
    source_run: RunDirectory | None = None
    locked_manager: CheckpointManager | None = None
    init_checkpoint: Checkpoint | None = None
    allow_new_data: bool = False
    split_record: SplitRecord = EMPTY_SPLIT_RECORD

    @property
    def in_place(self) -> bool:
        """Whether the job writes to `source_run` instead of to a new directory."""
        return self.locked_manager is not None

    @property
    def is_from_best(self) -> bool:
        """Whether `checkpoint` is a best.pt, so that its step may have no intact step file."""
        return self.checkpoint is not None and self.checkpoint.score is not None


def find_start_point(
    job: TrainJob, exit_stack: contextlib.ExitStack, user_objects: UserObjects = NO_USER_OBJECTS
) -> StartPoint:
    """Return the start point of `job`, without writing any file.

    A run that resumes in place stays locked until `exit_stack` closes.
    """
    start = StartPoint(raw_config=job.raw_config)
    if job.resume_path is not None:
        start = _load_resume_source(job, job.resume_path, exit_stack)
    if job.output_directory and not start.in_place:
        validate_output_directory(job.output_directory, user_objects)

    if start.checkpoint:
        raw_config = _merge_saved_config(job, start.checkpoint)
        record = _find_checkpoint_split(start.source_run, start.checkpoint)
        return replace(
            start, raw_config=raw_config, allow_new_data=job.allow_new_data, split_record=record
        )

    raw_config = job.raw_config
    if start.source_run:
        if start.source_run.read_status() in ("done", "interrupted"):
            raise UserError(
                f"The checkpoints of {format_path(start.source_run.path)} are missing. "
                "Start a new run."
            )
        saved_config = start.source_run.read_config()
        raw_config = inherit_auto_values(raw_config, saved_config)
        if start.in_place and start.source_run.first_stage.exists:
            check_resume_compatibility(saved_config, raw_config)
    init_checkpoint = select_checkpoint(Path(raw_config["init"])) if raw_config["init"] else None
    record = _inherit_split_record(job, init_checkpoint)
    return replace(
        start, raw_config=raw_config, init_checkpoint=init_checkpoint, split_record=record
    )


def _find_checkpoint_split(run: RunDirectory | None, checkpoint: Checkpoint) -> SplitRecord:
    return find_split_record(run, checkpoint.raw_config["data"], checkpoint.dataset_info)


def _inherit_split_record(job: TrainJob, init_checkpoint: Checkpoint | None) -> SplitRecord:
    """Return the splits that a new run continues: those of its outer run, or else of `init=`."""
    if job.outer_run_path:
        return read_split_record(RunDirectory(job.outer_run_path)) or EMPTY_SPLIT_RECORD
    if init_checkpoint is None or job.raw_config["data"]["rules"] < 3:
        return EMPTY_SPLIT_RECORD
    init_run = find_containing_run(Path(job.raw_config["init"]))
    record = _find_checkpoint_split(init_run, init_checkpoint)
    return record if record.is_complete else EMPTY_SPLIT_RECORD


def _load_resume_source(
    job: TrainJob, resume_path: Path, exit_stack: contextlib.ExitStack
) -> StartPoint:
    """Load the checkpoint of `resume_path`, and decide between resuming in place and branching."""
    run = RunDirectory(resume_path if resume_path.is_dir() else resume_path.parent.parent)
    has_same_output = (
        job.output_directory is None or job.output_directory.resolve() == run.path.resolve()
    )
    # New data requires a new directory, because the scores and best.pt refer to the old data.
    in_place = has_same_output and not job.allow_new_data
    manager = CheckpointManager(run)
    start = StartPoint(raw_config=job.raw_config, source_run=run if run.exists else None)
    if resume_path.is_file():
        named_checkpoint = load_resumable_checkpoint(resume_path)
        start = replace(start, checkpoint=named_checkpoint)
        if not (in_place and run.exists and manager.is_newest(resume_path, named_checkpoint.step)):
            return start
    if not in_place:
        return replace(start, checkpoint=manager.load_last())

    exit_stack.enter_context(lock_directory(run.path))
    last_checkpoint = manager.load_last()
    if start.checkpoint and last_checkpoint and last_checkpoint.step != start.checkpoint.step:
        return start  # another process saved a newer checkpoint before this one had the lock
    return replace(start, checkpoint=last_checkpoint, locked_manager=manager)


def _merge_saved_config(job: TrainJob, checkpoint: Checkpoint) -> RawConfig:
    """Return the config of `job` with the values of `checkpoint` for `auto`, and validate it."""
    saved_config = checkpoint.raw_config
    raw_config = inherit_auto_values(job.raw_config, saved_config)
    check_resume_compatibility(saved_config, raw_config, job.allow_new_data)
    sample_count = checkpoint.dataset_info.sample_count
    raw_config = apply_duration_curves(raw_config, saved_config, sample_count)
    if job.allow_new_data:
        data_config = reset_inferred_values(job.raw_config, saved_config)["data"]
        raw_config = raw_config | {"data": data_config}
    return raw_config


def open_run_directory(
    job: TrainJob, start: StartPoint, setup: TrainingSetup, exit_stack: contextlib.ExitStack
) -> RunDirectory:
    """Create, branch or rewind the job's run directory, and write its config.

    config.yaml is written last, so after a failure or a kill at any write, the same command can be
    repeated. A new directory stays locked until `exit_stack` closes.
    """
    try:
        if start.locked_manager:
            run = start.locked_manager.run
            _rewind_run(start.locked_manager, start, setup)
            _write_run_files(run, start, setup)
            return run
        label = f"{setup.config.model.name}_{setup.config.data.name}"
        directory_context = acquire_output_directory(
            job.output_directory, label, setup.user_objects
        )
        run = RunDirectory(exit_stack.enter_context(directory_context))
        with mark_run_creation(run):
            _populate_new_run(run, start, setup)
            _write_run_files(run, start, setup)
    except OSError as error:
        raise TrainingError(
            f"The run directory cannot be prepared: {error}. After fixing the cause, repeat the "
            "command.",
            ErrorCode.WRITE_FAILED,
        ) from None
    return run


def _rewind_run(manager: CheckpointManager, start: StartPoint, setup: TrainingSetup) -> None:
    """Rewind the run of `manager` to the step of `start`, so that it can resume in place."""
    # A sweep skips a job that is done, so that status must not outlive the old config.
    result = manager.run.read_result()
    if result and result.status == "done":
        manager.run.write_result(result.model_copy(update={"status": "running"}))
    manager.rewind_to_step(start.checkpoint.step if start.checkpoint else 0)
    _redact_old_files(manager, start, setup)
    if start.checkpoint and start.is_from_best:
        manager.save_resume_point(start.checkpoint)


def _populate_new_run(run: RunDirectory, start: StartPoint, setup: TrainingSetup) -> None:
    """Fill the empty directory of `run`. A branch gets its source's history, unless data is new."""
    run.create_subdirectories()
    manager = CheckpointManager(run)
    if start.checkpoint and start.allow_new_data:
        checkpoint = replace(
            start.checkpoint, raw_config=setup.config.to_raw(), dataset_info=setup.data_module.info
        )
        manager.save_resume_point(checkpoint)
    elif start.checkpoint:
        manager.create_branch(start.checkpoint, start.source_run)
        _redact_old_files(manager, start, setup)


def _redact_old_files(manager: CheckpointManager, start: StartPoint, setup: TrainingSetup) -> None:
    """Redact best.pt and the generator snapshots if `start.checkpoint` has an unredacted format."""
    if start.checkpoint and has_unredacted_files(start.checkpoint.format_version):
        manager.redact_shared_files(setup.trainer.method.get_transient_keys())


def _write_run_files(run: RunDirectory, start: StartPoint, setup: TrainingSetup) -> None:
    """Write the change history, file digests and split of `run`, and config.yaml last."""
    raw_config = setup.config.to_raw()
    if start.checkpoint:
        _write_config_changes(run, start, start.checkpoint, setup)
    run.write_file_digests(setup.data_module.file_digests)
    if is_split_by_content(setup.config.data.rules, setup.data_module.split_record):
        write_split_record(run, setup.data_module.create_split_record())
    run.metrics_path.touch()
    run.write_config(raw_config)


def _write_config_changes(
    run: RunDirectory,
    start: StartPoint,
    checkpoint: Checkpoint,
    setup: TrainingSetup,
) -> None:
    """Write the change history of the source run, extended by the changes since `checkpoint`."""
    earlier_changes = start.source_run.read_changes() if start.source_run else []
    history = update_change_history(
        [change.model_dump() for change in earlier_changes],
        checkpoint.step,
        checkpoint.raw_config,
        setup.config.to_raw(),
    )
    old_fingerprint = checkpoint.dataset_info.fingerprint
    new_fingerprint = setup.data_module.info.fingerprint
    if start.allow_new_data and old_fingerprint != new_fingerprint:
        change = {"key": "dataset", "before": old_fingerprint, "after": new_fingerprint}
        history.append({"step": checkpoint.step, **change})
    run.write_changes([ConfigChange.model_validate(entry) for entry in history])
