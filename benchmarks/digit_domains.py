"""Two unpaired domains with known labels: plain digits, and other digits in color on photos."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.common import get_benchmark_cache_directory
from gan_cli.data.image_folder import load_image_folder
from gan_cli.data.standard_datasets import load_train_split
from gan_cli.images.conversion import pixels_to_image, quantize_images
from gan_cli.images.decode import DecodeOptions
from gan_cli.utils.size import Size

DOMAIN_SIZE = 30_000
HOLDOUT_COUNT = 2000  # The last images of each domain are the test set.
TRAIN_COUNT = 5000  # The first images of each domain train the translators.


@dataclass(frozen=True)
class DigitDomain:
    """Images [count, 3, 28, 28] in [-1, 1], and the digit [count] that each shows."""

    images: Tensor
    labels: Tensor


@functools.cache
def create_digit_domains(root: Path, photo_directory: Path) -> dict[str, DigitDomain]:
    """Return domain "a" of white digits on black, and domain "b" of colored digits on photos."""
    mnist = load_train_split("mnist", root, Size.from_config(28))
    digits = mnist.load_samples(np.arange(2 * DOMAIN_SIZE))
    labels = torch.tensor(mnist.labels[: 2 * DOMAIN_SIZE])

    cache_directory = get_benchmark_cache_directory() / "images"
    photos = load_image_folder(
        photo_directory, DecodeOptions(Size.from_config(112)), cache_directory
    )
    patches = photos.load_samples(np.arange(len(photos))).unfold(2, 28, 14).unfold(3, 28, 14)
    patches = patches.permute(0, 2, 3, 1, 4, 5).flatten(0, 2)

    rng = torch.Generator().manual_seed(0)
    backgrounds = patches[torch.randint(len(patches), [DOMAIN_SIZE], generator=rng)]
    # Darken by a third, or some digits would be invisible on photos of their own color.
    backgrounds = (backgrounds + 1) * 2 / 3 - 1
    colors = torch.rand(DOMAIN_SIZE, 3, 1, 1, generator=rng)
    colors = 2 * colors / colors.amax(1, keepdim=True) - 1  # Any hue, at full brightness.
    colored_digits = torch.lerp(backgrounds, colors, (digits[DOMAIN_SIZE:] + 1) / 2)
    return {
        "a": DigitDomain(digits[:DOMAIN_SIZE].expand(-1, 3, -1, -1), labels[:DOMAIN_SIZE]),
        "b": DigitDomain(colored_digits, labels[DOMAIN_SIZE:]),
    }


def write_training_images(domains: dict[str, DigitDomain], output_directory: Path) -> None:
    """Write each domain's first TRAIN_COUNT images to a subdirectory named after the domain."""
    for name, domain in domains.items():
        (output_directory / name).mkdir(parents=True)
        for index, pixels in enumerate(quantize_images(domain.images[:TRAIN_COUNT])):
            pixels_to_image(pixels).save(output_directory / name / f"{index}.png")
