"""The entry point that resolves a config's "auto" values for a dataset. It downloads nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gan_cli.config.auto.images import (
    resolve_image_values,
    resolve_paired_values,
    resolve_unpaired_values,
)
from gan_cli.config.auto.pretrained import (
    is_download_required,
    resolve_backbone,
    resolve_feature_extractor,
    select_backbone,
    should_use_dinov2,
)
from gan_cli.config.auto.resolver import AutoResolver
from gan_cli.config.auto.vectors import resolve_point_values, resolve_vector_values
from gan_cli.config.checks import check_data_compatibility, validate_config
from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.field_types import AUTO, IMAGE_SIDE_RANGE
from gan_cli.config.raw_config import RawConfig, unflatten_config
from gan_cli.config.schema import DURATION_KEYS, NETWORK_LR_KEYS, Config, DurationCurve
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size

MIN_CLUSTER_SIZE = 100  # The discriminator would memorize a cluster with fewer samples.
MIN_CLUSTER_COUNT = 10  # A dataset too small for this many clusters gets none.
# At 128 px, progressive training saved about as much time as the change of resolution cost.
MIN_PROGRESSIVE_RESOLUTION = 192
PROGRESSIVE_DOWNSCALE_FACTOR = 4


@dataclass(frozen=True)
class Environment:
    """The properties of the machine that "auto" values depend on.

    Attributes:
        has_gpu: Whether the run trains on a CUDA device.
        unavailable_weights: For each name from `find_required_weights` that could not be
            downloaded, the cause as a clause for error messages.
    """

    has_gpu: bool
    unavailable_weights: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ResolvedConfig:
    """A resolved config, and the reason for each resolved value, by dotted key."""

    config: Config
    reasons: dict[str, str]


@dataclass(frozen=True)
class ModalityRules:
    """The name of a modality's `tuned` table, and the function for its data-dependent values."""

    table_name: str
    resolve_data_values: Callable[[AutoResolver, DatasetInfo], None]


MODALITY_RULES = {
    Modality.IMAGES: ModalityRules("pictures", resolve_image_values),
    Modality.IMAGE_ARRAY: ModalityRules("pictures", resolve_image_values),
    Modality.PAIRED_IMAGES: ModalityRules("pictures", resolve_paired_values),
    Modality.UNPAIRED_IMAGES: ModalityRules("pictures", resolve_unpaired_values),
    Modality.POINTS: ModalityRules("points", resolve_point_values),
    Modality.VECTORS: ModalityRules("points", resolve_vector_values),
}


def find_required_weights(raw_config: RawConfig, info: DatasetInfo, has_gpu: bool) -> list[str]:
    """Return the names of the pretrained weights that the run needs from the Hugging Face Hub.

    The caller downloads them, and reports failures in `Environment.unavailable_weights`.
    """
    resolver = _create_resolver(raw_config, info, has_gpu)
    names = []
    if should_use_dinov2(resolver, info):
        names.append("dinov2")
    backbone_name = select_backbone(resolver).value
    if is_download_required(resolver, backbone_name):
        names.append(backbone_name)
    return names


def resolve_auto_values(
    raw_config: RawConfig, info: DatasetInfo, environment: Environment
) -> Config:
    """Return the validated config, with "auto" values resolved for the dataset and the machine.

    `device`, `threads` and `precision` stay "auto", so that a run can resume on another machine.

    Raises:
        UserError: If the config does not suit the dataset, or requires unavailable weights.
    """
    return explain_auto_values(raw_config, info, environment).config


def explain_auto_values(
    raw_config: RawConfig, info: DatasetInfo, environment: Environment
) -> ResolvedConfig:
    """Return the result of `resolve_auto_values`, together with the reason for each value."""
    resolver = _create_resolver(raw_config, info, environment.has_gpu)
    # Components are selected first, because their names are tags of the other rules.
    resolve_feature_extractor(resolver, info, environment.unavailable_weights)
    resolve_backbone(resolver, environment.unavailable_weights)
    resolver.fill_from_rules("net.name")
    resolver.fill_from_rules("optim.name")
    _resolve_duration(resolver)
    _resolve_value_ranges(resolver, info)
    MODALITY_RULES[info.modality].resolve_data_values(resolver, info)
    _fix_legacy_evaluation_interval(resolver)
    _resolve_cluster_count(resolver, info.sample_count)
    _check_initial_size(resolver)
    _resolve_initial_size(resolver)
    _resolve_remaining_values(resolver)
    _resolve_duration_curves(resolver)
    return ResolvedConfig(validate_config(unflatten_config(resolver.values)), resolver.reasons)


