"""Functions that load datasets without running a command."""

from pathlib import Path

from gan_cli.config.checks import validate_config
from gan_cli.data.factory import create_data_module
from gan_cli.data.image_folder import load_image_folder
from gan_cli.images.decode import DecodeOptions
from gan_cli.utils.size import Size
from tests.helpers import compose_config


def load_images(source="photos", cache_directory="cache", size=16, channels=3):
    """Return the image dataset of the directory or archive `source`."""
    options = DecodeOptions(Size(size, size), channels)
    return load_image_folder(Path(source), options, Path(cache_directory))


def load_data_module(*args):
    """Return the data module of a run with the overrides `args`."""
    return create_data_module(validate_config(compose_config(*args)).data)
