"""The built-in training methods, which `model.method` selects."""

import math
from typing import Annotated

from pydantic import AfterValidator, Field

from gan_cli.config.components.base import Component, ComponentOptions
from gan_cli.config.field_types import (
    ENSURE_LIST,
    Auto,
    Fixed,
    Fraction,
    NonNegativeFloat32,
    Requires,
    Trait,
)

MAX_CODE_COMBINATIONS = 10_000


def _check_combination_count(category_counts: list[int]) -> list[int]:
    if math.prod(category_counts) > MAX_CODE_COMBINATIONS:
        raise ValueError(f"the codes can have at most {MAX_CODE_COMBINATIONS:,} combinations")
    return category_counts


LossWeight = Auto[NonNegativeFloat32]
CategoryCounts = Annotated[
    list[Annotated[int, Field(gt=1)]], ENSURE_LIST, AfterValidator(_check_combination_count)
]


class GanModelOptions(ComponentOptions):
    """The options of the `gan` method: k-means pseudo-labels and the pairing loss."""

    clusters: Fixed[Auto[Annotated[int, Field(ge=0, le=1000)]]] = Field(
        default=0, description="number of k-means clusters used as pseudo-labels"
    )
    pairing: LossWeight = Field(
        default=0.0, description="weight of the loss that reconstructs an image from its code"
    )


class InfoGanModelOptions(ComponentOptions):
    """The options of InfoGAN (Chen et al. 2016)."""

    categorical: Fixed[CategoryCounts] = Field(
        default=[10], description="number of values of each categorical code"
    )
    continuous: Fixed[Annotated[int, Field(ge=0, le=10)]] = Field(
        default=2, description="number of continuous codes, sampled from U(-1, 1)"
    )
    # With the paper's weight, the categories become fixed before the samples are good.
    information: NonNegativeFloat32 = Field(
        default=0.15, description="weight λ of the mutual information term; 1 in the paper"
    )
    warp: Annotated[Fraction, Requires(Trait.IMAGES)] = Field(
        default=0.2, description="strength of the random warp of Q's input; 0 in the paper"
    )


class CycleGanModelOptions(ComponentOptions):
    """The options of CycleGAN (Zhu et al. 2017)."""

    # With net.skip, a weight of 2 or more can make the identity mapping the optimum.
    cycle: LossWeight = Field(
        default=1.0, description="weight of the cycle loss; the paper's is 5 on this scale"
    )
    identity: LossWeight = Field(
        default=0.5, description="weight of the identity loss; the paper's is 2.5 on this scale"
    )
    pool: Fixed[Auto[Annotated[int, Field(ge=0, le=1000)]]] = Field(
        default=50, description="size of each domain's pool of previously generated images"
    )


class XGanModelOptions(ComponentOptions):
    """The loss weights of XGAN (Royer et al. 2018). The adversarial loss has weight 1."""

    reconstruction: LossWeight = Field(
        default=10.0, description="weight of the reconstruction loss; the GAN loss has weight 1"
    )
    domain: LossWeight = Field(default=0.5, description="weight of the domain-adversarial loss")
    semantic: LossWeight = Field(default=1.0, description="weight of the semantic consistency loss")


class Pix2PixModelOptions(ComponentOptions):
    """The loss weights of pix2pix (Isola et al. 2017)."""

    reconstruction: LossWeight = Field(
        default=100.0, description="weight of the mean pixel error; λ in the paper"
    )
    matching: LossWeight = Field(
        default=0.0, description="weight of the mean error of the backbone's features"
    )
    colourfulness: LossWeight = Field(
        default=0.0, description="weight of the error in the standard deviation of chroma"
    )


MODELS = (
    Component(
        "model",
        "cyclegan",
        "gan_cli.methods.cyclegan:CycleGAN",
        CycleGanModelOptions,
        requires=(Trait.TWO_DOMAINS,),
    ),
    Component(
        "model", "gan", "gan_cli.methods.gan:GAN", GanModelOptions, requires=(Trait.SINGLE_DOMAIN,)
    ),
    Component(
        "model",
        "infogan",
        "gan_cli.methods.infogan:InfoGAN",
        InfoGanModelOptions,
        requires=(Trait.SINGLE_DOMAIN,),
    ),
    Component(
        "model",
        "pix2pix",
        "gan_cli.methods.pix2pix:Pix2Pix",
        Pix2PixModelOptions,
        requires=(Trait.PAIRS,),
    ),
    Component(
        "model",
        "xgan",
        "gan_cli.methods.xgan:XGAN",
        XGanModelOptions,
        requires=(Trait.TWO_DOMAINS,),
    ),
)
