"""The keys under `hydra.`: those that a launch reads, and those that gan-train does not support."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from omegaconf import OmegaConf

from gan_cli.config.config_files import ConfigFiles
from gan_cli.config.overrides import OverrideValues
from gan_cli.config.raw_config import flatten_config
from gan_cli.utils.errors import UserError

_LOGGING_REASON = "a run always logs to the console, and in full to its train.log"
# The reason that each of these keys, and any key below it, cannot be set.
UNSUPPORTED_KEYS = {
    "job.chdir": "a run never changes the working directory, so that relative paths stay valid",
    "output_subdir": "a run saves its config as config.yaml, and has no .hydra directory",
    "job_logging": _LOGGING_REASON,
    "hydra_logging": _LOGGING_REASON,
    "verbose": _LOGGING_REASON,
    "job.env_set": "jobs inherit the environment, so set the variable in your shell",
    "job.env_copy": "jobs already inherit the environment",
    "searchpath": "custom config files are loaded from --config-dir",
    "help": "gan-train generates its own --help",
    "hydra_help": "gan-train generates its own --help",
    "sweeper.max_batch_size": "all jobs are planned first. Limit the launcher's n_jobs instead",
    "sweeper.max_failure_rate": "a failed job never ends a sweep",
}
# These values of unsupported keys are accepted, because they describe what gan-train does anyway.
NO_OP_VALUES = {"job.chdir": False, "output_subdir": None}
SWEEP_SETTING_PREFIXES = ("hydra.launcher", "hydra/launcher", "hydra.sweeper", "hydra/sweeper")


@dataclass(frozen=True, kw_only=True)
class HydraSettings:
    """The values of the Hydra keys that the user has set, with interpolations unresolved."""

    run_directory: str | None = None
    sweep_directory: str | None = None
    job_subdirectory: str | None = None
    callbacks: dict[str, Any] | None = None


def is_sweep_setting(arg: str) -> bool:
    """Return whether `arg` configures the launcher or the sweeper, which a saved sweep records."""
    return arg.lstrip("+~").startswith(SWEEP_SETTING_PREFIXES)


def read_hydra_settings(
    files: ConfigFiles, overrides: OverrideValues, hydra_args: Sequence[str]
) -> HydraSettings:
    """Return the Hydra settings that the user's files or `hydra_args` change.

    Raises:
        UserError: If they set one of `UNSUPPORTED_KEYS`.
    """
    if not (files.cli_flags or hydra_args):  # This avoids composing Hydra's defaults.
        return HydraSettings()
    hydra_config: Any = OmegaConf.to_container(files.compose(overrides).hydra)
    default_config: Any = OmegaConf.to_container(files.load(None, []).hydra)
    default_values = flatten_config(default_config)
    changed_values = {
        key: value
        for key, value in flatten_config(hydra_config).items()
        if value != default_values.get(key)
    }
    # Sweeper arguments are not part of the composition, so they are checked by name.
    arg_keys = [arg.lstrip("+~")[len("hydra.") :].partition("=")[0] for arg in hydra_args]
    sweeper_keys = [key for key in arg_keys if key.startswith("sweeper.")]
    for key in [*changed_values, *sweeper_keys]:
        _check_key_supported(key, changed_values.get(key))
    return HydraSettings(
        run_directory=changed_values.get("run.dir"),
        sweep_directory=changed_values.get("sweep.dir"),
        job_subdirectory=changed_values.get("sweep.subdir"),
        callbacks=hydra_config["callbacks"],
    )


def _check_key_supported(key: str, value: Any) -> None:
    if key in NO_OP_VALUES and value == NO_OP_VALUES[key]:
        return
    for unsupported_key, reason in UNSUPPORTED_KEYS.items():
        if f"{key}.".startswith(f"{unsupported_key}."):
            raise UserError(f"hydra.{unsupported_key} cannot be set: {reason}.")
