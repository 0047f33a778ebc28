"""The "auto" values of image datasets that depend on the resolution or the number of images."""

import math

from gan_cli.config.auto.resolver import AutoResolver
from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.utils.size import Size, get_chunk_size

# Datasets with fewer images than these use each augmentation. See docs/benchmarks.md.
DIFFAUGMENT_THRESHOLD = 300
ADA_THRESHOLD = 5000
# The training samples between two evaluations, per sample that an evaluation generates.
TRAINING_SAMPLES_PER_SCORE_SAMPLE = 6
MAX_EVALUATION_IMAGES = 256  # The images of each domain that a translation score uses.
RESOLUTION_REASON = "scaled to the image size"


def get_score_sample_count(resolution: int, judge: str = "patches") -> int:
    """Return the number of images that a run generates for one score.

    Args:
        resolution: The side of a square with the area of one image, in pixels.
        judge: The feature extractor of the score, "patches" or "dinov2".
    """
    if judge == "dinov2" or resolution > 256:
        return 256
    return 2048 if resolution <= 64 else 512


def resolve_image_values(resolver: AutoResolver, info: DatasetInfo) -> None:
    """Resolve the batch size, nets, augmentation and intervals for one domain of images."""
    size = _get_image_size(info)
    # The limit is 32 up to a resolution of 128, and then halves as the resolution doubles.
    max_batch_size = 2 ** math.floor(math.log2(4096 / max(128, size.resolution)))
    _scale_to_dataset(resolver, info, max_batch_size)
    if info.sample_count < DIFFAUGMENT_THRESHOLD:
        augmentation = "diffaugment"
    elif info.sample_count < ADA_THRESHOLD:
        augmentation = "ada"
    else:
        augmentation = "none"
    resolver.fill_from_rules("augment.name", default=augmentation)
    _resolve_intervals(resolver, size, _count_samples_between_scores(resolver, size))


def resolve_paired_values(resolver: AutoResolver, info: DatasetInfo) -> None:
    """Resolve the batch size, nets, augmentation and intervals for paired translation."""
    size = _get_image_size(info)
    resolver.fill_value("augment.name", "none", "the pairs need no augmentation")
    if resolver.values.get("data.derive"):
        resolver.fill_value("data.mirror", True, "a flip cannot change the task of derived pairs")
    _scale_to_dataset(resolver, info, _get_max_translation_batch_size(size))
    scored_pair_count = min(info.evaluation_sample_count, MAX_EVALUATION_IMAGES)
    _resolve_intervals(resolver, size, 4000 * max(1, scored_pair_count / 100))


def resolve_unpaired_values(resolver: AutoResolver, info: DatasetInfo) -> None:
    """Resolve the data-dependent "auto" values in `resolver` for unpaired translation."""
    size = _get_image_size(info)
    _scale_to_dataset(resolver, info, _get_max_translation_batch_size(size))
    # A translation run sees too few images for ADA's probability to ramp up.
    augmentation = "diffaugment" if info.min_domain_sample_count < ADA_THRESHOLD else "none"
    resolver.fill_from_rules("augment.name", default=augmentation)
    if resolver.values["judge"] == "dinov2":
        _resolve_intervals(resolver, size, samples_between_scores=8000)
    else:
        _resolve_intervals(resolver, size, _count_samples_between_scores(resolver, size))
    if info.get_domain("a").channels != info.get_domain("b").channels:
        resolver.fill_value("model.identity", 0.0, "the domains have different channel counts")
    resolver.fill_adjusted(
        "model.pool",
        lambda pool_size: get_chunk_size(info.sample_shape, pool_size),
        RESOLUTION_REASON,
    )


def _get_image_size(info: DatasetInfo) -> Size:
    _, height, width = info.sample_shape
    return Size(height, width)


