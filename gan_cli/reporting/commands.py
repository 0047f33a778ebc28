"""The commands that are suggested for a run. Each must work for the run in its current state."""

from pathlib import Path

from gan_cli.config.raw_config import RawConfig
from gan_cli.metrics.diagnosis import Diagnosis
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.records import RunResult
from gan_cli.utils.errors import ErrorCode
from gan_cli.utils.formatting import format_command, format_plugin_overrides
from gan_cli.utils.user_objects import format_train_command, get_required_object_names

RETRY_LR_DIVISOR = 3
MAX_LR_AFTER_DIVERGENCE = 2e-4


def suggest_commands(run: RunDirectory, diagnosis: Diagnosis, run_path: str) -> dict[str, str]:
    """Return the applicable commands, keyed by "Retry", "Continue", "Sample" and "Export".

    Args:
        run: The run that the commands act on.
        diagnosis: The run's diagnosis.
        run_path: The run directory, relative to the directory in which the commands will be run.
    """
    raw_config = run.read_config()
    result = run.read_result()
    status = result.status if result else None
    commands = {}
    retry_args = _get_retry_args(raw_config, result, diagnosis, run_path)
    if retry_args:
        commands["Retry"] = format_train_command(
            *retry_args,
            *format_plugin_overrides(raw_config["plugins"]),
            object_names=get_required_object_names(raw_config),
        )
    # After a failure that has a retry, resuming unchanged would fail again.
    if status != "failed" or not retry_args:
        completed_step = result.step if result and status == "done" else None
        commands["Continue"] = run.format_resume_command(completed_step, run_path)
    if run.list_steps("checkpoints") or run.best_checkpoint_path.exists():
        commands |= _suggest_inference_commands(run, raw_config, run_path)
    return commands


def _get_retry_args(
    raw_config: RawConfig, result: RunResult | None, diagnosis: Diagnosis, run_path: str
) -> list[str]:
    """Return the gan-train arguments that address the run's problem, or [] if none would."""
    reduced_lr = raw_config["optim"].get("lr", MAX_LR_AFTER_DIVERGENCE) / RETRY_LR_DIVISOR
    if result is None or result.status != "failed":
        return _get_restart_args(run_path, reduced_lr) if diagnosis.next_action == "Retry" else []
    if result.error_code == ErrorCode.OUT_OF_MEMORY:
        # The batch size has to stay a multiple of the number of micro-batches.
        micro_batch_count = raw_config["accumulate"]
        micro_batch_size = max(1, raw_config["batch_size"] // micro_batch_count // 2)
        return [f"resume={run_path}", f"batch_size={micro_batch_count * micro_batch_size}"]
    if result.error_code == ErrorCode.NON_FINITE:
        return _get_restart_args(run_path, min(reduced_lr, MAX_LR_AFTER_DIVERGENCE))
    return []


def _get_restart_args(run_path: str, learning_rate: float) -> list[str]:
    """Return the arguments that train the run's config from scratch, in its retry/ directory."""
    return [
        "--config-dir",
        run_path,
        "--config-name",
        "config",
        f"out={Path(run_path, 'retry')}",
        f"optim.lr={learning_rate:.2g}",
    ]


def _suggest_inference_commands(
    run: RunDirectory, raw_config: RawConfig, run_path: str
) -> dict[str, str]:
    """Return the "Sample" command of `run` and, unless it has the user's generator, "Export"."""
    if "generator" in get_required_object_names(raw_config):
        # Only the Python API can be given the user's own module.
        return {"Sample": f"gan_cli.load({run_path!r}, generator=...).sample(8)"}
    plugin_args = format_plugin_overrides(raw_config["plugins"])
    return {
        action: format_command(f"gan-{action.lower()}", f"run={run_path}", *args, *plugin_args)
        for action, args in run.read_view().uses.items()
    }
