"""The built-in data sources and augmentations."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from gan_cli.config.components.base import Component, ComponentOptions
from gan_cli.config.field_types import (
    AUTO,
    ENSURE_LIST,
    LATEST_DATA_RULES,
    DataRules,
    Detected,
    Fixed,
    Fraction,
    Holdout,
    ImageSize,
    Inferred,
    Marker,
    OptionalPath,
    SweepablePath,
    Trait,
    VerbatimText,
)


def _check_value_range(bounds: Any) -> Any:
    is_interval = isinstance(bounds, list) and len(bounds) == 2 and bounds[0] != bounds[1]
    if bounds != AUTO and not is_interval:
        raise ValueError("it should be auto, or two different numbers as in [0,4095]")
    return bounds


def _check_color(color: str) -> str:
    from PIL import ImageColor  # Imported lazily, so that --help and config errors stay fast.

    ImageColor.getrgb(color)
    return color


DETECT: Any = AUTO  # the default of a Detected option, whose annotation is its resolved type
DataPath = Annotated[SweepablePath, Marker.DATA_SOURCE]
RequiredDataPath = Annotated[DataPath, Marker.REQUIRED]
ValueRange = Inferred[Annotated[list[float] | Literal["auto"], BeforeValidator(_check_value_range)]]
Distance = Fixed[Annotated[float, Field(ge=1e-3, le=1000)]]
Coordinates = Annotated[
    list[Annotated[float, Field(ge=-1000, le=1000)]],
    Field(min_length=1, max_length=400),
    ENSURE_LIST,
]

# The options that several data sources share.
SizeOption = Annotated[ImageSize, Field(description="side length in pixels, or WIDTHxHEIGHT")]
FileSizeOption = Annotated[
    Detected[ImageSize],
    Field(description="side length in pixels, or WIDTHxHEIGHT; auto is 64, or the files' if less"),
]
ChannelsOption = Annotated[
    Detected[PositiveInt],
    Field(description="1 is grayscale, 3 is RGB and 4 adds transparency; auto is the files'"),
]
FitOption = Annotated[
    Fixed[Literal["crop", "pad", "stretch"]], Field(description="how to match the aspect ratio")
]
BackgroundOption = Annotated[
    Fixed[str],
    AfterValidator(_check_color),
    Marker.VERBATIM,
    Marker.SWEEPABLE,
    Field(description='color under transparency and padding: a name or "#rrggbb"'),
]
FileRangeOption = Annotated[
    ValueRange, Field(description="[black,white] levels of files with more than 8 bits")
]
DomainRangeOption = Annotated[
    ValueRange, Field(description="[black,white] levels of one domain's high-bit-depth files")
]
CacheOption = Annotated[
    OptionalPath, Field(description="directory for decoded images; null is the user cache")
]
ArraySizeOption = Annotated[
    Fixed[ImageSize | None], Field(description="size to which images are resized")
]
LayoutOption = Annotated[
    Fixed[Literal["auto", "first", "last"]], Field(description="position of the channel axis")
]
ArrayRangeOption = Annotated[ValueRange, Field(description="the values that map to -1 and 1")]
NoiseStdOption = Annotated[Distance, Field(description="standard deviation of each Gaussian")]


class DataOptions(ComponentOptions):
    """The base class of the built-in data sources' options, with their shared `rules` key."""

    rules: DataRules = Field(
        default=LATEST_DATA_RULES,
        description="version of decoding, splitting and ordering; a stored run keeps its own",
    )


class FolderDataOptions(DataOptions):
    """The options of data=folder: one directory of images."""

    path: RequiredDataPath = Field(default=None, description="a directory or a .zip file")
    size: FileSizeOption = DETECT
    channels: ChannelsOption = DETECT
    fit: FitOption = "crop"
    background: BackgroundOption = "white"
    range: FileRangeOption = "auto"
    cache: CacheOption = None