def _get_max_translation_batch_size(size: Size) -> int:
    """Return the batch size limit of translation nets, which operate at full resolution."""
    return max(1, min(32, 2**19 // size.area))


def _scale_to_dataset(resolver: AutoResolver, info: DatasetInfo, max_batch_size: int) -> None:
    """Resolve the batch size, the net sizes and the regularization for the dataset.

    `max_batch_size` applies above a resolution of 64.
    """
    resolution = _get_image_size(info).resolution
    # A larger image takes more memory, and has more pixels to average the gradient over.
    batch_limit = 256 if resolution <= 64 else max_batch_size
    resolver.fill_adjusted(
        "batch_size", lambda batch_size: min(batch_size, batch_limit), RESOLUTION_REASON
    )
    max_full_width_resolution = 128 if "gpu" in resolver.base_tags else 48
    has_scalable_width = resolver.values["net.name"] not in ("mlp", "style")
    if resolution > max_full_width_resolution and has_scalable_width:
        resolver.fill_adjusted(
            "net.width", lambda width: min(width, max(16, width // 2)), RESOLUTION_REASON
        )
    # The backbone was not trained on smaller inputs, and larger ones are slow.
    resolver.fill_from_rules("backbone.size", default=min(max(3 * resolution // 4, 64), 128))
    _scale_regularization(resolver, resolution, info.sample_count)


def _scale_regularization(resolver: AutoResolver, resolution: int, sample_count: int) -> None:
    """Resolve the penalty weight, the pairing weight and the weight decay for the dataset."""
    has_r1_penalty = resolver.values["penalty.name"] in ("r1", "r1_r2")
    if has_r1_penalty and resolution > 32 and resolver.values["backbone.name"] == "none":
        # The same change of an image has a smaller gradient norm when it spans more pixels.
        resolver.fill_adjusted(
            "penalty.weight", lambda weight: round(weight * resolution / 32, 2), RESOLUTION_REASON
        )
    if resolution > 64 and resolver.is_unresolved("optim.weight_decay"):
        # The discriminator gets more information from each image, so it overfits sooner.
        factor = min(2, resolution / 64)
        resolver.fill_adjusted(
            "model.pairing", lambda weight: round(factor * weight, 2), RESOLUTION_REASON
        )
        resolver.fill_adjusted(
            "optim.d_weight_decay",
            lambda decay: round(factor**1.3 * decay, 1) if decay else decay,
            RESOLUTION_REASON,
        )
    if resolver.values["net.name"] == "patch":
        # Weight decay counters overfitting, which a larger dataset prevents by itself.
        decay_factor = min(1, 5000 / sample_count)
        resolver.fill_adjusted(
            "optim.weight_decay",
            lambda decay: round(decay_factor * decay, 3),
            "scaled to the number of images",
        )


def _count_samples_between_scores(resolver: AutoResolver, size: Size) -> float:
    """Return the number of training samples between two evaluations, for images of `size`.

    It is chosen so that evaluation takes a few percent of the run's time.
    """
    feature_extractor = resolver.values["judge"]
    if feature_extractor != "dinov2":
        score_sample_count = get_score_sample_count(size.resolution, feature_extractor)
        return TRAINING_SAMPLES_PER_SCORE_SAMPLE * score_sample_count
    if resolver.values["backbone.name"] != "none":
        return 16_000
    return 48_000 * min(4, 64**2 / size.area)


def _resolve_intervals(resolver: AutoResolver, size: Size, samples_between_scores: float) -> None:
    """Resolve the `every` section. every.max_eval is a multiple of 500 steps."""
    eval_interval = 500 * math.ceil(samples_between_scores / resolver.values["batch_size"] / 500)
    # A GPU makes the steps on small images about 10 times faster, but not the writing of files.
    speedup = 10 if "gpu" in resolver.base_tags and size.resolution <= 64 else 1
    intervals = {"log": 50, "sample": 250, "max_eval": eval_interval, "checkpoint": 2000}
    for name, interval in intervals.items():
        resolver.fill_from_rules(f"every.{name}", default=interval * speedup)
