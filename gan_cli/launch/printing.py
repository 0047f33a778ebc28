"""The commands that print text instead of training: --cfg, --info and --shell-completion."""

from collections.abc import Mapping
from typing import Any

import yaml

from gan_cli.config.completion import run_shell_completion
from gan_cli.config.field_types import AUTO
from gan_cli.config.hydra_internals import print_hydra_info
from gan_cli.config.raw_config import RawConfig, drop_tuned_rules, flatten_config
from gan_cli.launch.commands import PrintCommand, PrintCompletion, PrintConfig, PrintHydraInfo
from gan_cli.utils.errors import UserError, suggest_names
from gan_cli.utils.log import log_errors_only
from gan_cli.utils.user_objects import UserObjects

ROOT_PACKAGE = "_global_"  # Hydra's name for the whole config
UNLIMITED_LINE_WIDTH = 2**30


def run_print_command(command: PrintCommand, user_objects: UserObjects) -> None:
    """Print the output of `command`. --resolve loads the data, which may be in `user_objects`."""
    match command:
        case PrintCompletion():
            run_shell_completion(command.args)
        case PrintHydraInfo():
            files = command.files
            print_hydra_info(files.loader, command.topic, files.primary_name, command.args)
        case PrintConfig():
            _print_config(command, user_objects)


def _print_config(command: PrintConfig, user_objects: UserObjects) -> None:
    if command.hydra_config is not None:
        section = _select_package({"hydra": command.hydra_config}, command.package)
        text = yaml.safe_dump(section, sort_keys=False, allow_unicode=True)
        print(text.removesuffix("...\n"), end="")  # PyYAML ends a scalar document with "..."
    if command.job_config is not None:
        raw_config = command.job_config
        auto_reasons: Mapping[str, str] = {}
        if command.resolve:
            raw_config, auto_reasons = _resolve_auto_values(raw_config, user_objects)
        print(_format_job_config(raw_config, auto_reasons, command.package))


def _resolve_auto_values(
    raw_config: RawConfig, user_objects: UserObjects
) -> tuple[RawConfig, Mapping[str, str]]:
    """Return `raw_config` with its auto values resolved, and the reason for each by dotted key."""
    from gan_cli.config.auto.resolve import explain_auto_values
    from gan_cli.training.builder import load_data_module
    from gan_cli.training.environment import prepare_environment
    from gan_cli.utils.devices import select_device

    device_name = raw_config["device"]
    if device_name == AUTO:
        has_gpu = select_device(device_name).type == "cuda"
    else:  # the config for device=cuda can be printed on a machine without a GPU
        has_gpu = device_name.startswith("cuda")
    with log_errors_only():
        dataset_info = load_data_module(raw_config, user_objects).info
        environment = prepare_environment(raw_config, dataset_info, has_gpu=has_gpu)
        resolution = explain_auto_values(raw_config, dataset_info, environment)
    return resolution.config.to_raw(), resolution.reasons


def _format_job_config(
    raw_config: RawConfig, auto_reasons: Mapping[str, str], package: str | None
) -> str:
    """Return `package` of `raw_config` as YAML, with a comment on each resolved auto value."""
    selected_config = _select_package(drop_tuned_rules(raw_config), package)
    if not isinstance(selected_config, dict):
        return str(selected_config)
    key_prefix = f"{package}." if package and package != ROOT_PACKAGE else ""
    lines = []
    previous_section = ""
    for key, value in flatten_config(selected_config).items():
        section, _, name = key.rpartition(".")
        if section and section != previous_section:
            lines.append(f"{section}:")
        previous_section = section
        indent = "  " if section else ""
        line = f"{indent}{name}: {_format_yaml_value(value)}"
        reason = auto_reasons.get(key_prefix + key)
        lines.append(f"{line}  # auto: {reason}" if reason else line)
    return "\n".join(lines)


def _format_yaml_value(value: Any) -> str:
    """Return `value` as one line of flow-style YAML."""
    list_text = yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, width=UNLIMITED_LINE_WIDTH
    )
    return list_text.strip()[1:-1]


def _select_package(config: Any, package: str | None) -> Any:
    """Return the section or value of `config` at the dotted key `package`."""
    if not package or package == ROOT_PACKAGE:
        return config
    for name in package.split("."):
        valid_names = config if isinstance(config, dict) else []
        if name not in valid_names:
            raise UserError(f"There is no package {package}. {suggest_names(name, valid_names)}")
        config = config[name]
    return config
