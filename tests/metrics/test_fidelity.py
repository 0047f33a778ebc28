"""Tests of FID, precision and recall on features with known statistics."""

import pytest
import torch

from gan_cli.metrics.fidelity import compute_fidelity_metrics


@pytest.fixture(scope="module")
def gaussian_features():
    return torch.randn(2, 3000, 4, generator=torch.manual_seed(0))


def test_fid_matches_closed_form_for_gaussians(gaussian_features, monkeypatch):
    monkeypatch.setattr("gan_cli.metrics.fidelity.KID_SUBSET_SIZE", 100)  # KID dominates the time
    real_features, other_features = gaussian_features
    metrics = compute_fidelity_metrics(2 * other_features + 1, real_features, seed=0)
    # In each of 4 dimensions, the means differ by 1 and the standard deviations by 1.
    assert metrics["fid"] == pytest.approx(4 * 1 + 4 * 1, rel=0.1)


def test_narrow_distribution_has_high_precision_and_low_recall(gaussian_features):
    real_features, other_features = gaussian_features
    metrics = compute_fidelity_metrics(other_features[:300] / 10, real_features[:300], seed=0)
    assert metrics["fid"] is None
    assert metrics["precision"] > 0.9
    assert metrics["recall"] < 0.1
