"""Building a component from its section of a validated config."""

import inspect
from typing import Any

from gan_cli.config.components.base import Component
from gan_cli.config.registry import get_component, get_selector_key, load_builder
from gan_cli.config.schema import ComponentConfig
from gan_cli.config.validation import validate_model, validate_option
from gan_cli.utils.errors import UserError
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects


def get_section_component(group: str, section: ComponentConfig) -> Component:
    """Return the component that `section`, the config of `group`, selects."""
    return get_component(group, section[get_selector_key(group)])


def create_options(group: str, section: ComponentConfig) -> Any:
    """Return the options model of the selected component, or None if it has no such model."""
    options_class = get_section_component(group, section).options_class
    if options_class is None:
        return None
    values = {name: section[name] for name in options_class.model_fields}
    return validate_model(options_class, values)


def build_component(
    group: str,
    section: ComponentConfig,
    *arguments: Any,
    user_objects: UserObjects = NO_USER_OBJECTS,
) -> Any:
    """Call the builder of the selected component, and return its result.

    Args:
        group: The config group, such as "net".
        section: The config of that group, which supplies the builder's options.
        arguments: The builder's leading arguments: the `Parts` for a model, the `Shapes` for a
            net, and the parameters for an optimizer.
        user_objects: The objects of the Python API call, for the builders that take them.
    """
    component = get_section_component(group, section)
    builder = load_builder(group, component.name)
    # Validation restores the annotated types, such as a tuple that the config stores as a list.
    keywords = {
        name: validate_option(f"{group}.{name}", option, section[name])
        for name, option in component.keyword_options.items()
    }
    if component.options_class is not None:
        keywords["options"] = create_options(group, section)
    if component.takes_user_objects:
        keywords["user_objects"] = user_objects
    try:
        inspect.signature(builder).bind(*arguments, **keywords)
    except TypeError as error:
        raise UserError(
            f"{group}={component.name} cannot be called with its options: {error}."
        ) from None
    return builder(*arguments, **keywords)
