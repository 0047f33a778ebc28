"""The built-in network architectures and pretrained backbones."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from gan_cli.config.components.base import Component, ComponentOptions
from gan_cli.config.field_types import (
    AUTO,
    Auto,
    DiscriminatorNorm,
    Fixed,
    Fraction,
    GeneratorNorm,
    OptionalPath,
    Trait,
)

Width = Annotated[Auto[PositiveInt], Field(description="channels at the image's resolution")]
GeneratorNormOption = Annotated[Auto[GeneratorNorm], Field(description="generator normalization")]
TranslatorNormOption = Annotated[
    Auto[Literal["none", "instance"]], Field(description="generator normalization")
]
DiscriminatorNormOption = Annotated[
    Auto[DiscriminatorNorm], Field(description="discriminator normalization")
]
ResidualBlockCount = Annotated[
    Auto[Annotated[int, Field(ge=0, le=32)]],
    Field(description="number of residual blocks in a translation"),
]
PatchKernelSize = Annotated[
    Literal[3, 4],
    Field(description="kernel size of the PatchGAN's last two layers; 4 gives the paper's 70 px"),
]


class DcganNetOptions(ComponentOptions):
    """The options of net=dcgan."""

    width: Width = 64
    g_norm: GeneratorNormOption = "batch"
    d_norm: DiscriminatorNormOption = "batch"


class ResnetNetOptions(ComponentOptions):
    """The options of net=resnet."""

    width: Width = 64
    g_norm: GeneratorNormOption = "none"
    d_norm: DiscriminatorNormOption = "none"


class PatchNetOptions(ComponentOptions):
    """The options of net=patch."""

    width: Auto[PositiveInt] = Field(default=32, description="channels of a patch embedding")
    g_norm: GeneratorNormOption = "batch"
    d_norm: DiscriminatorNormOption = "none"


class StyleNetOptions(ComponentOptions):
    """The options of net=style."""

    width: Auto[PositiveInt] = Field(default=16, description="generator channels at 64 px")
    g_norm: GeneratorNormOption = "batch"
    d_norm: DiscriminatorNormOption = "none"


class MlpNetOptions(ComponentOptions):
    """The options of net=mlp."""

    width: Auto[PositiveInt] = Field(
        default=256, description="hidden layers have 1, 2 and 4 times this; for vectors, all 1"
    )
    dropout: Auto[Fraction] = Field(default=0.0, description="discriminator dropout probability")
    g_layers: Annotated[int, Field(ge=0, le=3)] = Field(
        default=3, description="number of hidden layers in the generator"
    )
    g_norm: GeneratorNormOption = "none"
    d_norm: DiscriminatorNormOption = "none"


class MaxoutNetOptions(ComponentOptions):
    """The options of net=maxout."""

    units: PositiveInt = Field(
        default=240, description="units per discriminator layer; the generator has 5 times as many"
    )


class BigGanNetOptions(ComponentOptions):
    """The options of net=biggan."""

    width: Auto[PositiveInt] = Field(default=96, description="channel multiplier; ch in the paper")
    d_width: PositiveInt | None = Field(
        default=None, description="the discriminator's multiplier; null is net.width"
    )


class UnetNetOptions(ComponentOptions):
    """The options of net=unet, the pix2pix architecture."""

    width: Width = 64
    levels: Auto[Annotated[int, Field(ge=0, le=10)]] = Field(
        default=0, description="number of downsampling levels; 0 goes down to about 4 px"
    )
    keeps: Auto[Literal["nothing", "brightness", "input"]] = Field(
        default="nothing", description="what the output takes from the input"
    )
    g_norm: TranslatorNormOption = "none"
    d_norm: DiscriminatorNormOption = "none"
    d_kernel: PatchKernelSize = 3


class CycleGanNetOptions(ComponentOptions):
    """The options of net=cyclegan."""

    width: Width = 64
    blocks: ResidualBlockCount = 6
    skip: bool = Field(
        default=True, description="add a skip connection from the input; false in the paper"
    )
    levels: Auto[Annotated[int, Field(ge=0, le=8)]] = Field(
        default=0, description="downsampling levels of a U-Net; 0 is the paper's architecture"
    )
    padding: Literal["zeros", "reflect"] = Field(
        default="zeros", description="padding at stride 1 in the generator; reflect in the paper"
    )
    d_norm: DiscriminatorNormOption = "spectral"
    d_kernel: PatchKernelSize = 3


class XGanNetOptions(ComponentOptions):
    """The options of net=xgan."""

    width: Width = 64
    blocks: ResidualBlockCount = 4
    g_norm: TranslatorNormOption = "instance"
    style: Auto[bool] = Field(
        default=False, description="condition the decoder on a style vector of the whole image"
    )
    d_norm: DiscriminatorNormOption = "spectral"


class ResnetBackboneOptions(ComponentOptions):
    """The options of backbone=resnet18 and backbone=resnet50."""

    weights: OptionalPath = Field(
        default=None, description="path of a local model.safetensors; null downloads it once"
    )
    size: Fixed[Auto[Annotated[int, Field(ge=32, le=512)]]] = Field(
        default=64, description="input resolution of the backbone"
    )
    width: Fixed[Auto[Annotated[int, Field(gt=0, le=512)]]] = Field(
        default=32, description="channels of the discriminator heads"
    )


_IMAGE_SYNTHESIS = (Trait.IMAGES, Trait.SINGLE_DOMAIN)

NETS = (
    Component(
        "net",
        "biggan",
        "gan_cli.nets.biggan:build_biggan",
        BigGanNetOptions,
        requires=_IMAGE_SYNTHESIS,
    ),
    Component(
        "net", "dcgan", "gan_cli.nets.dcgan:build_dcgan", DcganNetOptions, requires=_IMAGE_SYNTHESIS
    ),
    Component(
        "net",
        "maxout",
        "gan_cli.nets.maxout:build_maxout",
        MaxoutNetOptions,
        requires=_IMAGE_SYNTHESIS,
    ),
    Component(
        "net", "mlp", "gan_cli.nets.mlp:build_mlp", MlpNetOptions, requires=(Trait.SINGLE_DOMAIN,)
    ),
    Component(
        "net",
        "own",
        "gan_cli.nets.user:build_user_networks",
        requires=(Trait.SINGLE_DOMAIN,),
        takes_user_objects=True,
    ),
    Component(
        "net", "unet", "gan_cli.nets.pix2pix:build_pix2pix", UnetNetOptions, requires=(Trait.PAIRS,)
    ),
    Component(
        "net", "patch", "gan_cli.nets.patch:build_patch", PatchNetOptions, requires=_IMAGE_SYNTHESIS
    ),
    Component(
        "net",
        "resnet",
        "gan_cli.nets.resnet:build_resnet",
        ResnetNetOptions,
        requires=_IMAGE_SYNTHESIS,
    ),
    Component(
        "net", "style", "gan_cli.nets.style:build_style", StyleNetOptions, requires=_IMAGE_SYNTHESIS
    ),
    Component(
        "net",
        "cyclegan",
        "gan_cli.nets.cyclegan:build_cyclegan",
        CycleGanNetOptions,
        requires=(Trait.TWO_DOMAINS,),
    ),
    Component(
        "net", "xgan", "gan_cli.nets.xgan:build_xgan", XGanNetOptions, requires=(Trait.TWO_DOMAINS,)
    ),
    # It resolves to dcgan, mlp, patch or style, all of which have the options of dcgan.
    Component("net", AUTO, None, DcganNetOptions),
)

BACKBONES = (
    Component("backbone", "none", "gan_cli.nets.backbone:build_no_backbone"),
    Component(
        "backbone",
        "resnet18",
        "gan_cli.nets.backbone:build_resnet18",
        ResnetBackboneOptions,
        requires=(Trait.IMAGES,),
    ),
    Component(
        "backbone",
        "resnet50",
        "gan_cli.nets.backbone:build_resnet50",
        ResnetBackboneOptions,
        requires=(Trait.IMAGES,),
    ),
    Component("backbone", AUTO, None, ResnetBackboneOptions),
)
