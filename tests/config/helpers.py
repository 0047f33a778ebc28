"""Functions that compose configs from a user's files, and resolve them without loading data."""

from pathlib import Path

from gan_cli.config.auto.resolve import Environment, resolve_auto_values
from gan_cli.config.compose import Composer
from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.field_types import Trait
from gan_cli.config.overrides import parse_overrides

CPU = Environment(has_gpu=False)
IMAGE_DOMAIN_TRAITS = {
    Modality.IMAGES: Trait.SINGLE_DOMAIN,
    Modality.PAIRED_IMAGES: Trait.PAIRS,
    Modality.UNPAIRED_IMAGES: Trait.TWO_DOMAINS,
}


def write_files(contents_by_path):
    for path, content in contents_by_path.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(content, "utf-8")


def parse_values(args):
    """Return the override values of the space-separated `args`."""
    return parse_overrides(args.split()).get_fixed_values()


def compose_from_files(args="", config_dir=None, config_name=None):
    """Return the raw config for `args`, with the given --config-dir and --config-name."""
    return Composer(config_dir, config_name).compose_config(parse_values(args))


def create_image_info(side=64, channels=3, sample_count=1000, modality=Modality.IMAGES, **fields):
    """Return a DatasetInfo of `side` px images, tagged as photos unless gray and up to 32 px."""
    is_photographic = channels != 1 or side > 32
    tags = {"grey" if channels == 1 else "colour"}
    if side <= 32:
        tags.add("small")
    if is_photographic:
        tags.add("photos")
    return DatasetInfo(
        modality=modality,
        fingerprint="0",
        sample_count=sample_count,
        sample_shape=(channels, side, side),
        capabilities=frozenset({Trait.IMAGES, IMAGE_DOMAIN_TRAITS[modality]}),
        tags=frozenset(tags),
        is_photographic=is_photographic,
        detected_values={"data.size": str(side), "data.channels": channels},
        **fields,
    )


DIGIT_INFO = create_image_info(side=28, channels=1, sample_count=5000)
PHOTO_INFO = create_image_info()


def resolve_on_cpu(raw_config, info=DIGIT_INFO):
    return resolve_auto_values(raw_config, info, CPU)
