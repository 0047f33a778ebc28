"""The description of one config key, read from a pydantic field or a plug-in's parameter."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from gan_cli.config.field_types import AUTO, Marker


@dataclass(frozen=True)
class OptionSpec:
    """The type, default value and help text of a config key."""

    annotation: Any
    default: Any
    description: str = ""

    @classmethod
    def from_field(cls, field: FieldInfo) -> Self:
        """Return the spec of a pydantic field, with its metadata as part of the annotation."""
        annotation: Any = field.annotation
        if field.metadata:
            annotation = Annotated[annotation, *field.metadata]
        return cls(annotation, field.default, field.description or "")

    @property
    def markers(self) -> tuple[Any, ...]:
        """The `Annotated` metadata, which includes any `Marker` and `Requires` instances."""
        return getattr(self.annotation, "__metadata__", ())

    @property
    def choices(self) -> tuple[str, ...]:
        """The allowed values of a `Literal` option as strings, or () for any other type."""
        base_type = get_args(self.annotation)[0] if self.markers else self.annotation
        if get_origin(base_type) is not Literal:
            return ()
        return tuple(str(choice) for choice in get_args(base_type))

    @property
    def initial_value(self) -> Any:
        """The value in a raw config that does not set this key: "auto" or the default."""
        return AUTO if Marker.AUTO in self.markers else self.default

    @property
    def is_nullable(self) -> bool:
        """Whether null is a valid value of this key."""
        try:
            self.type_adapter.validate_python(None)
        except ValidationError:
            return self.default is None  # a plug-in may declare `count: int = None`
        return True

    @functools.cached_property
    def type_adapter(self) -> TypeAdapter[Any]:
        """The validator of this key's values. It is built on first use, to keep start-up fast."""
        adapter_config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
        return TypeAdapter(self.annotation, config=adapter_config)
