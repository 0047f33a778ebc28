"""Creation of a dataset of vectors or images from a numeric array and its labels."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from gan_cli.data.dataset import ImageDataset, SampleDataset
from gan_cli.data.normalization import NormalizedArray
from gan_cli.utils.errors import UserError
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.size import Size

MAX_CLASS_COUNT = 10_000


@dataclass(frozen=True, kw_only=True)
class ArrayImageDataset(ImageDataset):
    """Images with any number of channels, whose storage is a NormalizedArray."""

    def preprocess(self, raw_samples: Tensor) -> Tensor:
        """Convert `raw_samples`, [batch, H, W, C] in [-1, 1], to [batch, C, *size]."""
        images = raw_samples.permute(0, 3, 1, 2)
        if images.shape[2:] == self.size:
            return images
        return F.interpolate(images, self.size, mode="bilinear", antialias=True)


@dataclass(frozen=True)
class EncodedLabels:
    """The class index of each sample, and the name of each class. The default is no labels."""

    indices: np.ndarray | None = None
    classes: list[str] = field(default_factory=list)

    def compute_class_fingerprints(self) -> list[str]:
        """Return a hash of the sample indices of each class."""
        if self.indices is None:
            return []
        class_boundaries = np.bincount(self.indices).cumsum()[:-1]
        samples_by_class = np.split(self.indices.argsort(kind="stable"), class_boundaries)
        return [compute_fingerprint(sample_indices.data) for sample_indices in samples_by_class]


def encode_labels(labels: np.ndarray | None, sample_count: int, required: bool) -> EncodedLabels:
    """Convert integer or string `labels`, of shape [sample_count], to class indices.

    Labels that are not classes, such as regression targets, raise UserError if `required` is set,
    and are ignored otherwise.
    """
    if labels is None:
        return EncodedLabels()
    if labels.shape not in ((sample_count,), (sample_count, 1)):
        raise UserError(f"The labels' shape is {list(labels.shape)}, and must be [{sample_count}].")
    labels = labels.reshape(-1)
    if labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels % 1 == 0).all():
        labels = labels.astype(np.int64)
    if labels.dtype.kind in "SOT":  # bytes, objects or variable-width strings
        labels = np.array([_decode_label(label) for label in labels.tolist()], str)
    if labels.dtype.kind in "biuU":
        class_names, class_indices = np.unique(labels, return_inverse=True)
        if len(class_names) <= MAX_CLASS_COUNT:
            classes = [str(name) for name in class_names]
            return EncodedLabels(class_indices.astype(np.int64), classes)
    if required:
        raise UserError(
            f"The labels must be integers or strings, with at most {MAX_CLASS_COUNT:,} classes."
        )
    return EncodedLabels()


def _decode_label(label: object) -> str:
    return label.decode("utf-8", "backslashreplace") if isinstance(label, bytes) else str(label)


def create_vector_dataset(vectors: NormalizedArray, labels: EncodedLabels) -> SampleDataset:
    """Return a dataset of `vectors`, of shape [count, dim]."""
    return SampleDataset(
        storage=vectors,
        fingerprint=vectors.fingerprint,
        labels=labels.indices,
        classes=labels.classes,
        class_fingerprints=labels.compute_class_fingerprints(),
    )


def create_array_image_dataset(
    images: NormalizedArray, labels: EncodedLabels, size: Size | None
) -> ArrayImageDataset:
    """Return a dataset of `images`, [count, H, W, channels], resized to `size` if that is given."""
    size = size or Size(*images.shape[1:3])
    return ArrayImageDataset(
        storage=images,
        fingerprint=compute_fingerprint(f"{images.fingerprint}{size}".encode()),
        labels=labels.indices,
        classes=labels.classes,
        class_fingerprints=labels.compute_class_fingerprints(),
        size=size,
    )
