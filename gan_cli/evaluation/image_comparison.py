"""gan-eval's comparison of images with real data: FID, KID, precision, recall and memorization."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gan_cli.config.requests import EvaluationRequest
from gan_cli.data.dataset import ImageDataset
from gan_cli.evaluation.records import RecordWriter
from gan_cli.evaluation.reference_data import ReferenceImages
from gan_cli.images.display import render_pixels, to_photo_channels
from gan_cli.images.grids import make_grid
from gan_cli.images.marker import save_png
from gan_cli.inference.model import TrainedModel
from gan_cli.metrics.descriptions import EVALUATION_METRIC_DESCRIPTIONS
from gan_cli.metrics.diagnosis import is_memorizing
from gan_cli.metrics.dinov2 import get_input_resolution
from gan_cli.metrics.feature_cache import get_cached_features
from gan_cli.metrics.feature_extractors import (
    FeatureExtractor,
    load_dinov2_extractor,
    load_inception_extractor,
)
from gan_cli.metrics.fidelity import (
    MIN_FID_SAMPLE_COUNT,
    MIN_SAMPLE_COUNT,
    compute_fidelity_metrics,
)
from gan_cli.metrics.memorization import (
    MemorizationDetector,
    create_thumbnails,
    get_memorization_detector,
)
from gan_cli.sampling import Sampler
from gan_cli.utils.devices import select_device
from gan_cli.utils.errors import UserError, require_extra
from gan_cli.utils.files import create_output_directory, to_absolute_path
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger
from gan_cli.utils.size import get_chunk_size

BATCH_SIZE = 256
FULL_RESOLUTION = 224  # DINOv2's input resolution with full=true
MAX_NEIGHBOR_QUERIES = 256  # samples for which the nearest real images are searched
NEIGHBOR_GRID_COLUMNS = 12
RECORDED_PACKAGES = ("gan-train", "torch", "torch-fidelity")


@dataclass(frozen=True)
class ImageStream:
    """A sequence of images that can be iterated repeatedly without being kept in memory.

    Attributes:
        image_count: The total number of images.
        iter_batches: Returns the images in batches, [batch, channels, height, width] in [-1, 1].
    """

    image_count: int
    iter_batches: Callable[[], Iterable[Tensor]]

    @classmethod
    def from_model(
        cls, model: TrainedModel, request: EvaluationRequest, real_images: ImageDataset
    ) -> "ImageStream":
        """Return a stream of `request.sample_count` samples of `model`.

        A conditional model uses the class proportions of `real_images`, if the class counts match.
        """
        image_count = request.sample_count
        labels = None
        if model.config.model.conditional and len(real_images.classes) == len(model.class_names):
            labels = real_images.sample_labels(image_count)
        return cls(
            image_count,
            lambda: model.sampler.generate_batches(
                request.seed, image_count, labels, batch_size=BATCH_SIZE
            ),
        )

    @classmethod
    def from_dataset(cls, images: ImageDataset, request: EvaluationRequest) -> "ImageStream":
        """Return a random subset of `images`, with the count and seed of `request`."""
        indices = images.sample_indices(request.sample_count, request.seed)
        return cls(len(indices), lambda: images.iter_chunks(indices, BATCH_SIZE))

    def translate_images(self, sampler: Sampler, target_domain: str) -> "ImageStream":
        """Return the stream of these images' translations to `target_domain`."""
        return ImageStream(
            self.image_count,
            lambda: (sampler.translate(batch, target_domain) for batch in self.iter_batches()),
        )


class _NeighborSearchResult(NamedTuple):
    """The fraction of samples that are copies, and a grid of samples with their neighbors."""

    memorization_rate: float
    grid: Image.Image


