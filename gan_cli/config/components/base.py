"""The registry entry of a component, and the base class of built-in options."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict

from gan_cli.config.field_types import Trait
from gan_cli.config.option_spec import OptionSpec


class ComponentOptions(BaseModel):
    """The options of a built-in component. Each field is a key of the component's config group.

    The field order is the key order of config.yaml.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)


@dataclass(frozen=True)
class Component:
    """One choice of a config group, such as net=dcgan.

    Attributes:
        builder: The "module:name" path of a built-in's builder, or a plug-in's callable. It is None
            for `auto`, which resolves to another component before anything is built.
        options_class: The model that the builder receives as its `options` argument.
        keyword_options: The options that a plug-in's builder receives as keyword arguments.
        requires: The traits that the dataset must provide.
        provides: For a data source, its traits. It is None if only loading the data reveals them.
        default_model: For a data source, the model preset that model=auto selects.
        takes_user_objects: Whether the builder has a `user_objects` argument.
    """

    group: str
    name: str
    builder: str | Callable[..., Any] | None
    options_class: type[ComponentOptions] | None = None
    keyword_options: dict[str, OptionSpec] = field(default_factory=dict)
    requires: tuple[Trait, ...] = ()
    provides: tuple[Trait, ...] | None = None
    default_model: str | None = None
    takes_user_objects: bool = False

    @property
    def is_builtin(self) -> bool:
        """Whether gan-train, rather than a plug-in, defines the component."""
        return not callable(self.builder)

    @functools.cached_property
    def options(self) -> dict[str, OptionSpec]:
        """The spec of each option, by its name within the group."""
        model_fields = self.options_class.model_fields if self.options_class else {}
        model_options = {name: OptionSpec.from_field(info) for name, info in model_fields.items()}
        return model_options | self.keyword_options
