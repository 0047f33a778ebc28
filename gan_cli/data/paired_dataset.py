"""A dataset of input images and their target images."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from torch import Tensor

from gan_cli.data.dataset import Batch, ImageDataset
from gan_cli.images.page_traits import MAX_LABEL_COLORS, detect_label_map

LABEL_MAP_CHECK_COUNT = 16  # targets that must look like label maps for a palette to be extracted


@dataclass(frozen=True)
class PairedDataset:
    """Pairs of an input, of domain "a", and a target, of domain "b".

    Attributes:
        targets: The target images.
        inputs: The input images, at the same positions as their targets. It is None if
            `input_filter` is set.
        input_filter: A function that computes the inputs from the targets.
    """

    targets: ImageDataset
    inputs: ImageDataset | None = None
    input_filter: Callable[[Tensor], Tensor] | None = None

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def domains(self) -> dict[str, ImageDataset]:
        """The datasets that are read from files, by domain, with the targets first."""
        if self.inputs is None:
            return {"b": self.targets}
        return {"b": self.targets, "a": self.inputs}

    def select_subset(self, positions: np.ndarray) -> "PairedDataset":
        """Return the pairs at `positions`, in that order."""
        subsets = {
            domain: replace(dataset, subset_indices=dataset.indices[positions])
            for domain, dataset in self.domains.items()
        }
        return replace(self, targets=subsets["b"], inputs=subsets.get("a"))

    def add_derived_inputs(self, batch: Batch) -> Batch:
        """Return `batch` with "a" computed from "b", or unchanged if the inputs are files."""
        if self.input_filter is None:
            return batch
        return {"a": self.input_filter(batch["b"])} | batch

    def load_pairs(self, positions: np.ndarray) -> Batch:
        """Return the pairs at `positions` as "a" and "b", each [count, channels, height, width]."""
        batch = {
            domain: dataset.load_samples(dataset.indices[positions])
            for domain, dataset in self.domains.items()
        }
        return self.add_derived_inputs(batch)

    def iter_batches(self, max_count: int) -> Iterator[Batch]:
        """Yield the first `max_count` pairs, in batches that bound memory use."""
        for positions in self.targets.split_into_chunks(np.arange(min(max_count, len(self)))):
            yield self.load_pairs(positions)

    def extract_palette(self) -> list[list[int]]:
        """Return the sorted colors of the targets if they are label maps, or else an empty list."""
        resolution = self.targets.size.resolution
        colors: set[tuple[int, ...]] = set()
        for position, index in enumerate(self.targets.indices):
            image = Image.fromarray(self.targets.storage[index].squeeze())
            if position < LABEL_MAP_CHECK_COUNT and not detect_label_map(image, resolution):
                return []
            color_counts = image.getcolors(MAX_LABEL_COLORS)
            if not color_counts:
                return []
            colors |= {tuple(np.atleast_1d(color).tolist()) for _, color in color_counts}
            if len(colors) > MAX_LABEL_COLORS:
                return []
        return [list(color) for color in sorted(colors)]
