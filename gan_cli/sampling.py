"""Reproducible sampling from a generator: a seed and an index always give the same sample."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from gan_cli.nets import Shapes
from gan_cli.nets.style import StyleGenerator
from gan_cli.nets.translation import Translator
from gan_cli.utils.seeds import create_rng
from gan_cli.utils.size import get_chunk_size

LATENT_BLOCK_SIZE = 256  # Each block of this many latents has its own random number generator.
MEAN_STYLE_SAMPLE_COUNT = 4096
BATCH_NORM_CHUNK_COUNT = 8  # The number of forward passes that calibrate batch norm.

# The class indices that consecutive samples cycle through. None selects all classes.
Labels = Sequence[int] | np.ndarray | None


def latents(seed: int | str, count: int, length: int, start: int = 0) -> Tensor:
    """Return the latents [count, length] of the samples of `seed`, from index `start` on."""
    first_block = start // LATENT_BLOCK_SIZE
    last_block = (start + count - 1) // LATENT_BLOCK_SIZE
    blocks = [
        torch.randn(LATENT_BLOCK_SIZE, length, generator=create_rng(seed, "z", block_index))
        for block_index in range(first_block, last_block + 1)
    ]
    offset = start % LATENT_BLOCK_SIZE
    return torch.cat(blocks)[offset : offset + count]


def _select_chunk_size(generator: nn.Module, shapes: Shapes) -> int:
    """Return the inference batch size of `generator`, which is smaller for larger `shapes`."""
    if shapes.is_vector:
        chunk_size = 2048
    elif shapes.picture.resolution <= 32:
        chunk_size = 128
    elif shapes.picture.resolution <= 128:
        chunk_size = 32
    else:
        chunk_size = 8
    chunk_size = max(4, get_chunk_size(shapes.sample_shape, chunk_size))
    if isinstance(generator, Translator):  # Translators keep activations at full resolution.
        chunk_size //= 4
    return chunk_size


class Sampler:
    """Runs a generator for inference, always at the same batch size.

    Kernels round differently at different batch sizes, so every forward pass has exactly
    `chunk_size` samples.

    Args:
        generator: It is modified in place: it is put in eval mode, and its batch norm statistics
            are recomputed.
        shapes: The shapes of the generator's inputs and outputs.
        class_counts: The number of training samples in each class. Empty means balanced classes.
    """

    def __init__(
        self, generator: nn.Module, shapes: Shapes, class_counts: Sequence[int] = ()
    ) -> None:
        self.generator = generator.eval()
        self.shapes = shapes
        self.device = next(generator.parameters()).device
        self.chunk_size = _select_chunk_size(generator, shapes)
        self._calibrate_batch_norm(class_counts or [1] * max(1, shapes.classes))

    @torch.no_grad()
    def generate(self, z: Tensor, labels: np.ndarray, truncation: float = 1.0) -> Tensor:
        """Return samples [batch, *sample_shape] for `z` [batch, latent] and `labels` [batch].

        Images are in [-1, 1]. An unconditional generator ignores `labels`.

        A `truncation` below 1 moves a StyleGAN's styles toward the mean style of their class. For
        any other generator it scales `z`.
        """
        label_args = [torch.as_tensor(labels)] if self.shapes.classes else []
        generator = self.generator
        if truncation == 1 or not isinstance(generator, StyleGenerator):
            return self.apply_in_chunks(generator, [truncation * z, *label_args])

        def generate_truncated(*inputs: Tensor) -> Tensor:
            return generator.synthesis(self.compute_styles(*inputs, truncation=truncation))

        return self.apply_in_chunks(generate_truncated, [z, *label_args])

    def compute_styles(self, z: Tensor, *labels: Tensor, truncation: float = 1.0) -> Tensor:
        """Map `z` [batch, latent] to a StyleGAN's truncated styles [batch, layers, style_dim]."""
        assert isinstance(self.generator, StyleGenerator)
        w = self.generator.mapping(z, *labels)
        if truncation != 1:
            mean_style = self.mean_styles[labels[0]] if labels else self.mean_styles[0]
            w = torch.lerp(mean_style, w, truncation)
        return self.generator.styles(w)

    @functools.cached_property
    def mean_styles(self) -> Tensor:
        """A StyleGAN's mean style of each class, [max(1, classes), style_dim]."""
        assert isinstance(self.generator, StyleGenerator)
        z = latents("mean style", MEAN_STYLE_SAMPLE_COUNT, self.shapes.latent).to(self.device)
        labels = torch.arange(max(1, self.shapes.classes), device=self.device)
        return torch.stack(
            [self.generator.mapping(z, label.expand(len(z))).mean(0) for label in labels]
        )

    @torch.no_grad()
    def translate(self, images: Tensor, target_domain: str) -> Tensor:
        """Translate `images` [batch, channels, height, width] in [-1, 1] to `target_domain`.

        `target_domain` is "a" or "b". The result has the same height and width.
        """
        return self.apply_in_chunks(lambda chunk: self.generator(chunk, target_domain), [images])

    def apply_in_chunks(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> Tensor:
        """Return `function(*inputs)`, computed on the device `chunk_size` rows at a time.

        Each of `inputs`, and the result, is [rows, ...]. The last chunk is padded by repeating its
        last row, and the padding is dropped.
        """
        row_count = len(inputs[0])
        outputs = []
        for start in range(0, row_count, self.chunk_size):
            indices = torch.arange(start, start + self.chunk_size).clamp(max=row_count - 1)
            outputs.append(function(*(tensor[indices].to(self.device) for tensor in inputs)))
        return torch.cat(outputs)[:row_count]

    def generate_batches(
        self,
        seed: int | str,
        count: int,
        labels: Labels = None,
        truncation: float = 1.0,
        batch_size: int = 1,
    ) -> Iterator[Tensor]:
        """Yield the samples of `seed` with indices 0 to `count` - 1, cycling through `labels`.

        Each batch is [batch, *sample_shape]. `batch_size` is limited by the sample size, then
        rounded up to a multiple of `chunk_size`.
        """
        batch_size = get_chunk_size(self.shapes.sample_shape, batch_size)
        batch_size = math.ceil(batch_size / self.chunk_size) * self.chunk_size
        for start in range(0, count, batch_size):
            indices = np.arange(start, min(start + batch_size, count))
            z = latents(seed, len(indices), self.shapes.latent, start)
            yield self.generate(z, self.cycle_labels(labels, indices), truncation)

    def get_inputs(
        self, seed: int, indices: Sequence[int], labels: Labels = None
    ) -> tuple[Tensor, np.ndarray]:
        """Return z [count, latent] and labels [count] of the samples of `seed` at `indices`."""
        z = torch.cat([latents(seed, 1, self.shapes.latent, index) for index in indices])
        return z, self.cycle_labels(labels, np.asarray(indices))

    def cycle_labels(self, labels: Labels, indices: np.ndarray) -> np.ndarray:
        """Return the labels [count] of the samples at `indices`, cycling through `labels`."""
        cycle = np.arange(max(1, self.shapes.classes)) if labels is None else np.asarray(labels)
        return cycle[indices % len(cycle)]

    def _calibrate_batch_norm(self, class_counts: Sequence[int]) -> None:
        """Recompute batch norm statistics on samples whose classes follow `class_counts`.

        The stored statistics describe the trained weights, not their EMA.
        """
        layers = [
            layer
            for layer in self.generator.modules()
            if isinstance(layer, nn.modules.batchnorm._BatchNorm)
        ]
        if not layers:
            return
        for layer in layers:
            layer.reset_running_stats()
            layer.momentum = None  # Selects a cumulative average over the batches.
            layer.train()
        # Class frequencies must match those of training, or the outputs of every class shift.
        sample_count = BATCH_NORM_CHUNK_COUNT * self.chunk_size
        permutation = torch.randperm(sample_count, generator=create_rng(0, "labels")).numpy()
        quantiles = (permutation + 0.5) / sample_count
        labels = np.searchsorted(np.cumsum(class_counts) / sum(class_counts), quantiles)
        for _ in self.generate_batches("batch norm", sample_count, labels):
            pass  # The forward passes update the running statistics.
        self.generator.eval()
