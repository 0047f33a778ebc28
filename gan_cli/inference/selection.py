"""Generating the samples that gan-sample's `n=`, `picks=` and `like=` keys select."""

import math
import re
from collections.abc import Iterator

import numpy as np
from torch import Tensor

from gan_cli.config.requests import SampleRequest
from gan_cli.inference.model import TrainedModel
from gan_cli.nets.clusters import ClusteredGenerator
from gan_cli.sampling import Labels, Sampler, latents


def generate_selected_samples(
    sampler: Sampler, request: SampleRequest, labels: Labels
) -> Iterator[Tensor]:
    """Return lazy batches of the `picks`, of variations of sample `like`, or of the first `n`.

    A batch is [batch, *sample_shape], in the generator's output range.

    The selection keys of `request` are validated immediately, before any batch is generated.
    """
    request.check_selection_keys()
    if request.picks:
        return _generate_by_indices(sampler, request, labels, request.picks)
    if request.like is not None:
        return _generate_variations(sampler, request, labels, request.like)
    return sampler.generate_batches(
        request.seed, request.n, labels, request.truncation, request.batch_size
    )


def get_sample_classes(model: TrainedModel, request: SampleRequest) -> np.ndarray | None:
    """Return the classes, [sample_count], that `request` selects, or None if `model` has none.

    Classes are integers if all their names are, and otherwise strings.
    """
    if not model.class_names:
        return None
    indices = np.array(request.picks) if request.picks else np.arange(request.n)
    if request.like is not None:
        indices = np.full(request.n, request.like)
    labels = model.sampler.cycle_labels(model.resolve_labels(request.label), indices)
    class_names = np.array(model.class_names)
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in model.class_names):
        return class_names.astype(np.int64)[labels]
    return class_names[labels]


def _generate_by_indices(
    sampler: Sampler, request: SampleRequest, labels: Labels, indices: list[int]
) -> Iterator[Tensor]:
    """Yield the samples of `request.seed` at `indices`, in batches [batch, *sample_shape]."""
    for start in range(0, len(indices), sampler.chunk_size):
        chunk_indices = indices[start : start + sampler.chunk_size]
        z, chunk_labels = sampler.get_inputs(request.seed, chunk_indices, labels)
        yield sampler.generate(z, chunk_labels, request.truncation)


def _generate_variations(
    sampler: Sampler, request: SampleRequest, labels: Labels, source_index: int
) -> Iterator[Tensor]:
    """Yield `request.n` variations of sample `source_index`, in batches [batch, *sample_shape]."""
    noise_seed = f"{request.seed} like {source_index}"
    for start in range(0, request.n, sampler.chunk_size):
        count = min(sampler.chunk_size, request.n - start)
        source_z, chunk_labels = sampler.get_inputs(request.seed, [source_index] * count, labels)
        noise = latents(noise_seed, count, sampler.shapes.latent, start)
        # The squared weights sum to 1, so z stays N(0, 1).
        z = math.sqrt(1 - request.variation**2) * source_z + request.variation * noise
        if isinstance(sampler.generator, ClusteredGenerator):
            # A different cluster would change the subject, for example to another digit.
            noise_dim = sampler.generator.noise_dim
            z[:, noise_dim:] = source_z[:, noise_dim:]
        yield sampler.generate(z, chunk_labels, request.truncation)
