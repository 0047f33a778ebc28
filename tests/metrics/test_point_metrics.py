"""Tests of the distances between point sets against closed forms."""

import functools
import itertools
import math

import pytest
import torch

from gan_cli.config.checks import validate_config
from gan_cli.config.instantiate import build_component
from gan_cli.data.factory import create_data_module
from gan_cli.data.mixtures import GaussianMixture
from gan_cli.metrics.point_metrics import SAMPLE_COUNT, PointSetScorer, compute_wasserstein_distance
from tests.helpers import compose_config


def create_config(override):
    return validate_config(compose_config(override))


@functools.cache
def get_mixture(name):
    return create_data_module(create_config(f"data={name}").data).mixture


@functools.cache
def get_scorer(name):
    return PointSetScorer(get_mixture(name))


def create_gaussian(mean, std):
    return GaussianMixture(torch.tensor([[mean]]), std)


def sample_points(mixture, seed):
    points, _ = mixture.sample(SAMPLE_COUNT, seed)
    return points


@pytest.mark.parametrize("seed", range(6))
def test_w1_is_cost_of_optimal_matching(seed):
    dim = 1 + seed % 2
    source, target = torch.randn(2, 6, dim, generator=torch.Generator().manual_seed(seed))
    permutations = torch.tensor(list(itertools.permutations(range(6))))
    expected = (source - target[permutations]).norm(dim=2).mean(1).min()
    assert compute_wasserstein_distance(source, target) == pytest.approx(float(expected), rel=1e-5)


def test_score_ranks_blob_and_smear_behind_samples_on_modes(monkeypatch):
    monkeypatch.setattr("gan_cli.metrics.point_metrics.TRANSPORT_SAMPLE_COUNT", 200)
    ring = get_mixture("ring")
    real = sample_points(ring, seed=1)[:4096]
    noise = torch.randn(real.shape, generator=torch.manual_seed(0))
    blob = 0.1 * noise
    single_mode = ring.means[0] + ring.std * noise
    scorer = PointSetScorer(ring)
    scores = [scorer(points)["score"] for points in (real, real + 0.1 * noise, single_mode, blob)]
    assert scores == sorted(scores)
    assert scores[0] < 2 * scorer.real_baseline < scores[1]

    stored_run_scorer = PointSetScorer(ring, score_version=1)
    assert stored_run_scorer(blob)["score"] == scorer(blob)["w1"] < scorer(single_mode)["w1"]


def test_distances_between_unit_gaussians():
    scorer = PointSetScorer(create_gaussian(0.0, 1.0))
    metrics = scorer(sample_points(create_gaussian(1.0, 1.0), seed=1))
    expected = {"w1": 1, "kl": 0.5, "reverse_kl": 0.5, "js": 0.11142}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=0.03)


def test_disjoint_sets_saturate_js_but_not_w1():
    mixture = create_gaussian(0.0, 0.01)
    scorer = PointSetScorer(mixture)
    for shift in (1, 5):
        metrics = scorer(sample_points(mixture, seed=1) + shift)
        assert metrics["js"] == pytest.approx(math.log(2), rel=1e-3)
        assert metrics["w1"] == pytest.approx(shift, rel=1e-3)
        assert metrics["modes"] == 0
        assert metrics["good"] == 0
        assert metrics.keys().isdisjoint({"kl", "reverse_kl"})


@pytest.mark.parametrize("name, mode_count", [("ring", 8), ("grid", 25), ("swiss_roll", None)])
def test_real_points_score_near_baseline(name, mode_count):
    metrics = get_scorer(name)(sample_points(get_mixture(name), seed=9))
    assert metrics["w1"] < 2 * metrics["w1_floor"]
    assert max(metrics["js"], metrics["kl"], metrics["reverse_kl"]) < 0.04
    assert metrics["good"] > 0.98
    assert metrics.get("modes") == mode_count


def test_metrics_when_half_of_modes_are_missing():
    ring = get_mixture("ring")
    metrics = get_scorer("ring")(sample_points(GaussianMixture(ring.means[:4], ring.std), seed=1))
    assert metrics["modes"] == 4
    assert metrics["good"] == pytest.approx(1 - math.exp(-4.5), abs=0.005)
    assert metrics["reverse_kl"] == pytest.approx(math.log(2), abs=0.01)
    assert metrics["js"] == pytest.approx(0.75 * math.log(4 / 3), abs=0.005)


@pytest.mark.parametrize(
    "loss_name, compute_optimal_logit",
    [
        ("minimax", lambda ratio: ratio.log()),
        ("least_squares", lambda ratio: ratio / (1 + ratio)),
        ("f_kl", lambda ratio: 1 + ratio.log()),
        ("f_reverse_kl", lambda ratio: ratio.log()),
        ("f_pearson", lambda ratio: 2 * (ratio - 1)),
        ("f_neyman", lambda ratio: 2 * ratio.log()),
        ("f_hellinger", lambda ratio: ratio.log() / 2),
        ("f_js", lambda ratio: ratio.log()),
    ],
)
def test_optimal_logit_maps_to_optimal_probability(loss_name, compute_optimal_logit):
    density_ratio = torch.tensor([0.1, 1.0, 7.0])
    loss = build_component("loss", create_config(f"loss={loss_name}").loss)
    probability = loss.probability(compute_optimal_logit(density_ratio))
    torch.testing.assert_close(probability, density_ratio / (1 + density_ratio))
