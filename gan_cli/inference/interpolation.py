"""Latent interpolation: looping animations through random latents or through chosen samples."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gan_cli.inference.latent_space import LatentSpace
from gan_cli.nets.clusters import ClusteredGenerator
from gan_cli.sampling import Labels, Sampler, latents

FRAMES_PER_KEYFRAME = 30


def interpolate_random_latents(
    sampler: Sampler,
    *,
    seed: int,
    sample_count: int,
    labels: Labels,
    truncation: float,
    frame_count: int,
) -> Iterator[Tensor]:
    """Yield `frame_count` batches, in which each sample follows a closed loop of random latents.

    A batch has shape [sample_count, channels, height, width].
    """
    generator = sampler.generator
    keyframe_count = max(2, frame_count // FRAMES_PER_KEYFRAME)
    keyframes = latents(seed, keyframe_count * sample_count, sampler.shapes.latent)
    keyframes = keyframes.view(keyframe_count, sample_count, -1)
    sample_labels = sampler.cycle_labels(labels, np.arange(sample_count))
    for frame_index in range(frame_count):
        keyframe_index, fraction = divmod(frame_index * keyframe_count / frame_count, 1)
        start_z = keyframes[int(keyframe_index)]
        end_z = keyframes[(int(keyframe_index) + 1) % keyframe_count]
        # Linear interpolation would shrink z halfway. With cos² + sin² = 1, z stays N(0, 1).
        angle = fraction * math.pi / 2
        z = math.cos(angle) * start_z + math.sin(angle) * end_z
        if isinstance(generator, ClusteredGenerator):
            z[:, : generator.noise_dim] *= truncation
            yield sampler.apply_in_chunks(generator.generate_with_soft_clusters, [z])
        else:
            yield sampler.generate(z, sample_labels, truncation)


def interpolate_keyframes(
    latent_space: LatentSpace, keyframes: Tensor, frame_count: int
) -> Iterator[Tensor]:
    """Yield frames [1, channels, height, width] that visit each keyframe and return to the first.

    `keyframes` are latent codes of shape [count, layers, code_dim]. Cosine easing slows the
    motion near each of them.
    """
    all_positions = torch.arange(frame_count) * len(keyframes) / frame_count
    for positions in all_positions.split(latent_space.sampler.chunk_size):
        start_indices = positions.long()
        end_indices = (start_indices + 1) % len(keyframes)
        weights = (1 - torch.cos(torch.pi * positions.frac())) / 2
        codes = torch.lerp(
            keyframes[start_indices], keyframes[end_indices], weights.to(keyframes).view(-1, 1, 1)
        )
        yield from latent_space.generate_images(codes).split(1)
