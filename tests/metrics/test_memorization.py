"""Tests of memorization detection, and of its effect on a run's best checkpoint."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

from gan_cli.data.dataset import ImageDataset
from gan_cli.data.splits import split_holdout
from gan_cli.data.standard_datasets import load_mnist_5k
from gan_cli.evaluation.points import PointEvaluator
from gan_cli.images.filters import gaussian_blur
from gan_cli.metrics.memorization import MemorizationDetector, create_thumbnails
from gan_cli.metrics.vector_memorization import VectorMemorizationDetector
from gan_cli.utils.size import Size
from tests.helpers import read_result

TRANSFORMS = {
    "identity": lambda x: x,
    "flip": lambda x: x.flip(3),
    "shift": lambda x: x.roll((2, -1), (2, 3)),
    "blur and dim": lambda x: 0.7 * gaussian_blur(x, 0.5),
    "noise": lambda x: x + 0.1 * torch.randn(x.shape, generator=torch.manual_seed(0)),
}


class DigitSplit(NamedTuple):
    detector: MemorizationDetector
    train_images: torch.Tensor
    holdout_images: torch.Tensor


@pytest.fixture(scope="module")
def digits():
    train_set, holdout_set = split_holdout(load_mnist_5k(Size(28, 28)), 0.9)
    return DigitSplit(
        detector=MemorizationDetector(train_set),
        train_images=train_set.load_samples(train_set.indices[::5]),
        holdout_images=holdout_set.load_samples(holdout_set.indices[::15]),
    )


@pytest.mark.parametrize("transform_name", TRANSFORMS)
def test_transformed_training_images_count_as_memorized(digits, transform_name):
    thumbnails = create_thumbnails(TRANSFORMS[transform_name](digits.train_images))
    assert digits.detector.compute_memorization_rate(thumbnails) >= 0.9


def test_holdout_images_do_not_count_as_memorized(digits):
    thumbnails = create_thumbnails(digits.holdout_images)
    assert digits.detector.compute_memorization_rate(thumbnails) <= 0.03


def create_dataset(pixels):
    return ImageDataset(pixels, "fingerprint", size=Size(*pixels.shape[1:3]))


def compute_rate(detector, pixels):
    images = create_dataset(pixels).load_samples(np.arange(len(pixels)))
    return detector.compute_memorization_rate(create_thumbnails(images))


@pytest.fixture(scope="module")
def digit_pixels():
    return np.random.default_rng(0).permutation(load_mnist_5k(Size(28, 28)).storage)


def add_noise(pixels, std):
    noise = np.random.default_rng(0).normal(0, std, pixels.shape)
    return (pixels + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "image_count, repeat_count, noise_std", [(40, 2, 0), (40, 30, 0), (40, 12, 3), (1, 20, 0)]
)
def test_copies_are_found_among_duplicates(digit_pixels, image_count, repeat_count, noise_std):
    originals = digit_pixels[:image_count]
    pixels = add_noise(originals.repeat(repeat_count, 0), noise_std)
    detector = MemorizationDetector(create_dataset(pixels))
    assert compute_rate(detector, pixels[::repeat_count]) == 1
    assert compute_rate(detector, add_noise(originals, 10)) >= 0.95
    assert compute_rate(detector, digit_pixels[-64:]) <= 0.1


def test_identical_samples_are_found_among_many_near_duplicates(digit_pixels):
    pixels = add_noise(digit_pixels[:3].repeat(100, 0), 2)
    assert compute_rate(MemorizationDetector(create_dataset(pixels)), pixels[::10]) == 1


def test_bounded_search_covers_whole_dataset(digit_pixels, monkeypatch):
    monkeypatch.setattr("gan_cli.metrics.neighbor_index.MAX_SEARCHED_VECTORS", 200)
    monkeypatch.setattr("gan_cli.metrics.neighbor_index.TARGET_CELL_SIZE", 8)
    monkeypatch.setattr("gan_cli.metrics.memorization.MAX_STORED_DESCRIPTORS", 200)
    pixels = digit_pixels[:1500]
    detector = MemorizationDetector(create_dataset(pixels))
    assert compute_rate(detector, pixels[::25]) == 1
    assert compute_rate(detector, add_noise(pixels[::25, :, ::-1], 10)) >= 0.9
    assert compute_rate(detector, digit_pixels[-64:]) <= 0.05


@pytest.mark.parametrize("count, dim", [(50, 8), (2000, 1), (2000, 30)])
def test_copied_vectors_count_as_memorized(count, dim):
    real, novel = torch.randn(2, count, dim, generator=torch.manual_seed(0))
    detector = VectorMemorizationDetector(real)
    assert detector.compute_memorization_rate(real) >= 0.99
    assert detector.compute_memorization_rate(novel) <= 0.05


@pytest.mark.parametrize("value_count", [1, 2, 12])
def test_discrete_vectors_do_not_count_as_memorized(value_count):
    real, novel = torch.randint(value_count, (2, 1000, 3), generator=torch.manual_seed(0)).float()
    assert VectorMemorizationDetector(real).compute_memorization_rate(novel) <= 0.05


def test_best_checkpoint_and_diagnosis_do_not_reward_memorization(
    gan_train, no_evaluation, monkeypatch
):
    scripted_metrics = iter(
        [
            {"score": 50, "copies": 0.0, "variety": 1},
            {"score": 1, "copies": 0.9, "variety": 1},
            {"score": 0.5, "copies": 0.9, "variety": 1},
        ]
    )
    monkeypatch.setattr(PointEvaluator, "compute_metrics", lambda *args: next(scripted_metrics))
    monkeypatch.setattr(PointEvaluator, "format_summary", lambda *args: [])
    output = gan_train("data=gaussian device=cpu steps=2 every.eval=1 out=run").out
    assert "90% of the samples are copies" in output
    assert "is memorizing" in output

    gan_train("resume=run steps=3")
    assert read_result("run")["best_step"] == 1
    assert "is memorizing" in Path("run/report.html").read_text()