class TwoFoldersDataOptions(DataOptions):
    """The options of data=two_folders: two unpaired image domains."""

    a: RequiredDataPath = Field(default=None, description="directory of domain a")
    b: RequiredDataPath = Field(default=None, description="directory of domain b")
    size: FileSizeOption = DETECT
    channels: ChannelsOption = DETECT
    fit: FitOption = "crop"
    background: BackgroundOption = "white"
    range: FileRangeOption = "auto"
    a_range: DomainRangeOption = "auto"
    b_range: DomainRangeOption = "auto"
    cache: CacheOption = None
    holdout: Holdout = Field(
        default=None, description="a fraction of each domain, or a directory with a/ and b/"
    )


class PairsDataOptions(DataOptions):
    """The options of data=pairs: input images and their targets."""

    a: DataPath = Field(default=None, description="directory of the inputs")
    b: DataPath = Field(default=None, description="directory of the targets, with the same names")
    path: DataPath = Field(
        default=None, description="instead of both: images with a on the left and b on the right"
    )
    derive: Fixed[Literal["grey", "edges", "low_res"] | None] = Field(
        default=None, description="instead of a: compute the inputs as grey, edges or low_res"
    )
    swap: Fixed[bool] = Field(
        default=False, description="translate the right half to the left, or data.b to data.a"
    )
    holdout: Holdout = Field(
        default=None, description="a fraction or a directory; null is the test split, or else 0.1"
    )
    jitter: bool = Field(
        default=False, description="shift each pair randomly by up to 1/8 of its side"
    )
    labels: Fixed[Literal["auto", "a", "b", "both", "none"]] = Field(
        default="auto", description="domains that are label maps"
    )
    size: FileSizeOption = DETECT
    channels: ChannelsOption = DETECT
    a_channels: Detected[PositiveInt | None] = Field(
        default=DETECT, description="channels of the inputs; auto and null are data.channels"
    )
    b_channels: Fixed[PositiveInt | None] = Field(
        default=None, description="channels of the targets; null is data.channels"
    )
    fit: FitOption = "crop"
    background: BackgroundOption = "white"
    a_range: DomainRangeOption = "auto"
    b_range: DomainRangeOption = "auto"
    cache: CacheOption = None


class ArrayDataOptions(DataOptions):
    """The options of data=array: images or vectors in a NumPy file."""

    path: RequiredDataPath = Field(default=None, description="a .npy or .npz file")
    key: VerbatimText = Field(default=None, description="name of the samples in an .npz file")
    labels: OptionalPath = Field(default=None, description="a .npy file with each sample's class")
    labels_key: VerbatimText = Field(default=None, description="name of the labels in an .npz file")
    size: ArraySizeOption = None
    layout: LayoutOption = "auto"
    range: ArrayRangeOption = "auto"


class MemoryDataOptions(DataOptions):
    """The options of data=memory: the object passed to `gan_cli.train` as `data`."""

    size: ArraySizeOption = None
    layout: LayoutOption = "auto"
    range: ArrayRangeOption = "auto"


class Mnist5kDataOptions(DataOptions):
    """The options of data=mnist_5k, the MNIST subset that ships with the package."""

    size: SizeOption = 28


class MnistDataOptions(DataOptions):
    """The options of data=mnist and data=fashion_mnist."""

    size: SizeOption = 28
    root: SweepablePath = Field(
        default=None, description="download directory; null is the user cache"
    )
    url: Annotated[Annotated[str, Field(pattern=r"^https?://")] | None, Marker.VERBATIM] = Field(
        default=None, description="URL of a mirror to download from"
    )


class Cifar10DataOptions(MnistDataOptions):
    """The options of data=cifar10."""

    size: SizeOption = 32


class GaussianDataOptions(DataOptions):
    """The options of data=gaussian: a one-dimensional Gaussian mixture."""

    means: Fixed[Coordinates] = Field(
        default=[3.0], description="several values make a mixture, as in data.means=[-2,2]"
    )
    std: NoiseStdOption = 0.5


class RingDataOptions(DataOptions):
    """The options of data=ring: Gaussians on a circle."""

    modes: Fixed[Annotated[int, Field(gt=0, le=400)]] = Field(
        default=8, description="number of Gaussians"
    )
    radius: Distance = Field(default=2.0, description="radius of the circle")
    std: NoiseStdOption = 0.02