def _create_resolver(raw_config: RawConfig, info: DatasetInfo, has_gpu: bool) -> AutoResolver:
    """Return a resolver for `raw_config`, or raise UserError if it does not suit the dataset."""
    check_data_compatibility(raw_config, info.capabilities)
    resolver = AutoResolver(
        raw_config,
        table_name=MODALITY_RULES[info.modality].table_name,
        base_tags={*info.tags, "gpu" if has_gpu else "cpu"},
        sample_count=info.sample_count,
    )
    for key, value in info.detected_values.items():
        if resolver.values.get(key) == AUTO:
            resolver.set_value(key, value, "detected in the files")
    return resolver


def _resolve_duration(resolver: AutoResolver) -> None:
    """Set `steps` from the rules, if the config has no duration."""
    if all(resolver.values[key] is None for key in DURATION_KEYS):
        steps, reason = resolver.match_rule("steps", default=1)
        resolver.set_value("steps", steps, reason)


def _resolve_value_ranges(resolver: AutoResolver, info: DatasetInfo) -> None:
    """Record the black and white levels of high-bit-depth files, and reject an unused range key."""
    for key, value_range in info.value_ranges.items():
        if resolver.values.get(key) == AUTO:
            resolver.set_value(key, list(value_range), "measured in the data")
    for key in info.unused_range_keys:
        if resolver.values.get(key, AUTO) != AUTO:
            raise UserError(f"{key} has no effect: no image has more than 8 bits. Use {key}=auto.")


def _fix_legacy_evaluation_interval(resolver: AutoResolver) -> None:
    """Evaluate at a constant interval if data.rules is under 3, as a stored sweep's jobs do."""
    if resolver.values["data.rules"] < 3 and resolver.values["every.eval"] == AUTO:
        resolver.fill_from_rules("every.eval", default=resolver.values["every.max_eval"])


def _resolve_cluster_count(resolver: AutoResolver, sample_count: int) -> None:
    """Resolve model.clusters to at most one cluster per MIN_CLUSTER_SIZE of `sample_count`."""
    if resolver.values.get("model.conditional"):
        resolver.fill_value("model.clusters", 0, "the model uses class labels")
    max_cluster_count = sample_count // MIN_CLUSTER_SIZE
    if max_cluster_count < MIN_CLUSTER_COUNT:
        max_cluster_count = 0
    resolver.fill_adjusted(
        "model.clusters",
        lambda cluster_count: min(int(cluster_count), max_cluster_count),
        "limited by the dataset size",
    )


def _check_initial_size(resolver: AutoResolver) -> None:
    """Raise UserError if an explicit grow_from conflicts with `init` or with data.size."""
    initial_size = resolver.values["grow_from"]
    if initial_size in (AUTO, None):
        return
    if resolver.values["init"]:
        raise UserError("grow_from has no effect with init=. Remove one of them.")
    final_size = resolver.values.get("data.size")
    if not final_size or Size.from_config(initial_size).area >= Size.from_config(final_size).area:
        raise UserError(
            f"grow_from={initial_size} must be smaller than data.size={final_size or 'null'}."
        )


def _resolve_initial_size(resolver: AutoResolver) -> None:
    """Set an "auto" grow_from to a reduced size if net=style trains on large photos."""
    configured_size = resolver.values.get("data.size")
    is_supported = resolver.values["net.name"] == "style" and "photos" in resolver.base_tags
    if not is_supported or not configured_size or resolver.values["init"]:
        return
    final_size = Size.from_config(configured_size)
    initial_size = final_size.scale_down(PROGRESSIVE_DOWNSCALE_FACTOR)
    is_large = final_size.resolution >= MIN_PROGRESSIVE_RESOLUTION
    if is_large and min(initial_size) in IMAGE_SIDE_RANGE:
        resolver.fill_value("grow_from", str(initial_size), "the images are large")


def _resolve_remaining_values(resolver: AutoResolver) -> None:
    """Resolve the unresolved keys other than follow_length, from the rules or the defaults."""
    # The batch size comes first, since the curves of a duration in epochs depend on it.
    resolver.fill_from_rules("batch_size")
    if not resolver.is_unresolved("optim.lr"):
        for key in NETWORK_LR_KEYS:
            resolver.fill_value(key, None, "optim.lr applies to both networks")
    if not resolver.is_unresolved("optim.weight_decay"):
        reason = "optim.weight_decay applies to both networks"
        resolver.fill_value("optim.d_weight_decay", None, reason)
    for key in list(resolver.values):
        if key != "follow_length":
            resolver.fill_from_rules(key)


def _resolve_duration_curves(resolver: AutoResolver) -> None:
    """Store in follow_length the optimizer curves to reevaluate if the run is extended."""
    curves = [curve.model_dump() for curve in resolver.curves if curve.key.startswith("optim.")]
    resolver.fill_value("follow_length", curves, "the learning rates that depend on the duration")
    values = resolver.values
    # A value that is not on its curve was set by the user, and must not follow the duration.
    values["follow_length"] = [
        curve
        for curve in values["follow_length"]
        if values.get(curve["key"])
        == DurationCurve(**curve).evaluate(values, resolver.sample_count)
    ]
