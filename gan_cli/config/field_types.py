"""Annotated types for config fields.

A type carries the validation of a key, and `Marker` metadata that controls how the key is parsed,
saved and resumed:

    width: Auto[PositiveInt] = Field(default=64, description="channels at the output resolution")

This field declares the key `width`. Its value is "auto" unless it is set, and "auto" resolves to
64 if no rule of the `tuned` table applies.
"""

import enum
import os
import re
from dataclasses import dataclass
from typing import Annotated, Any, Final, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from gan_cli.utils.files import to_absolute_path
from gan_cli.utils.size import Size

AUTO = "auto"
IMAGE_SIDE_RANGE = range(16, 1025)
DEFAULT_IMAGE_SIDE = 64  # what data.size=auto means for files that are at least this large


class Trait(enum.StrEnum):
    """A property that a dataset can provide and a component can require."""

    IMAGES = "images"
    SINGLE_DOMAIN = "a single domain"
    TWO_DOMAINS = "two domains"
    PAIRS = "image pairs"


class Marker(enum.Enum):
    """Field metadata that controls how a key is parsed, saved and resumed."""

    AUTO = enum.auto()  # The value is "auto" unless it is set, and `resolve_auto_values` fills it.
    FIXED = enum.auto()  # The value cannot change when a run is resumed.
    INFERRED = enum.auto()  # The value is inferred from the dataset, and again for a new dataset.
    VERBATIM = enum.auto()  # An override is read as text, bypassing Hydra's grammar.
    SWEEPABLE = enum.auto()  # Commas in a verbatim override separate the values of a sweep.
    PATH = enum.auto()  # The value is made absolute, and is redacted from shareable files.
    DATA_SOURCE = enum.auto()  # The value is the location of the user's data.
    REQUIRED = enum.auto()  # The key has no usable default.


@dataclass(frozen=True)
class Requires:
    """Field metadata for an option that has no effect unless the dataset provides `trait`."""

    trait: Trait


def is_numeric_holdout(text: str) -> bool:
    """Return whether `text`, a value of data.holdout, is a number rather than a path.

    Quotes make no difference. A number outside [0, 1) is a path if that path exists, so that a
    directory can be called 2024.
    """
    if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e-?\d+)?", text):
        return False
    return 0 <= float(text) < 1 or not os.path.lexists(to_absolute_path(text))


def _validate_unless_auto(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    return value if value == AUTO else handler(value)


def _ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _normalize_image_size(value: Any) -> int | str:
    """Return a square size as its side, and any other size as "WIDTHxHEIGHT"."""
    text = re.sub(r"\s*[xX×]\s*", "x", str(value)).removesuffix(".0")
    if re.fullmatch(r"\d{1,9}(x\d{1,9})?", text):
        size = Size.from_config(text)
        if size.width in IMAGE_SIDE_RANGE and size.height in IMAGE_SIDE_RANGE:
            return size.width if size.width == size.height else str(size)
    raise ValueError(
        "it should be a side length or WIDTHxHEIGHT, "
        f"from {IMAGE_SIDE_RANGE[0]} to {IMAGE_SIDE_RANGE[-1]}"
    )


T = TypeVar("T")
Auto = Annotated[T, Marker.AUTO, WrapValidator(_validate_unless_auto)]
# Like Auto, but the files determine the value, so no rule of the `tuned` table can.
Detected = Annotated[T, Marker.FIXED, WrapValidator(_validate_unless_auto)]
Fixed = Annotated[T, Marker.FIXED]
Inferred = Annotated[T, Marker.FIXED, Marker.INFERRED]
ENSURE_LIST = BeforeValidator(_ensure_list)

# The upper bound keeps these within the range of float32.
PositiveFloat32 = Annotated[float, Field(gt=0, lt=1e30)]
NonNegativeFloat32 = Annotated[float, Field(ge=0, lt=1e30)]
Fraction = Annotated[float, Field(ge=0, lt=1)]

GeneratorNorm = Literal["none", "batch", "layer"]
DiscriminatorNorm = Literal["none", "batch", "layer", "instance", "spectral"]

VerbatimText = Annotated[str | None, Marker.VERBATIM]
OptionalPath = Annotated[VerbatimText, Marker.PATH]
SweepablePath = Annotated[OptionalPath, Marker.SWEEPABLE]
# A fraction of the training set, or the path of a directory.
# The version of the rules by which data is decoded, split and ordered. A stored run keeps its own.
DataRules = Inferred[Literal[1, 2, 3]]
LATEST_DATA_RULES: Final = 3
Holdout = Annotated[Fraction | str | None, Marker.VERBATIM, Marker.SWEEPABLE, Marker.PATH]
ImageSize = Annotated[int | str, BeforeValidator(_normalize_image_size), Marker.FIXED]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]
