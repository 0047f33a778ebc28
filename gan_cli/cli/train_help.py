"""The text of gan-train --help: the general help, or that of the selected choices."""

import itertools
import json
import textwrap
from collections.abc import Mapping
from typing import Any

from gan_cli.config.components.base import Component
from gan_cli.config.config_files import ConfigFiles, resolve_config_directory
from gan_cli.config.field_types import AUTO
from gan_cli.config.raw_config import RawConfig, flatten_config
from gan_cli.config.registry import (
    CONFIG_DIRECTORY,
    GROUPS,
    find_selected_component,
    get_components,
    list_builtin_choices,
)
from gan_cli.launch.flags import parse_flags

PRESET_GROUPS = ("model", "experiment")
HELP_WIDTH = 96
GROUP_COLUMN_WIDTH = 12
HELP_TEMPLATE = """\
Train a GAN. With no arguments, it trains on 5,000 built-in digits.

  gan-train model=wgan_gp device=cuda
  gan-train data=folder data.path=~/photos minutes=10
  gan-train model=cyclegan data.a=~/sunflowers data.b=~/roses     or, for pairs, model=pix2pix
  gan-train -m model=dcgan,wgan_gp seed=0,1,2            a sweep
  gan-train resume=outputs/RUN steps=20000               or a checkpoint, a sweep, or "latest"

{choices}

steps= epochs= minutes=        the duration; the first limit reached ends the run
device=auto|cpu|cuda|cuda:1|mps  precision=auto|fp32|bf16  batch_size=  seed=  threads=
optim.lr=  penalty.weight=  schedule.critic_steps=  net.width=  data.root=  every.sample=
out=DIR  resume=auto  init=RUN  plugins=[FILE.py]  data.holdout=0.1  wandb=true  mlflow=true
--cfg job lists every key, and --resolve adds each auto value. model=cgan --help describes any
of these choices and its keys. --config-dir DIR and --config-name NAME use your own YAML."""


def format_help(args: list[str]) -> str:
    """Return the help of the presets and components that `args` select, or the general help."""
    flags, override_args = parse_flags(args)
    sections = []
    for arg in override_args:
        group, _, names = arg.lstrip("+").partition("=")
        for name in names.split(","):
            if group in PRESET_GROUPS:
                sections.append(_format_preset_help(group, name, flags.config_dir))
            elif group in GROUPS and name in get_components(group):
                sections.append(_format_component_help(get_components(group)[name], {}))
    return "\n\n".join(filter(None, sections)) or _format_general_help()


def _format_preset_help(group: str, name: str, config_dir: str | None) -> str:
    """Return the description, overrides and keys of a YAML preset, or "" if there is none."""
    files = ConfigFiles(config_dir)
    if name not in files.loader.get_group_options(group):
        return ""
    config = files.compose_raw({group: name})
    default_config = files.compose_raw({})
    values = _get_preset_values(config)
    default_values = _get_preset_values(default_config)
    sections = [_wrap_text(f"{group}={name}: ", _read_description(group, name, config_dir))]

    overrides = [
        f"{key.removesuffix('.name')}={_format_value(value)}"
        for key, value in values.items()
        if (value != default_values.get(key) or key in ("loss.name", "penalty.name"))
        and key not in (f"{group}.name", "model.method")
    ]
    sections.append(_wrap_text("It sets ", " ".join(overrides)))
    if sweep_parameters := config["hydra"]["sweeper"].get("params"):
        sweep_args = [f"{key}={value}" for key, value in sweep_parameters.items()]
        sections.append(_wrap_text("It sweeps ", " ".join(sweep_args)))

    for component in _find_preset_components(config, default_config):
        selection = f"model={values['model.name']}" if component.group == "model" else None
        sections.append(_format_component_help(component, values, selection))
    sections.append(f"gan-train {group}={name} --cfg job --resolve prints every key's value.")
    return "\n\n".join(sections)


def _get_preset_values(config: RawConfig) -> dict[str, Any]:
    """Return the values of `config` by dotted key, without Hydra's settings and the rules."""
    return flatten_config({key: config[key] for key in config if key not in ("hydra", "tuned")})


def _find_preset_components(config: RawConfig, default_config: RawConfig) -> list[Component]:
    """Return the components with options that `config`, or its rule for all images, selects."""
    image_rule = config["tuned"]["pictures"]["any"]
    default_image_rule = default_config["tuned"]["pictures"]["any"]
    components = []
    for group in GROUPS:
        is_default = config[group] == default_config[group]
        if config[group].get("name") == AUTO and group != "model":
            is_default = image_rule.get(group) == default_image_rule.get(group)
            component = find_selected_component(image_rule, group)
        else:
            component = find_selected_component(config, group)
        if component and component.options and (group == "model" or not is_default):
            components.append(component)
    return components


def _read_description(group: str, name: str, config_dir: str | None) -> str:
    """Return the comment at the top of a preset's file, without Hydra's package directive."""
    directories = [CONFIG_DIRECTORY, resolve_config_directory(config_dir)]
    for directory in directories:
        path = directory / group / f"{name}.yaml"
        if path.is_file():
            lines = path.read_text("utf-8-sig").splitlines()
            comments = itertools.takewhile(lambda line: line.startswith("#"), lines)
            return " ".join(line.lstrip("# ") for line in comments if "@package" not in line)
    return ""


def _format_component_help(
    component: Component, values: Mapping[str, Any], selection: str | None = None
) -> str:
    """Return a heading, and a line with the value, description and choices of each option.

    Args:
        component: The component whose options are listed.
        values: The values that replace the options' defaults, by dotted key.
        selection: The override that the heading names. The default selects `component`.
    """
    selection = selection or f"{component.group}={component.name}"
    if not component.options:
        return f"{selection} has no keys of its own."
    lines = [f"{selection} has these keys:"]
    for name, option in component.options.items():
        key = f"{component.group}.{name}"
        override = f"{key}={_format_value(values.get(key, option.initial_value))}"
        choices = f"({', '.join(option.choices)})" if option.choices else ""
        description = f"{option.description} {choices}".strip()
        lines.append(f"  {override:<26} {description}".rstrip())
    return "\n".join(lines)


def _format_value(value: Any) -> str:
    """Return `value` in the syntax of an override."""
    return (
        value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
    )


def _wrap_text(prefix: str, text: str) -> str:
    return textwrap.fill(prefix + text, HELP_WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _format_general_help() -> str:
    paragraphs = [
        textwrap.fill(
            f"{group}=".ljust(GROUP_COLUMN_WIDTH) + " ".join(list_builtin_choices(group)),
            HELP_WIDTH,
            subsequent_indent=" " * GROUP_COLUMN_WIDTH,
        )
        for group in (*GROUPS, "experiment")
    ]
    return HELP_TEMPLATE.format(choices="\n".join(paragraphs))
