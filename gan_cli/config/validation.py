"""Validation with pydantic, and the conversion of its errors into one-line messages."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from gan_cli.config.option_spec import OptionSpec
from gan_cli.utils.errors import UserError, suggest_names

# pydantic would convert true and false to 1 and 0. Its strict mode is no remedy, because it also
# rejects the numeric strings that interpolations such as ${oc.env:STEPS} produce.
BOOLEAN_NOT_ALLOWED = "it cannot be true or false"


class ConfigModel(BaseModel):
    """An immutable model that rejects unknown keys, NaN, infinity and Booleans used as numbers."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _check_not_boolean(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, bool) and field.annotation not in (bool, bool | None):
            raise ValueError(BOOLEAN_NOT_ALLOWED)
        return value


def validate_model[Model: BaseModel](model_class: type[Model], values: Mapping[str, Any]) -> Model:
    """Return `values` as a `model_class` instance, or raise UserError for the first invalid key."""
    try:
        return model_class.model_validate(values)
    except ValidationError as error:
        raise UserError(_format_model_error(error.errors()[0], model_class)) from None


def validate_option(key: str, option: OptionSpec, value: Any) -> Any:
    """Return `value` converted to the type of `option`, or raise UserError naming `key`.

    A scalar default is not validated, since a plug-in may declare `count: int = None`. A list is
    always validated, because the annotation may convert it to a tuple.
    """
    is_default = type(value) is type(option.default) and value == option.default
    if is_default and not isinstance(value, list):
        return value
    accepted_types = (option.annotation, *get_args(option.annotation))
    if isinstance(value, bool) and bool not in accepted_types and Any not in accepted_types:
        raise UserError(f"{key}={value} is not allowed: {BOOLEAN_NOT_ALLOWED}.")
    try:
        return option.type_adapter.validate_python(value)
    except ValidationError as error:
        raise UserError(_format_value_error(key, error.errors()[0])) from None


def _format_model_error(details: ErrorDetails, model_class: Any) -> str:
    """Return the message for one error of `model_class`, naming the dotted key that caused it."""
    key_segments: list[str] = []
    for segment in details["loc"]:
        # The location continues past the key, into a list item or a union member.
        if not hasattr(model_class, "model_fields"):
            break
        key_segments.append(str(segment))
        if segment not in model_class.model_fields:
            suggestion = suggest_names(str(segment), model_class.model_fields)
            return f"There is no key {'.'.join(key_segments)}. {suggestion}"
        model_class = model_class.model_fields[segment].annotation
    return _format_value_error(".".join(key_segments), details)


def _format_value_error(key: str, details: ErrorDetails) -> str:
    """Return the message for a missing or invalid value of `key`."""
    if details["type"] == "missing":
        return f"{key}= is required. See --help."
    if details["type"] == "string_type":
        reason = "it should be a string; in a YAML file, put it in quotes"
    elif key == "device":
        reason = "it should be auto, cpu, mps, cuda or cuda:N"
    else:
        reason = details["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        reason = reason.partition(", unable to")[0]
    return f"{key}={details['input']} is not allowed: {reason}."