class GridDataOptions(DataOptions):
    """The options of data=grid: Gaussians on a square grid."""

    rows: Fixed[Annotated[int, Field(gt=0, le=20)]] = Field(
        default=5, description="number of rows, and of columns"
    )
    spacing: Distance = Field(default=2.0, description="distance between adjacent Gaussians")
    std: NoiseStdOption = 0.05


class SwissRollDataOptions(DataOptions):
    """The options of data=swiss_roll: a two-dimensional spiral."""

    std: Distance = Field(default=0.05, description="standard deviation of the noise")


class AdaAugmentOptions(ComponentOptions):
    """The options of adaptive discriminator augmentation (Karras et al. 2020)."""

    target: Fraction = Field(default=0.6, description="target for the mean sign of D(real)")
    ramp: PositiveInt = Field(
        default=500_000, description="images over which the probability can go from 0 to 1"
    )


_IMAGES = "gan_cli.data.modules.images"
_POINTS = "gan_cli.data.modules.points"
_AUGMENTATION = "gan_cli.data.augmentation"
_IMAGE_TRAITS = (Trait.IMAGES, Trait.SINGLE_DOMAIN)
_POINT_TRAITS = (Trait.SINGLE_DOMAIN,)

DATA_SOURCES = (
    Component("data", "array", "gan_cli.data.modules.arrays:build_array", ArrayDataOptions),
    Component(
        "data",
        "memory",
        "gan_cli.data.modules.arrays:build_memory",
        MemoryDataOptions,
        takes_user_objects=True,
    ),
    Component(
        "data",
        "pairs",
        "gan_cli.data.modules.paired:build_pairs",
        PairsDataOptions,
        provides=(Trait.IMAGES, Trait.PAIRS),
        default_model="pix2pix",
    ),
    Component(
        "data",
        "folder",
        f"{_IMAGES}:build_folder",
        FolderDataOptions,
        provides=_IMAGE_TRAITS,
        default_model="projected",
    ),
    Component(
        "data", "mnist_5k", f"{_IMAGES}:build_mnist_5k", Mnist5kDataOptions, provides=_IMAGE_TRAITS
    ),
    Component("data", "mnist", f"{_IMAGES}:build_mnist", MnistDataOptions, provides=_IMAGE_TRAITS),
    Component(
        "data",
        "fashion_mnist",
        f"{_IMAGES}:build_fashion_mnist",
        MnistDataOptions,
        provides=_IMAGE_TRAITS,
    ),
    Component(
        "data", "cifar10", f"{_IMAGES}:build_cifar10", Cifar10DataOptions, provides=_IMAGE_TRAITS
    ),
    Component(
        "data", "gaussian", f"{_POINTS}:build_gaussian", GaussianDataOptions, provides=_POINT_TRAITS
    ),
    Component("data", "ring", f"{_POINTS}:build_ring", RingDataOptions, provides=_POINT_TRAITS),
    Component("data", "grid", f"{_POINTS}:build_grid", GridDataOptions, provides=_POINT_TRAITS),
    Component(
        "data",
        "swiss_roll",
        f"{_POINTS}:build_swiss_roll",
        SwissRollDataOptions,
        provides=_POINT_TRAITS,
    ),
    Component(
        "data",
        "two_folders",
        "gan_cli.data.modules.unpaired:build_two_folders",
        TwoFoldersDataOptions,
        provides=(Trait.IMAGES, Trait.TWO_DOMAINS),
    ),
)

AUGMENTATIONS = (
    Component("augment", "none", f"{_AUGMENTATION}:Augmentation"),
    Component("augment", "light", f"{_AUGMENTATION}:LightAugmentation", requires=(Trait.IMAGES,)),
    Component("augment", "diffaugment", f"{_AUGMENTATION}:DiffAugment", requires=(Trait.IMAGES,)),
    Component(
        "augment",
        "ada",
        f"{_AUGMENTATION}:AdaptiveAugmentation",
        AdaAugmentOptions,
        requires=(Trait.IMAGES,),
    ),
    Component("augment", AUTO, None),
)
