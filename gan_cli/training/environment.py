"""Download of the pretrained weights on whose availability a config's `auto` values depend."""

from gan_cli.config.auto.resolve import Environment, find_required_weights, resolve_auto_values
from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.schema import Config
from gan_cli.metrics.dinov2 import DINOV2
from gan_cli.nets.backbone import RESNET_MODELS
from gan_cli.nets.pretrained import WeightsUnavailableError

PRETRAINED_MODELS = {"dinov2": DINOV2, **RESNET_MODELS}


def prepare_environment(raw_config: RawConfig, info: DatasetInfo, *, has_gpu: bool) -> Environment:
    """Download the weights that `raw_config` needs, and return an Environment with any failures."""
    unavailable_weights = {}
    for name in find_required_weights(raw_config, info, has_gpu):
        try:
            PRETRAINED_MODELS[name].download_weights()
        except WeightsUnavailableError as error:
            unavailable_weights[name] = str(error)
    return Environment(has_gpu=has_gpu, unavailable_weights=unavailable_weights)


def resolve_config(raw_config: RawConfig, info: DatasetInfo, *, has_gpu: bool) -> Config:
    """Download the required weights, and return `raw_config` with every `auto` value resolved."""
    environment = prepare_environment(raw_config, info, has_gpu=has_gpu)
    return resolve_auto_values(raw_config, info, environment)
