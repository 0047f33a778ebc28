"""Resolution of `judge` and `backbone`, which depend on the availability of pretrained weights."""

from collections.abc import Mapping

from gan_cli.config.auto.resolver import AutoResolver, RuleMatch
from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.field_types import AUTO
from gan_cli.utils.errors import UserError
from gan_cli.utils.log import logger

DOWNLOADED_BACKBONES = ("resnet18", "resnet50")


def should_use_dinov2(resolver: AutoResolver, info: DatasetInfo) -> bool:
    """Return whether the score uses DINOv2 features, provided that their weights are available."""
    feature_extractor = resolver.values["judge"]
    if feature_extractor == "patches" or (feature_extractor == AUTO and not info.is_photographic):
        return False
    if info.get_domain("b").is_label_map:
        raise UserError(
            "judge=dinov2 does not apply to label maps, which are scored by IoU. Use judge=auto."
        )
    if not info.domains and info.channels not in (1, 3, 4):
        raise UserError(
            f"judge=dinov2 requires 1, 3 or 4 channels, got {info.channels}. Use judge=auto."
        )
    return True


def resolve_feature_extractor(
    resolver: AutoResolver, info: DatasetInfo, unavailable_weights: Mapping[str, str]
) -> None:
    """Resolve `judge`. Without DINOv2's weights, "auto" falls back to patches with a warning."""
    if not should_use_dinov2(resolver, info):
        resolver.fill_value("judge", "patches", "the samples are not photos")
        return
    if "dinov2" not in unavailable_weights:
        resolver.fill_value("judge", "dinov2", "the samples are photos")
        return
    cause = unavailable_weights["dinov2"]
    if resolver.values["judge"] != AUTO:
        raise UserError(
            f"judge=dinov2 requires pretrained weights, and {cause}. Run once with network access, "
            "or copy the directory .cache/huggingface from a machine that has the weights."
        )
    logger.warning(
        "Falling back to the weaker score, judge=patches, which can rank smooth images above "
        f"realistic ones: {cause}."
    )
    resolver.fill_value("judge", "patches", "DINOv2's weights are unavailable")


def select_backbone(resolver: AutoResolver) -> RuleMatch:
    """Return the backbone's name and the reason for it, assuming that its weights are available."""
    if resolver.values["backbone.name"] != AUTO:
        return RuleMatch(resolver.values["backbone.name"], "it is set explicitly")
    match = resolver.match_rule("backbone.name", default="none")
    if match.value != "none":
        return match
    if resolver.values.get("backbone.weights"):
        return RuleMatch("resnet18", "backbone.weights is set")
    for key in ("backbone.size", "backbone.width"):
        if resolver.values[key] != AUTO:
            raise UserError(f"{key} has no effect without a backbone. Add backbone=resnet18.")
    return match


def is_download_required(resolver: AutoResolver, backbone_name: str) -> bool:
    """Return whether the weights of `backbone_name` come from the hub rather than a local file."""
    return backbone_name in DOWNLOADED_BACKBONES and not resolver.values.get("backbone.weights")


def resolve_backbone(resolver: AutoResolver, unavailable_weights: Mapping[str, str]) -> None:
    """Resolve `backbone`. "auto" falls back to none if its choice is in `unavailable_weights`."""
    name, reason = select_backbone(resolver)
    if not (is_download_required(resolver, name) and name in unavailable_weights):
        resolver.fill_value("backbone.name", name, reason)
        return
    cause = unavailable_weights[name]
    fix = "Copy model.safetensors from that page to this machine, and add backbone.weights=FILE."
    if resolver.values["backbone.name"] != AUTO:
        raise UserError(f"backbone={name} requires pretrained weights, and {cause}. {fix}")
    logger.warning(
        f"Training without a backbone, which converges much more slowly on photos: {cause}. {fix}"
    )
    resolver.fill_value("backbone.name", "none", "its weights are unavailable")
