"""The console summaries at the start and at the end of a run."""

import platform
import textwrap
from importlib.metadata import version

import torch

from gan_cli.config.changes import diff_configs
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.schema import STEP_LIMIT_KEYS, Config
from gan_cli.evaluation.evaluator import Evaluator
from gan_cli.metrics.diagnosis import diagnose_run, format_baselines
from gan_cli.reporting.commands import suggest_commands
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.records import RunResult
from gan_cli.training.builder import TrainingSetup
from gan_cli.training.start_point import StartPoint
from gan_cli.utils.devices import describe_device
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger

LABEL_WIDTH = 9
MAX_LINE_WIDTH = 100
MAX_CLASS_LIST_LENGTH = 300  # characters
STATUS_DESCRIPTIONS = {"done": "Done", "pruned": "Pruned", "interrupted": "Interrupted and saved"}


def log_start_summary(run: RunDirectory, start: StartPoint, setup: TrainingSetup) -> None:
    """Log the model, data, device and duration of a run, and the config changes if it resumes."""
    config = setup.config
    info = setup.data_module.info
    logger.debug(
        f"gan-train {version('gan-train')}, torch {torch.__version__}, "
        f"Python {platform.python_version()}, {platform.platform()}"
    )
    data_source = dict(config.data).get("path") or config.data.name
    logger.info(
        f"Model    {_describe_model(config)}\n"
        f"Data     {data_source}: {setup.data_module.describe()}\n"
        f"Device   {_describe_hardware(setup)}\n"
        f"Weights  {_describe_parameter_counts(setup)}\n"
        f"Duration {_describe_duration(setup)}, batch {config.batch_size}\n"
        f"Output   {format_path(run.path)}"
    )
    for key, (black_level, white_level) in info.value_ranges.items():
        logger.info(f"Range    {black_level:g} is black and {white_level:g} is white ({key})")
    if config.model.conditional:
        class_sizes = zip(info.classes, info.class_counts, strict=False)
        class_list = ", ".join(f"{name} ({count:,})" for name, count in class_sizes)
        logger.info(f"Classes  {textwrap.shorten(class_list, MAX_CLASS_LIST_LENGTH)}")
    if start.checkpoint:
        verb = "Resuming" if start.in_place else "Branching"
        logger.info(f"{verb} at step {setup.trainer.step}.")
        _log_config_changes(start.checkpoint.raw_config, setup)


def _describe_model(config: Config) -> str:
    groups = ("loss", "penalty", "net", "backbone", "optim", "augment")
    overrides = [f"{group}={getattr(config, group).name}" for group in groups]
    if cluster_count := dict(config.model).get("clusters"):
        overrides.append(f"model.clusters={cluster_count}")
    return f"{config.model.name}: {' '.join(overrides)}"


def _describe_hardware(setup: TrainingSetup) -> str:
    trainer = setup.trainer
    precision = "bf16" if trainer.use_bf16 else setup.config.precision.replace("auto", "fp32")
    description = f"{describe_device(trainer.device)}, {precision}"
    if trainer.distributed.world_size > 1:
        description += f", {trainer.distributed.world_size} processes"
    return description


def _describe_parameter_counts(setup: TrainingSetup) -> str:
    return ", ".join(
        f"{phase.name} {sum(parameter.numel() for parameter in phase.parameters):,}"
        for phase in setup.trainer.phases
    )


def _describe_duration(setup: TrainingSetup) -> str:
    config = setup.config
    step_limit = f"{setup.duration.max_steps:,.0f} steps"
    limits = []
    if config.steps:
        limits.append(step_limit)
    elif config.epochs:
        limits.append(f"{config.epochs:g} epochs ({step_limit})")
    if config.minutes:
        limits.append(f"{config.minutes:g} minutes")
    return " or ".join(limits)


def _log_config_changes(saved_config: RawConfig, setup: TrainingSetup) -> None:
    """Log each value that differs from `saved_config`, and any resulting learning rates."""
    config = setup.config
    trainer = setup.trainer
    changes = diff_configs(saved_config, config.to_raw())
    duration_dependent_keys = {curve.key for curve in config.follow_length}
    for key, (old_value, new_value) in changes.items():
        message = f"At step {trainer.step}, {key} changes from {old_value} to {new_value}"
        if key in duration_dependent_keys:
            message += ": it was auto, so it follows the run's duration"
        logger.info(f"{message}.")
    if config.schedule.name != "constant" and changes.keys() & set(STEP_LIMIT_KEYS):
        lr_factor = trainer.lr_schedule.compute_factor(trainer.step, setup.progress)
        learning_rates = ", ".join(
            f"{name} {optimizer.base_learning_rate * lr_factor:.3g}"
            for name, optimizer in trainer.optimizers.items()
        )
        logger.info(
            f"The decay follows the new duration. The learning rates are now: {learning_rates}."
        )


def log_end_summary(
    run: RunDirectory,
    result: RunResult,
    setup: TrainingSetup,
    evaluator: Evaluator,
    *,
    show_commands: bool,
) -> None:
    """Log the scores, the diagnosis, the output paths and, if `show_commands`, what to run next."""
    _log_scores(result, evaluator)
    diagnosis = diagnose_run(result.to_dict(), run.read_metrics(), setup.config.judge)
    if result.status == "done":
        text = f"Diagnosis: {diagnosis.title} {diagnosis.explanation}"
        logger.info(textwrap.fill(text, MAX_LINE_WIDTH, subsequent_indent=" " * LABEL_WIDTH))
    if sample_steps := run.list_steps("samples"):
        logger.info(f"Samples  {format_path(run.get_step_path('samples', sample_steps[-1]))}")
    logger.info(f"Report   {format_path(run.report_path)}")
    if show_commands:
        commands = suggest_commands(run, diagnosis, format_path(run.path))
        for action in dict.fromkeys([diagnosis.next_action, "Continue"]):
            if action in commands:
                logger.info(f"{action:<{LABEL_WIDTH}}{commands[action]}")


def _log_scores(result: RunResult, evaluator: Evaluator) -> None:
    """Log the step at which the run stopped, and its scores and summary metrics."""
    position = f"step {result.step}"
    if result.epochs is not None:
        position += f" (epoch {result.epochs:g})"
    logger.info(
        f"{STATUS_DESCRIPTIONS[result.status]} at {position}, "
        f"after {result.seconds:,.0f} s of training."
    )
    if result.score is not None and result.best_score is not None:
        logger.info(
            f"Score    {result.score:.3g} (lower is better); "
            f"best {result.best_score:.3g}, at step {result.best_step}"
        )
        logger.info(" " * LABEL_WIDTH + format_baselines(result.to_dict()))
    if result.measures:
        for line in evaluator.format_summary(result.measures):
            logger.info(line)


def log_already_complete(run: RunDirectory, step: int) -> None:
    """Log that `run` was completed at `step`, with the command that extends it."""
    logger.info(f"{format_path(run.path)} is done, at step {step}.")
    logger.info(
        f"A duration is the total for the run. To extend it: {run.format_resume_command(step)}"
    )