def compare_images(
    fake_images: ImageStream,
    reference: ReferenceImages,
    request: EvaluationRequest,
    record_writer: RecordWriter,
    mean_error: float | None = None,
) -> dict[str, Any]:
    """Score `fake_images` against `reference`, and return the saved record.

    A grid of samples and their nearest real images is saved beside the record. `mean_error` is
    that of a paired translation, if it has been measured.
    """
    real_images = reference.target_images
    extractor = _load_extractor(request, real_images)
    # Fail before the slow extraction if the directory cannot be created.
    create_output_directory(record_writer.directory)
    real_indices = real_images.sample_indices(request.sample_count, request.seed)
    fake_count = fake_images.image_count
    real_count = len(real_indices)
    if min(fake_count, real_count) < MIN_SAMPLE_COUNT:
        raise UserError(
            f"Scoring needs at least {MIN_SAMPLE_COUNT} images in each set, but there are "
            f"{fake_count} generated and {real_count} real images."
        )
    split_name = "held-out" if reference.is_holdout else "real"
    logger.info(
        f"Comparing {fake_count:,} images with {real_count:,} {split_name} images, "
        f"at {real_images.size} px."
    )

    description = real_images.description
    fake_batches = (to_photo_channels(batch, description) for batch in fake_images.iter_batches())
    fake_features = extractor(fake_batches, fake_count)
    real_features = _get_real_features(extractor, real_images, real_indices)
    metrics = compute_fidelity_metrics(fake_features, real_features, request.seed)
    baseline = _compute_real_baseline(extractor, reference, real_features, fake_count, request.seed)
    feature_distances = torch.cdist(fake_features[:MAX_NEIGHBOR_QUERIES], real_features)
    feature_neighbors = real_indices[feature_distances.argmin(1).numpy()]
    neighbor_search = _find_neighbors(fake_images, reference, feature_neighbors)
    metrics["copies"] = neighbor_search.memorization_rate

    data_section = reference.config.model_dump(exclude_unset=True)
    fit = dict(reference.config).get("fit", "crop")
    results = metrics | {
        "floor": baseline,
        "extractor": request.features,
        "weights": extractor.weights_source,
        "fake_count": fake_count,
        "real_count": real_count,
        "held_out": reference.is_holdout,
        "real": data_section | {"fingerprint": real_images.fingerprint},
        "resizing": f"{fit} to {real_images.size} px, 8 bits, then {extractor.resize_description}",
        "versions": {name: version(name) for name in RECORDED_PACKAGES},
    }
    summary_lines = [*_format_metrics(metrics, baseline), *_format_caveats(metrics, request)]
    if mean_error is not None:
        results["mean_error"] = mean_error
        summary_lines.insert(0, f"Mean error {mean_error:.3g}% of the targets' range")
    record = record_writer.write_record(request.features, results, summary_lines)
    grid_path = record.path.with_suffix(".png")
    save_png(neighbor_search.grid, grid_path)
    logger.info(f"Nearest    {format_path(grid_path)}")
    logger.info(f"{'':11}(samples; below them, the nearest real image by pixels, then by features)")
    return record.content


def _load_extractor(request: EvaluationRequest, real_images: ImageDataset) -> FeatureExtractor:
    """Return the feature extractor that `request` selects, at a resolution for `real_images`."""
    require_extra("eval", "torch_fidelity")
    device = select_device(request.device)
    weights_path = to_absolute_path(request.weights) if request.weights else None
    if request.features == "inception":
        request.reject_keys(["full"], "with features=inception, which always uses full resolution")
        return load_inception_extractor(device, weights_path)
    if request.full:
        return load_dinov2_extractor(device, weights_path, FULL_RESOLUTION)
    resolution = get_input_resolution(real_images.size.resolution)
    return load_dinov2_extractor(device, weights_path, resolution)


def _get_real_features(
    extractor: FeatureExtractor, images: ImageDataset, indices: np.ndarray
) -> Tensor:
    """Return the features, [count, dim], of `images` at `indices`, using the disk cache."""
    chunks = images.iter_chunks(indices, BATCH_SIZE)
    batches = (to_photo_channels(chunk, images.description) for chunk in chunks)
    return get_cached_features(
        lambda: extractor(batches, len(indices)),
        (extractor.fingerprint, extractor.resize_description, extractor.device.type),
        images,
        indices,
    )


