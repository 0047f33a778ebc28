"""The execution of one training job, from its config to its result."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import torch

from gan_cli.config.checks import validate_config
from gan_cli.config.field_types import AUTO
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.schema import Config
from gan_cli.data.modules.base import DataModule
from gan_cli.runs.checkpoint import Checkpoint, translate_state_dict_errors
from gan_cli.runs.checkpoint_manager import select_checkpoint
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.job import TrainJob
from gan_cli.tracking.worker import get_tracker_names
from gan_cli.training.builder import TrainingSetup, build_trainer, load_data_module
from gan_cli.training.distributed import DistributedContext
from gan_cli.training.environment import resolve_config
from gan_cli.training.failures import translate_memory_errors, translate_write_errors
from gan_cli.training.loop import LoopResult, TrainingLoop
from gan_cli.training.outputs import RunOutputs
from gan_cli.training.progressive import create_stage_config
from gan_cli.training.resume import (
    is_run_complete,
    load_resume_data,
    validate_finished_run_data,
    validate_resume_data,
)
from gan_cli.training.start_point import StartPoint, find_start_point, open_run_directory
from gan_cli.training.summary import log_already_complete, log_end_summary, log_start_summary
from gan_cli.training.warm_start import (
    inherit_architecture,
    load_initial_weights,
    validate_weight_transfer,
)
from gan_cli.utils.devices import select_device, validate_distributed_device
from gan_cli.utils.errors import Interrupted, UserError
from gan_cli.utils.log import buffer_records, log_to_file, logger
from gan_cli.utils.seeds import fork_device_rng
from gan_cli.utils.signals import handle_signals
from gan_cli.utils.torch_state import configure_torch
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects


def run_training(
    job: TrainJob,
    user_objects: UserObjects = NO_USER_OBJECTS,
    distributed: DistributedContext | None = None,
) -> Path:
    """Start or resume `job`, train it to its end, and return its run directory.

    Args:
        job: The config, the output directory and the run to resume.
        user_objects: The data and networks that were passed to the Python API.
        distributed: The processes that train the job together. Each of them calls this function.

    Raises:
        UserError: If the job is invalid.
        TrainingError: If training fails after it has started.
        Interrupted: If a signal stops the job. Its last step is saved first.
    """
    distributed = distributed or DistributedContext()
    if torch.cuda.is_initialized():
        gc.collect()  # a sweep's earlier jobs hold GPU memory until their cycles are collected
    with contextlib.ExitStack() as stack:
        buffered_records = stack.enter_context(buffer_records())
        stack.enter_context(translate_memory_errors())
        start = distributed.run_on_main(lambda: find_start_point(job, stack, user_objects))
        completed_run = distributed.run_on_main(lambda: _find_completed_run(start, user_objects))
        if completed_run:
            if start.checkpoint and user_objects.generator is not None:
                load_user_networks(start.checkpoint, user_objects, start.raw_config)
            return completed_run.path

        local_process_count = job.worker_count * distributed.local_world_size
        stack.enter_context(_apply_torch_config(start.raw_config, local_process_count))
        setup = _build_setup(job, start, user_objects, distributed)
        has_first_stage = bool(setup.config.grow_from) and not start.checkpoint
        if has_first_stage:
            _validate_first_stage(job, start, setup)
        stack.enter_context(fork_device_rng(setup.trainer.device))
        get_stop_signal = stack.enter_context(_defer_stop_signals(job))

        run = distributed.run_on_main(lambda: open_run_directory(job, start, setup, stack))
        if distributed.is_main_process:
            stack.enter_context(log_to_file(run.log_path, buffered_records))
            if job.on_start:
                job_index = job.sweep_member.job_index if job.sweep_member else 0
                job.on_start(setup.config.to_raw(), run.path, job_index)
        if has_first_stage:
            _train_first_stage(run, job, start, setup, get_stop_signal)

        if distributed.is_main_process:
            log_start_summary(run, start, setup)
            loop_result = _train_with_outputs(run, job, setup, get_stop_signal)
        else:
            loop_result = TrainingLoop(setup, get_stop_signal).run()
        # All ranks wait here for rank 0 to save, because torchrun kills the rest when one exits.
        (signal_number,) = distributed.all_reduce_max(
            loop_result.signal_number or get_stop_signal()
        )
        if signal_number:
            raise Interrupted(int(signal_number))
        return run.path


def _find_completed_run(start: StartPoint, user_objects: UserObjects) -> RunDirectory | None:
    """Return `start.source_run` if already complete, logging the extension command, or None."""
    run = start.source_run
    if not is_run_complete(start) or run is None or start.checkpoint is None:
        return None
    validate_finished_run_data(run, start.raw_config, start.checkpoint, user_objects)
    log_already_complete(run, start.checkpoint.step)
    return run


def load_user_networks(
    checkpoint: Checkpoint, user_objects: UserObjects, raw_config: RawConfig | None = None
) -> None:
    """Load the trained weights of `checkpoint` into the networks of `user_objects`.

    `raw_config` replaces the checkpoint's config, whose paths may be outdated.
    """
    raw_config = (raw_config or checkpoint.raw_config) | {"precision": "fp32"}
    with _apply_torch_config(raw_config, local_process_count=1):
        data_module = load_data_module(raw_config, user_objects)
        config = validate_config(raw_config)
        trainer = build_trainer(config, data_module, torch.device("cpu"), user_objects=user_objects)
        with translate_state_dict_errors():
            trainer.load_checkpoint(checkpoint)  # the trainer holds the user's own modules


def _apply_torch_config(
    raw_config: RawConfig, local_process_count: int
) -> contextlib.AbstractContextManager[None]:
    """Return a context that applies `threads`, `deterministic` and `precision` to torch."""
    return configure_torch(
        thread_count=None if raw_config["threads"] == AUTO else int(raw_config["threads"]),
        local_process_count=local_process_count,
        deterministic=raw_config["deterministic"],
        tf32=raw_config["precision"] == "tf32",
    )


@contextlib.contextmanager
def _defer_stop_signals(job: TrainJob) -> Iterator[Callable[[], int]]:
    """Record stop signals instead of raising, so that the loop can finish and save its step.

    The yielded function returns the number of the first signal, or 0 if there was none.
    """
    received_signals: list[int] = []

    def get_stop_signal() -> int:
        if received_signals:
            return received_signals[0]
        return job.get_stop_signal() if job.get_stop_signal else 0

    with handle_signals(received_signals.append):
        yield get_stop_signal


def _build_setup(
    job: TrainJob, start: StartPoint, user_objects: UserObjects, distributed: DistributedContext
) -> TrainingSetup:
    """Load the data, resolve the config, and build the trainer in the state of `start`.

    Errors in the data, the config and the saved weights are raised before the run is written.
    """
    raw_config = start.raw_config

    def select_rank_device() -> torch.device:
        device = select_device(raw_config["device"], job.worker_index + distributed.local_rank)
        if distributed.world_size > 1:
            validate_distributed_device(raw_config["device"], device, distributed.local_world_size)
        return device

    def load_data() -> DataModule:
        if not (start.checkpoint and job.resume_path):
            return load_data_module(raw_config, user_objects, start.split_record)
        data_module = load_resume_data(start, user_objects)
        validate_resume_data(start, job.resume_path, data_module, user_objects)
        return data_module

    def resolve_job_config() -> Config:
        job_config = raw_config
        if start.init_checkpoint:
            job_config = inherit_architecture(raw_config, data_module.info, start.init_checkpoint)
        return resolve_config(job_config, data_module.info, has_gpu=device.type == "cuda")

    def create_setup(config: Config) -> TrainingSetup:
        get_tracker_names(config)  # raises for a tracker that is unknown or not installed
        trainer = build_trainer(config, data_module, device, distributed, user_objects)
        setup = TrainingSetup(config, data_module, trainer, user_objects)
        _load_start_state(setup, start)
        return setup

    device = distributed.run_on_all(select_rank_device)
    data_module = distributed.run_on_all(load_data)
    # Only rank 0 resolves, because ranks can differ in which pretrained weights are available.
    config = distributed.run_on_main(resolve_job_config)
    return distributed.run_on_all(lambda: create_setup(config))


def _load_start_state(setup: TrainingSetup, start: StartPoint) -> None:
    """Load the checkpoint to resume from, or the weights of `init=`, into the trainer."""
    checkpoint = start.checkpoint or start.init_checkpoint
    if checkpoint is None:
        return
    training_state = checkpoint.training_state
    if training_state and training_state.backbone_fingerprint != setup.trainer.backbone_fingerprint:
        raise UserError(
            f"The run was trained with other weights for backbone={setup.config.backbone.name}. "
            "Set backbone.weights to the file that it used."
        )
    if start.checkpoint:
        with translate_state_dict_errors():
            setup.trainer.load_checkpoint(checkpoint)
    else:
        validate_weight_transfer(setup, checkpoint)
        load_initial_weights(setup, checkpoint)


def _create_stage_job(
    run: RunDirectory | None, job: TrainJob, start: StartPoint, setup: TrainingSetup
) -> TrainJob:
    """Return the job that starts or resumes the first stage of `run`, which may not exist yet."""
    stage_path = run.first_stage.path if run else None
    has_started = setup.trainer.distributed.run_on_main(
        lambda: bool(run and run.first_stage.exists)
    )
    stage_config = create_stage_config(setup.config, setup.data_module.sample_count, has_started)
    return replace(
        job,
        raw_config=stage_config | {"tuned": start.raw_config["tuned"]},
        output_directory=stage_path,
        outer_run_path=run.path if run else None,
        resume_path=stage_path if has_started else None,
        allow_new_data=False,
        hide_commands=True,
        on_start=None,
        sweep_member=None,
        pruning=None,
        required_metric=None,
    )


def _validate_first_stage(job: TrainJob, start: StartPoint, setup: TrainingSetup) -> None:
    """Build the first stage without training, to raise its errors before any run is written."""
    distributed = setup.trainer.distributed
    stage_job = _create_stage_job(start.source_run if start.in_place else None, job, start, setup)

    def find_stage_start() -> StartPoint:
        with contextlib.ExitStack() as stack:
            stage_start = find_start_point(stage_job, stack, setup.user_objects)
        if stage_start.source_run and stage_start.source_run.read_status() != "done":
            is_run_complete(stage_start)  # raises if the stage is past its new duration
        return stage_start

    stage_start = distributed.run_on_main(find_stage_start)
    # The commands in error messages have to name the outer run.
    outer_job = replace(stage_job, resume_path=job.resume_path)
    stage_setup = _build_setup(outer_job, stage_start, setup.user_objects, distributed)
    if stage_job.resume_path is None:
        stage_config = stage_setup.config.to_raw()
        checkpoint = stage_setup.trainer.create_checkpoint(
            stage_config, stage_setup.data_module.info
        )
        validate_weight_transfer(setup, checkpoint)


def _train_first_stage(
    run: RunDirectory,
    job: TrainJob,
    start: StartPoint,
    setup: TrainingSetup,
    get_stop_signal: Callable[[], int],
) -> None:
    """Train or resume the low-resolution stage of `grow_from`, and warm-start from its weights."""
    distributed = setup.trainer.distributed
    stage_run = run.first_stage
    if distributed.run_on_main(stage_run.read_status) != "done":
        logger.info(f"Training first at {setup.config.grow_from} px, which is faster (grow_from).")
        stage_job = _create_stage_job(run, job, start, setup)
        stage_job = replace(stage_job, get_stop_signal=get_stop_signal)
        try:
            run_training(stage_job, setup.user_objects, distributed)
        except Interrupted:
            if not job.hide_commands:
                logger.info(f"Continue {run.format_resume_command()}")
            raise
    checkpoint = distributed.run_on_main(lambda: select_checkpoint(stage_run.path, "last"))
    load_initial_weights(setup, checkpoint)
    setup.trainer.seconds = checkpoint.get_training_state().seconds  # counts toward minutes=


def _train_with_outputs(
    run: RunDirectory, job: TrainJob, setup: TrainingSetup, get_stop_signal: Callable[[], int]
) -> LoopResult:
    """Run the loop on rank 0, and write result.json and report.html, also after a failure."""
    resume_command = run.format_resume_command()
    with contextlib.closing(RunOutputs(run, job, setup)) as outputs:
        try:
            with translate_memory_errors(), translate_write_errors(resume_command):
                outputs.write_initial_files()
                loop_result = TrainingLoop(setup, get_stop_signal, outputs).run()
                result = outputs.reporter.write_result(loop_result.status)
        except Exception as error:
            logger.debug(f"Failed: {error}")
            outputs.reporter.write_failure(error)
            raise
        outputs.reporter.write_report()
    # A sweep resumes as a whole, and prints its own commands.
    log_end_summary(run, result, setup, outputs.evaluator, show_commands=not job.hide_commands)
    return loop_result
