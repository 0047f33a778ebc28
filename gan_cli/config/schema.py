"""The validated config, with the keys that every run has.

The remaining keys of a group are the options of its selected component; see `components`.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt

from gan_cli.config.epochs import compute_step_limit
from gan_cli.config.field_types import (
    ENSURE_LIST,
    LATEST_DATA_RULES,
    Auto,
    DataRules,
    Device,
    Fixed,
    Holdout,
    ImageSize,
    NonNegativeFloat32,
    PositiveFloat32,
    Requires,
    SweepablePath,
    Trait,
)
from gan_cli.config.raw_config import RawConfig, unflatten_config
from gan_cli.config.validation import ConfigModel

DURATION_KEYS = ("steps", "epochs", "minutes")
EPOCH_LENGTH_KEYS = ("batch_size", "schedule.critic_steps", "schedule.critic_boost", "data.rules")
STEP_LIMIT_KEYS = (*DURATION_KEYS, *EPOCH_LENGTH_KEYS)
NETWORK_LR_KEYS = ("optim.g_lr", "optim.d_lr")
# These control a launch, and are not saved in the config of a run.
LAUNCH_KEYS = ("out", "resume", "new_data", "objective", "prune")


class ComponentConfig(ConfigModel):
    """The section of a config group: the component's name, and its options as extra keys."""

    model_config = ConfigDict(extra="allow")

    name: str

    def __getitem__(self, key: str) -> Any:
        return dict(self)[key]


class FixedComponentConfig(ComponentConfig):
    """The section of a group whose component cannot change when a run is resumed."""

    name: Fixed[str]


class ModelConfig(FixedComponentConfig):
    """The `model` section. `name` is the preset, and `method` is the component with the options."""

    method: Fixed[str]
    conditional: Fixed[bool] = False


class NetConfig(FixedComponentConfig):
    """The `net` section. `latent` is the dimension of the generator's input."""

    latent: Annotated[Auto[PositiveInt], Requires(Trait.SINGLE_DOMAIN)]


class DataConfig(ComponentConfig):
    """The `data` section. A `holdout` of None selects the dataset's test split, if it has one."""

    mirror: Annotated[Auto[bool], Requires(Trait.IMAGES)] = False
    holdout: Holdout = None
    rules: DataRules = LATEST_DATA_RULES


class OptimConfig(FixedComponentConfig):
    """The `optim` section. A per-network value of None falls back to `lr` or `weight_decay`."""

    g_lr: Auto[PositiveFloat32 | None] = None
    d_lr: Auto[PositiveFloat32 | None] = None
    d_weight_decay: Auto[NonNegativeFloat32 | None] = None


class ScheduleConfig(ComponentConfig):
    """The `schedule` section: the warmup steps and the discriminator updates per step."""

    warmup: NonNegativeInt
    critic_steps: PositiveInt
    critic_boost: NonNegativeInt


class EmaConfig(ConfigModel):
    """The `ema` section. `half_life` is in training samples, and 0 disables the EMA."""

    half_life: Auto[NonNegativeInt]


class IntervalConfig(ConfigModel):
    """The `every` section: the interval of each periodic action, in steps.

    `eval` can stay "auto", which follows the run's duration up to an interval of `max_eval`.
    """

    log: Auto[NonNegativeInt]
    sample: Auto[NonNegativeInt]
    eval: Auto[NonNegativeInt | Literal["auto"]] = "auto"
    max_eval: Auto[PositiveInt] = 500
    checkpoint: Auto[NonNegativeInt]


class RetentionConfig(ConfigModel):
    """The `keep` section: how many files of each type, and how many metric rows, are retained."""

    checkpoints: PositiveInt
    generators: NonNegativeInt
    samples: PositiveInt
    metrics: Annotated[int, Field(ge=10)]


CurvePoint = Annotated[list[PositiveFloat32], Field(min_length=2, max_length=2)]  # [steps, value]


class DurationCurve(ConfigModel):
    """The value of `key` as a function of the run's duration, piecewise linear in log-log space."""

    key: str
    points: Annotated[list[CurvePoint], Field(min_length=1)]
    # Steps per minute. It is nominal, not measured, so that every machine resolves the same config.
    pace: PositiveFloat32

    def evaluate(self, flat_config: Mapping[str, Any], sample_count: int) -> float:
        """Return the value for the duration that `flat_config` sets, to two significant digits."""
        import numpy as np  # Imported lazily, so that --help and config errors stay fast.

        raw_config = unflatten_config({key: flat_config[key] for key in STEP_LIMIT_KEYS})
        time_limit_steps = (raw_config["minutes"] or math.inf) * self.pace
        step_count = max(1, min(compute_step_limit(raw_config, sample_count), time_limit_steps))
        log_steps, log_values = np.log(sorted(self.points)).T
        value = math.exp(np.interp(math.log(step_count), log_steps, log_values))
        return float(f"{value:.2g}")


class Config(ConfigModel):
    """The validated config of a run. conf/gan_train.yaml has the defaults and documents the keys.

    The field order is the key order of config.yaml.
    """

    experiment: str | None = None
    model: ModelConfig
    loss: ComponentConfig
    penalty: ComponentConfig
    net: NetConfig
    backbone: FixedComponentConfig
    data: DataConfig
    optim: OptimConfig
    schedule: ScheduleConfig
    augment: ComponentConfig
    ema: EmaConfig
    steps: PositiveInt | None
    epochs: PositiveFloat32 | None
    minutes: PositiveFloat32 | None
    batch_size: Auto[PositiveInt]
    accumulate: PositiveInt
    seed: NonNegativeInt
    judge: Fixed[Auto[Literal["patches", "dinov2"]]]
    init: Fixed[SweepablePath]
    grow_from: Fixed[Auto[ImageSize | None]] = None
    plugins: list[str]
    device: Device
    threads: Annotated[int, Field(gt=0, le=1024)] | Literal["auto"]
    precision: Literal["auto", "fp32", "tf32", "bf16"]
    cuda_graphs: bool
    torchrun_graphs: bool = False
    deterministic: bool
    tensorboard: bool
    wandb: bool = False
    mlflow: bool = False
    trackers: Annotated[list[str], ENSURE_LIST] = Field(default=[])
    every: IntervalConfig
    keep: RetentionConfig
    follow_length: Auto[list[DurationCurve]]

    def to_raw(self) -> RawConfig:
        """Return the explicitly set fields and their values as a nested dict."""
        # pydantic would warn about each "auto" in a numeric field.
        return self.model_dump(exclude_unset=True, warnings=False)


# The top-level keys that gan-train defines. Any other key is a custom key of the user's.
RESERVED_KEYS = frozenset({*Config.model_fields, *LAUNCH_KEYS, "tuned"})
