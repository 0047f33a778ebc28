"""The validated arguments of the commands that use a trained run. Their --help documents them."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from gan_cli.config.field_types import Device
from gan_cli.config.validation import ConfigModel
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import to_absolute_path

MAX_SAMPLE_COUNT = 10_000_000
SampleIndex = Annotated[int, Field(ge=0, lt=MAX_SAMPLE_COUNT)]


def _split_index_list(value: Any) -> Any:
    """Split a string `value` such as "[1,2]" or "1,2" into items. Other types pass unchanged."""
    if isinstance(value, str):
        return value.strip("[]").replace(",", " ").split()
    return value


IndexList = Annotated[list[SampleIndex], BeforeValidator(_split_index_list), Field(min_length=1)]


class ModelRequest(ConfigModel):
    """The arguments that select a trained generator."""

    run: str
    checkpoint: PositiveInt | Literal["best", "last"] = "best"
    ema: bool = True
    plugins: list[str] = Field(default=[])

    def reject_keys(self, keys: Iterable[str], condition: str) -> None:
        """Raise UserError if one of `keys` was set. `condition` says when they have no effect."""
        for key in keys:
            if key in self.model_fields_set:
                raise UserError(f"{key}= has no effect {condition}. Remove it.")


class OutputRequest(ModelRequest):
    """The arguments of a command that writes to `out`. `direction` is for translation models."""

    direction: Literal["a_to_b", "b_to_a"] | None = None
    out: str | None = None

    @property
    def source_domain(self) -> str:
        """The domain of the input, "a" or "b". `direction` must be set."""
        assert self.direction is not None
        return self.direction[0]

    @property
    def target_domain(self) -> str:
        """The domain of the output, "a" or "b". `direction` must be set."""
        assert self.direction is not None
        return self.direction[-1]


class SampleRequest(OutputRequest):
    """The arguments of gan-sample."""

    n: Annotated[int, Field(gt=0, le=MAX_SAMPLE_COUNT)] = 64
    seed: NonNegativeInt = 0
    format: Literal["files", "grid", "interpolation", "frames", "mix"] | None = None
    picks: IndexList | None = None
    like: SampleIndex | None = None
    variation: Annotated[float, Field(ge=0, le=1)] = 0.4
    numbers: bool = False
    scale: Annotated[int, Field(ge=1, le=16)] = 1
    input: str | None = None
    side_by_side: bool | None = None
    label: str | None = None
    truncation: Annotated[float, Field(ge=0, le=10)] = 1.0
    frames: Annotated[int, Field(gt=1, le=100_000)] = 120
    fps: Annotated[float, Field(ge=1, le=60)] = 20
    overwrite: bool = False
    device: Device = "auto"
    batch_size: Annotated[int, Field(gt=0, le=4096)] = 256

    @property
    def sample_count(self) -> int:
        """The number of samples to generate."""
        return len(self.picks) if self.picks else self.n

    def check_selection_keys(self) -> None:
        """Raise UserError for a key that has no effect given the values of `picks` and `like`."""
        if self.picks:
            self.reject_keys(["n", "like"], "with picks=")
        if self.like is None:
            self.reject_keys(["variation"], "without like=")


class EditRequest(ModelRequest):
    """The arguments of gan-edit. `direction` is the index of a latent direction."""

    input: str
    out: str | None = None
    direction: NonNegativeInt | None = None
    label: str | None = None
    toward: str | None = None
    paint: str | None = None
    fill: str | None = None
    amount: Annotated[float, Field(ge=-10, le=10)] | None = None
    detail: bool = True
    overwrite: bool = False
    device: Device = "auto"

    @property
    def edit_keys(self) -> list[str]:
        """The names of the requested edits: direction, label, toward, paint or fill."""
        keys = ("direction", "label", "toward", "paint", "fill")
        return [key for key in keys if getattr(self, key) is not None]

    @property
    def is_preview(self) -> bool:
        """Whether the output is a grid of possible edits, rather than one edited image."""
        return self.detail and not self.edit_keys

    def check_edit_keys(self) -> None:
        """Raise UserError unless the keys describe at most one edit, and their files exist."""
        edit_keys = self.edit_keys
        if len(edit_keys) > 1:
            raise UserError(
                f"Apply one edit at a time: {edit_keys[0]}= now, and {edit_keys[1]}= on its result."
            )
        if edit_keys in ([], ["fill"]):
            self.reject_keys(["amount"], "without direction=, label=, toward= or paint=")
        if (self.toward or self.paint) and not 0 <= (self.amount or 0) <= 1:
            raise UserError(
                f"With {edit_keys[0]}=, amount= must be a fraction from 0 to 1, got {self.amount}."
            )
        for key in ("input", "toward", "paint", "fill"):
            self._check_path(key, allow_directory=key == "input")

    def _check_path(self, key: str, allow_directory: bool) -> None:
        value = getattr(self, key)
        if not value:
            return
        path = to_absolute_path(value)
        if not path.exists():
            raise UserError(f"{key}={value} does not exist.")
        if path.is_dir() and not allow_directory:
            raise UserError(f"{key}={value} is a directory. Pass one image file.")


class StudioRequest(ModelRequest):
    """The arguments of gan-studio."""

    port: Annotated[int, Field(ge=0, le=65535)] = 7860
    device: Device = "auto"


class EvaluationRequest(OutputRequest):
    """The arguments of gan-eval, which evaluates a `run` or a directory of `fake` images."""

    run: str = ""
    fake: str | None = None
    real: str | None = None
    features: Literal["dinov2", "inception"] = "dinov2"
    full: bool = False
    weights: str | None = None
    n: Annotated[int, Field(ge=4, le=200_000)] | None = None
    seed: NonNegativeInt = 0
    device: Device = "auto"

    @property
    def sample_count(self) -> int:
        """The number of samples to evaluate: `n`, or the default for the feature extractor."""
        if self.n is not None:
            return self.n
        if self.features == "inception":
            return 50_000
        return 2048 if self.full else 500


class ExportRequest(OutputRequest):
    """The arguments of gan-export."""

    format: Literal["onnx", "pt2", "safetensors"] | None = None
    overwrite: bool = False