def _compute_real_baseline(
    extractor: FeatureExtractor,
    reference: ReferenceImages,
    real_features: Tensor,
    fake_count: int,
    seed: int,
) -> dict[str, Any]:
    """Return the metrics of up to `fake_count` other real images, scored as if generated.

    If there are too few other images, two halves of `real_features` are compared instead. If those
    are too small as well, the result is empty.
    """
    used_count = 0 if reference.is_holdout else len(real_features)
    unused_indices = reference.train_images.sample_indices(used_count + fake_count, seed)
    unused_indices = unused_indices[used_count:]
    if len(unused_indices) >= max(MIN_SAMPLE_COUNT, len(real_features) // 2):
        query_features = _get_real_features(extractor, reference.train_images, unused_indices)
        target_features = real_features
    elif len(real_features) >= 2 * MIN_SAMPLE_COUNT:
        query_features, target_features = real_features.chunk(2)
    else:
        return {}
    metrics = compute_fidelity_metrics(query_features, target_features, seed)
    return {**metrics, "counts": [len(query_features), len(target_features)]}


def _find_neighbors(
    fake_images: ImageStream, reference: ReferenceImages, feature_neighbors: np.ndarray
) -> _NeighborSearchResult:
    """Return the memorization rate of the first `fake_images`, and a grid of their neighbors.

    `feature_neighbors` holds each sample's nearest image by features, as an index into
    `reference.target_images`.
    """
    target_images = reference.target_images
    # The limit on pixels is that of four chunks.
    query_count = 4 * get_chunk_size(target_images.sample_shape, MAX_NEIGHBOR_QUERIES // 4)
    all_samples = (sample.cpu() for batch in fake_images.iter_batches() for sample in batch)
    samples = torch.stack(
        list(itertools.islice(all_samples, max(NEIGHBOR_GRID_COLUMNS, query_count)))
    )

    searched_images = reference.memorization_images
    if searched_images.sample_shape != target_images.sample_shape:
        searched_images = target_images
    detector = get_memorization_detector(searched_images)
    if detector is None:
        searched_images = target_images
        detector = MemorizationDetector(target_images)
    thumbnails = create_thumbnails(samples, searched_images.description)
    distance_ratios, pixel_neighbors = detector.find_nearest(thumbnails)

    # The grid starts with the likeliest copies, and continues with the other samples in order.
    likeliest_copies = distance_ratios.argsort()[: NEIGHBOR_GRID_COLUMNS // 2].tolist()
    other_samples = [index for index in range(len(samples)) if index not in likeliest_copies]
    columns = [*likeliest_copies, *other_samples][:NEIGHBOR_GRID_COLUMNS]
    rows = [
        samples[columns],
        searched_images.load_samples(pixel_neighbors[columns]),
        target_images.load_samples(feature_neighbors[columns]),
    ]
    return _NeighborSearchResult(
        memorization_rate=float((distance_ratios < detector.threshold).float().mean()),
        grid=make_grid(render_pixels(torch.cat(rows), target_images.description), len(columns)),
    )


def _format_metrics(metrics: Mapping[str, Any], baseline: Mapping[str, Any]) -> list[str]:
    """Return one console line for each available metric, with its real-data `baseline`."""
    lines = []
    for name, description in EVALUATION_METRIC_DESCRIPTIONS.items():
        if metrics.get(name) is None:
            continue
        line = f"{description.title:<11}{metrics[name]:<8.4g} ({description.explanation})"
        if baseline.get(name) is not None:
            line += f"; real images score {baseline[name]:.3g}"
        lines.append(line)
    return lines


def _format_caveats(metrics: Mapping[str, Any], request: EvaluationRequest) -> list[str]:
    """Return console lines with the caveats that apply to `metrics` and `request`."""
    lines = []
    if is_memorizing(metrics):
        lines.append("Memorization improves the other metrics, so they are unreliable here.")
    if metrics["fid"] is None:
        lines.append(
            f"Too few images for FID, which needs {MIN_FID_SAMPLE_COUNT:,} in each set. Use KID."
        )
    if request.features == "inception":
        lines.append("Precision and recall use Inception features, but papers use VGG-16 features.")
        return lines
    lines.append("These metrics use DINOv2 features. Papers use features=inception.")
    if not request.full:
        lines.append(f"full=true uses more images, at {FULL_RESOLUTION} px.")
    return lines
