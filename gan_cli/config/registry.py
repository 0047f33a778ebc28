"""The registry of built-in and plug-in components, by config group and name."""

import pkgutil
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from gan_cli.config.components.base import Component
from gan_cli.config.components.data import AUGMENTATIONS, DATA_SOURCES
from gan_cli.config.components.models import MODELS
from gan_cli.config.components.nets import BACKBONES, NETS
from gan_cli.config.components.objectives import LOSSES, PENALTIES
from gan_cli.config.components.optimization import OPTIMIZERS, SCHEDULES
from gan_cli.config.signatures import find_options_class, get_keyword_options
from gan_cli.utils.errors import UserError, suggest_names

CONFIG_DIRECTORY = Path(str(resources.files("gan_cli.conf")))
BUILTIN_COMPONENTS = {
    "model": MODELS,
    "loss": LOSSES,
    "penalty": PENALTIES,
    "net": NETS,
    "backbone": BACKBONES,
    "data": DATA_SOURCES,
    "optim": OPTIMIZERS,
    "schedule": SCHEDULES,
    "augment": AUGMENTATIONS,
}
GROUPS = tuple(BUILTIN_COMPONENTS)
# Trackers are not a config group, because a run can have several.
BUILTIN_TRACKERS = {
    "tensorboard": "gan_cli.tracking.backends:TensorBoardTracker",
    "wandb": "gan_cli.tracking.backends:WandbTracker",
    "mlflow": "gan_cli.tracking.backends:MLflowTracker",
}

plugin_components: dict[tuple[str, str], Component] = {}  # by (group, name)
plugin_trackers: dict[str, Callable[..., Any]] = {}


def register[Builder: Callable[..., Any]](
    group: str, name: str | None = None
) -> Callable[[Builder], Builder]:
    """Return a decorator that registers a function or class as a component of `group`.

    The parameters of the decorated builder that have defaults become its config keys.

    Args:
        group: One of `GROUPS`, or "tracker".
        name: The name that selects the component. The default is the builder's `__name__`.
    """
    valid_groups = (*GROUPS, "tracker")
    if group not in valid_groups:
        raise UserError(
            f'There is no group "{group}" to register in. Use {", ".join(valid_groups)}.'
        )

    def register_builder(builder: Builder) -> Builder:
        component_name = name or builder.__name__
        if group == "tracker":
            plugin_trackers[component_name] = builder
        else:
            register_component(create_plugin_component(group, component_name, builder))
        return builder

    return register_builder


def create_plugin_component(group: str, name: str, builder: Callable[..., Any]) -> Component:
    """Return the registry entry for a plug-in, with the options in the signature of `builder`."""
    return Component(
        group,
        name,
        builder,
        options_class=find_options_class(builder),
        keyword_options=get_keyword_options(builder),
    )


def register_component(component: Component) -> None:
    """Add the plug-in's `component` to the registry, replacing any plug-in of the same name."""
    description = f"The plug-in component {component.group}={component.name}"
    if any(builtin.name == component.name for builtin in BUILTIN_COMPONENTS[component.group]):
        raise UserError(f"{description} has the name of a built-in component. Rename it.")
    if "name" in component.options:
        raise UserError(f'{description} has an option "name", which is reserved. Rename it.')
    plugin_components[component.group, component.name] = component


def get_components(group: str) -> dict[str, Component]:
    """Return the components of `group` by name, with the built-in ones first."""
    components = (*BUILTIN_COMPONENTS[group], *plugin_components.values())
    return {component.name: component for component in components if component.group == group}


def get_component(group: str, name: str) -> Component:
    """Return the component `name` of `group`, or raise UserError with a suggestion."""
    components = get_components(group)
    if name not in components:
        raise UserError(f"There is no {group} called {name}. {suggest_names(name, components)}")
    return components[name]


def get_selector_key(group: str) -> str:
    """Return the key that names the component of `group`: "method" for "model", else "name"."""
    return "method" if group == "model" else "name"


def find_selected_component(raw_config: Mapping[str, Any], group: str) -> Component | None:
    """Return the component that `raw_config` selects for `group`.

    The result is None if no such component is registered, or if the section is malformed.
    """
    section = raw_config.get(group)
    if not isinstance(section, dict):
        return None
    return get_components(group).get(str(section.get(get_selector_key(group))))


def list_builtin_choices(group: str) -> list[str]:
    """Return the sorted built-in values of `group=`. Models and experiments are YAML presets."""
    if group in ("model", "experiment"):
        return sorted(path.stem for path in (CONFIG_DIRECTORY / group).glob("*.yaml"))
    return sorted(component.name for component in BUILTIN_COMPONENTS[group])


def load_builder(group: str, name: str) -> Callable[..., Any]:
    """Return the builder of the component `name` of `group`, importing its module if necessary."""
    builder = get_component(group, name).builder
    if builder is None:
        raise ValueError(f"{group}={name} has no builder. Call resolve_auto_values first.")
    return pkgutil.resolve_name(builder) if isinstance(builder, str) else builder


def get_tracker_names() -> list[str]:
    """Return the names of the built-in and plug-in trackers."""
    return list(BUILTIN_TRACKERS | plugin_trackers)


def load_tracker(name: str) -> Callable[..., Any]:
    """Return the tracker class called `name`, which must be one of `get_tracker_names()`."""
    if name in plugin_trackers:
        return plugin_trackers[name]
    return pkgutil.resolve_name(BUILTIN_TRACKERS[name])
