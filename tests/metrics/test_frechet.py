"""Tests of the Frechet score of images, with patch features."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torchvision.transforms.functional import gaussian_blur

from gan_cli.data.standard_datasets import load_mnist_5k
from gan_cli.metrics.diagnosis import get_new_warning
from gan_cli.metrics.frechet import FrechetScorer
from gan_cli.utils.size import Size

CPU = torch.device("cpu")


class ScoredDigits(NamedTuple):
    scorer: FrechetScorer
    images: torch.Tensor
    features: torch.Tensor
    labels: torch.Tensor


@pytest.fixture(scope="module", params=[28, 64])
def digits(request):
    """Return a scorer fitted to 3,000 digits, with 2,000 others and their features and labels."""
    dataset = load_mnist_5k(Size(request.param, request.param))
    train_indices, holdout_indices = np.split(dataset.sample_indices(5000), [3000])
    train_set = dataclasses.replace(dataset, storage=dataset.storage[train_indices], labels=None)
    scorer = FrechetScorer(train_set, CPU)
    images = dataset.load_samples(holdout_indices)
    return ScoredDigits(
        scorer=scorer,
        images=images,
        features=scorer.extract_features(images.split(64)),
        labels=torch.tensor(dataset.labels[holdout_indices]),
    )


def test_score_rises_with_blur_noise_and_missing_classes(digits):
    scorer = digits.scorer
    batches = digits.images.split(64)
    noise = torch.randn(digits.images.shape, generator=torch.manual_seed(0))
    blur_scores = [
        scorer(gaussian_blur(batch, 9, sigma) for batch in batches).score
        for sigma in (0.7, 1.2, 2.0)
    ]
    noise_scores = [
        scorer((digits.images + sigma * noise).clamp(-1, 1).split(64)).score
        for sigma in (0.1, 0.2, 0.4)
    ]
    missing_class_scores = [
        scorer.score_features(digits.features[digits.labels >= missing_count]).score
        for missing_count in (1, 3, 5)
    ]
    clean_score = scorer.score_features(digits.features).score
    for scores in (blur_scores, noise_scores, missing_class_scores):
        assert np.all(np.diff([clean_score, *scores]) > 0)
    assert missing_class_scores[-1] > noise_scores[0]


def test_single_class_is_diagnosed_as_collapse(digits):
    def create_record(step, features):
        result = digits.scorer.score_features(features)
        return {"step": step, "score": result.score, "variety": result.diversity}

    healthy_record = create_record(500, digits.features)
    assert healthy_record["variety"] == pytest.approx(1, abs=0.1)
    for digit in range(10):
        collapsed_record = create_record(600, digits.features[digits.labels == digit])
        assert "Diversity has collapsed" in get_new_warning([healthy_record, collapsed_record])


def test_real_images_score_zero_against_themselves():
    dataset = load_mnist_5k(Size(28, 28))
    subset = dataclasses.replace(dataset, storage=dataset.storage[::20])
    images = subset.load_samples(np.arange(len(subset)))
    assert FrechetScorer(subset, CPU)([images]).score == pytest.approx(0, abs=1e-3)
