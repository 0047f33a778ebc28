"""Translation of the `data` config section into decode options and paths.

Each `config` argument is a DataConfig or a data source's options model. A key that the source does
not have takes its default.
"""

import dataclasses
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.domain_description import SINGLE_DOMAIN
from gan_cli.config.field_types import AUTO, DEFAULT_IMAGE_SIDE
from gan_cli.config.schema import DataConfig
from gan_cli.data.dataset import ImageDataset
from gan_cli.data.image_folder import load_image_folder
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.pair_decode import PairDecodeOptions
from gan_cli.images.value_range import ValueRange
from gan_cli.utils import cache
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_path
from gan_cli.utils.size import Size

DOMAINS = ("a", "b")


def get_decode_options(config: BaseModel, **overrides: Any) -> DecodeOptions:
    """Return the decode options of `config`, with the DecodeOptions fields in `overrides`."""
    values = dict(config)
    fields: dict[str, Any] = {
        key: values[key] for key in ("fit", "background", "rules") if key in values
    }
    if "size" not in overrides:
        fields["infers_size"] = values["size"] == AUTO
        fields["size"] = Size.from_config(
            DEFAULT_IMAGE_SIDE if values["size"] == AUTO else values["size"]
        )
    channels = overrides.pop("channels", values.get("channels", AUTO))
    if channels == AUTO:
        fields["infers_channels"] = True
    else:
        fields["channels"] = channels
    if "value_range" not in overrides:
        fields["value_range"] = _parse_value_range(values.get("range", AUTO))
    return DecodeOptions(**(fields | overrides))


def _parse_value_range(value: Any) -> ValueRange | None:
    if value == AUTO:
        return None
    black, white = value
    return black, white


def get_pair_decode_options(config: BaseModel, domain: str) -> PairDecodeOptions:
    """Return the decode options of the inputs ("a") or the targets ("b") of data=pairs."""
    values = dict(config)
    channels = values[f"{domain}_channels"]
    options = get_decode_options(
        config,
        channels=values["channels"] if channels in (None, AUTO) else channels,
        value_range=_parse_value_range(values[f"{domain}_range"]),
    )
    is_label_map = None
    if values["labels"] != AUTO or values["derive"]:
        is_label_map = values["labels"] in (domain, "both")
    return PairDecodeOptions(
        **{field.name: getattr(options, field.name) for field in dataclasses.fields(options)},
        half=DOMAINS.index(get_source_domain(config, domain)) if values["path"] else None,
        is_label_map=is_label_map,
    )


def get_source_domain(config: BaseModel, domain: str) -> str:
    """Return the path key, or the half of a file, that has the images of `domain` of data=pairs."""
    if not dict(config).get("swap"):
        return domain
    return "b" if domain == "a" else "a"


def get_run_decode_options(
    config: DataConfig, info: DatasetInfo, domain: str = SINGLE_DOMAIN
) -> DecodeOptions:
    """Return the options with which a trained run reads further image files as `domain`."""
    size = Size(*info.sample_shape[1:])
    options: DecodeOptions
    if config.name == "pairs":
        # Derived inputs are computed from the targets, and so have their value range.
        options = get_pair_decode_options(config, "b" if dict(config)["derive"] else domain)
    elif domain == SINGLE_DOMAIN:
        options = get_decode_options(config, size=size)
    else:
        options = get_decode_options(get_domain_config(config, domain))
    options = dataclasses.replace(
        options,
        size=size,
        channels=info.get_domain(domain).channels,
        rules=max(options.rules, 2),  # the formats that 0.1.0 lacked are valid inputs
    )
    return options.with_description(info.domains[domain]) if info.domains else options


def get_domain_config(config: BaseModel, domain: str) -> DataConfig:
    """Return the data=folder config of the domain "a" or "b" of data=two_folders."""
    values = dict(config)
    domain_keys = ("a", "b", "a_range", "b_range")
    domain_values = {key: value for key, value in values.items() if key not in domain_keys}
    domain_values["name"] = "folder"
    domain_values["path"] = values[domain]
    if values[f"{domain}_range"] != AUTO:
        domain_values["range"] = values[f"{domain}_range"]
    if isinstance(values["holdout"], str):
        domain_values["holdout"] = str(find_domain_holdout_directory(config, domain))
    return DataConfig.model_validate(domain_values)


def find_domain_holdout_directory(config: BaseModel, domain: str) -> Path:
    """Return the subdirectory of data.holdout for `domain`.

    It has either the name of the domain's training directory, or the name "a" or "b".
    """
    values = dict(config)
    holdout_directory = Path(values["holdout"])
    for name in (Path(values[domain]).name, domain):
        if (holdout_directory / name).is_dir():
            return holdout_directory / name
    raise UserError(
        "data.holdout must have a subdirectory for each domain, such as "
        f"{format_path(holdout_directory / domain)}."
    )


def get_cache_directory(config: BaseModel) -> Path:
    """Return the directory of the decoded-image cache: data.cache, or one in the user's cache."""
    return Path(dict(config).get("cache") or cache.get_cache_directory() / "pictures")


def load_matching_folder(
    reference: ImageDataset, source: Path, config: BaseModel, **overrides: Any
) -> ImageDataset:
    """Load the images in `source` with the size and the format of `reference`.

    The other decode options come from `config`, or from the DecodeOptions fields in `overrides`.
    """
    options = get_decode_options(
        config,
        size=reference.size,
        channels=reference.channels,
        value_range=reference.value_range,
        **overrides,
    )
    if reference.description:
        options = options.with_description(reference.description)
    return load_image_folder(source, options, get_cache_directory(config))
