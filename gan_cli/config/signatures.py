"""Reading the options of a plug-in from the signature of its builder."""

import inspect
import json
import types
from collections.abc import Callable
from typing import Any, get_type_hints

from omegaconf import MISSING

from gan_cli.config.components.base import ComponentOptions
from gan_cli.config.option_spec import OptionSpec


def get_keyword_options(builder: Callable[..., Any]) -> dict[str, OptionSpec]:
    """Return an option for each parameter of `builder` whose default is a JSON scalar or list."""
    options = {}
    for name, parameter in inspect.signature(builder).parameters.items():
        try:
            default = json.loads(json.dumps(parameter.default))  # This converts tuples to lists.
        except TypeError:
            continue
        if not isinstance(default, dict):
            options[name] = OptionSpec(_resolve_annotation(parameter, builder), default)
    return options


def get_required_options(
    builder: Callable[..., Any], positional_count: int
) -> dict[str, OptionSpec]:
    """Return a mandatory option for each parameter of `builder` that has no default.

    The first `positional_count` parameters are skipped, since gan-train passes those itself.
    """
    parameters = list(inspect.signature(builder).parameters.values())[positional_count:]
    return {
        parameter.name: OptionSpec(Any, MISSING)
        for parameter in parameters
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def find_options_class(builder: Callable[..., Any]) -> type[ComponentOptions] | None:
    """Return the class of the default `options` of `builder`, or None if not a ComponentOptions.

    A plug-in has this parameter if it inherits the `__init__` of a built-in Method.
    """
    parameter = inspect.signature(builder).parameters.get("options")
    if parameter is not None and isinstance(parameter.default, ComponentOptions):
        return type(parameter.default)
    return None


def _resolve_annotation(parameter: inspect.Parameter, builder: Callable[..., Any]) -> Any:
    """Return the type of `parameter`, or Any if it has none or refers to an undefined name."""
    if parameter.annotation is parameter.empty:
        return Any
    if not isinstance(parameter.annotation, str):
        return parameter.annotation
    # Postponed annotations are resolved individually, so that one name that is imported only
    # under TYPE_CHECKING does not disable the validation of the other parameters.
    function = builder.__init__ if isinstance(builder, type) else builder  # type: ignore[misc]
    annotated_object = types.SimpleNamespace(__annotations__={"value": parameter.annotation})
    namespace = getattr(function, "__globals__", {})
    try:
        return get_type_hints(annotated_object, namespace, include_extras=True)["value"]
    except NameError:
        return Any
