"""The built-in optimizers and learning rate schedules."""

from typing import Annotated

from pydantic import Field

from gan_cli.config.components.base import Component, ComponentOptions
from gan_cli.config.field_types import AUTO, Auto, Fraction, NonNegativeFloat32, PositiveFloat32

LearningRate = Annotated[Auto[PositiveFloat32], Field(description="learning rate")]
Beta1 = Annotated[Auto[Fraction], Field(description="decay rate of the first moment")]
Beta2 = Annotated[Auto[Fraction], Field(description="decay rate of the second moment")]
Epsilon = Annotated[PositiveFloat32, Field(description="term added to the denominator")]
WeightDecay = Annotated[
    NonNegativeFloat32, Field(description="L2 penalty, added to the gradient as in torch")
]
DecayStart = Annotated[Fraction, Field(description="fraction of the run at the full learning rate")]


class AdamOptimOptions(ComponentOptions):
    """The options of optim=adam."""

    lr: LearningRate = 2e-4
    beta1: Beta1 = 0.5
    beta2: Beta2 = 0.999
    eps: Epsilon = 1e-8
    weight_decay: Auto[WeightDecay] = 0.0


class SoapOptimOptions(AdamOptimOptions):
    """The options of optim=soap, which are those of Adam with other defaults."""

    lr: LearningRate = 3e-3
    beta1: Beta1 = 0.0
    beta2: Beta2 = 0.95
    weight_decay: Auto[NonNegativeFloat32] = Field(
        default=0.0, description="decoupled weight decay of matrices, as in AdamW"
    )


class RmspropOptimOptions(ComponentOptions):
    """The options of optim=rmsprop."""

    lr: LearningRate = 5e-4
    alpha: Fraction = Field(default=0.99, description="decay rate of the squared gradient's mean")
    eps: Epsilon = 1e-8
    weight_decay: WeightDecay = 0.0


class SgdOptimOptions(ComponentOptions):
    """The options of optim=sgd."""

    lr: LearningRate = 1e-2
    momentum: Fraction = Field(default=0.5, description="momentum factor")
    weight_decay: WeightDecay = 0.0


class LinearScheduleOptions(ComponentOptions):
    """The options of schedule=linear."""

    decay_from: DecayStart = 0.5


class CosineScheduleOptions(ComponentOptions):
    """The options of schedule=cosine."""

    decay_from: DecayStart = 0.0


_SCHEDULES = "gan_cli.training.schedules"

OPTIMIZERS = (
    Component("optim", "adam", "gan_cli.optimizers.standard:build_adam", AdamOptimOptions),
    Component("optim", "rmsprop", "gan_cli.optimizers.standard:build_rmsprop", RmspropOptimOptions),
    Component("optim", "sgd", "gan_cli.optimizers.standard:build_sgd", SgdOptimOptions),
    Component("optim", "soap", "gan_cli.optimizers.soap:build_soap", SoapOptimOptions),
    # It resolves to adam or soap, which have the same option names.
    Component("optim", AUTO, None, AdamOptimOptions),
)

SCHEDULES = (
    Component("schedule", "constant", f"{_SCHEDULES}:build_constant_decay"),
    Component("schedule", "linear", f"{_SCHEDULES}:build_linear_decay", LinearScheduleOptions),
    Component("schedule", "cosine", f"{_SCHEDULES}:build_cosine_decay", CosineScheduleOptions),
)
