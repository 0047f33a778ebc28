"""Tests of each penalty against its closed form, and of the points at which it is evaluated."""

import pytest
import torch

from gan_cli.config.components.objectives import ClipPenaltyOptions
from gan_cli.config.registry import get_component, load_builder
from gan_cli.objectives import Scored
from gan_cli.objectives.penalties import build_clip_penalty

# Each value is (penalty, its derivative) at weight 3, as functions of the gradient norm.
CLOSED_FORMS = {
    "gp": (lambda norm: 3 * (norm - 1) ** 2, lambda norm: 6 * (norm - 1)),
    "dragan": (lambda norm: 3 * (norm - 1) ** 2, lambda norm: 6 * (norm - 1)),
    "lp": (lambda norm: 3 * max(0, norm - 1) ** 2, lambda norm: 6 * max(0, norm - 1)),
    "r1": (lambda norm: 1.5 * norm**2, lambda norm: 3 * norm),
    "r1_r2": (lambda norm: 3 * norm**2, lambda norm: 6 * norm),
}


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


def compute_penalty(name, critic, real, fake):
    """Return penalty `name` at weight 3, [batch], for samples `real` and `fake`, [batch, ...]."""
    options = get_component("penalty", name).options_class(weight=3.0)
    penalty = load_builder("penalty", name)(options)
    real.requires_grad_()
    fake.requires_grad_()
    return penalty.term(Scored(critic, real, fake, critic(real), critic(fake)))


def record_penalty_points(name, real, fake):
    """Return the points, [count, dim], at which the penalty `name` differentiates the critic."""
    critic_inputs = []

    def record_inputs(samples):
        critic_inputs.append(samples.detach().flatten(1))
        return samples.flatten(1).sum(1)

    compute_penalty(name, record_inputs, real, fake)
    return critic_inputs[-1]


@pytest.mark.parametrize("norm", [0.0, 0.4, 2.5])
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_value_and_gradient_match_closed_form_for_linear_critic(name, norm):
    direction = torch.nn.functional.normalize(torch.arange(18.0) - 5, dim=0)
    weight = (norm * direction).requires_grad_()
    real, fake = torch.randn(2, 6, 2, 3, 3)
    values = compute_penalty(name, lambda samples: samples.flatten(1) @ weight, real, fake)
    formula, derivative = CLOSED_FORMS[name]
    assert values.tolist() == pytest.approx([formula(norm)] * 6, rel=1e-5)

    (gradient,) = torch.autograd.grad(values.mean(), weight)
    expected = derivative(norm) * direction if norm > 0 else torch.zeros(18)
    assert gradient == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["gp", "lp"])
def test_interpolation_uses_one_uniform_epsilon_per_sample(name):
    epsilon = record_penalty_points(name, torch.ones(500, 2, 3, 3), torch.zeros(500, 2, 3, 3))
    assert (epsilon == epsilon[:, :1]).all()
    assert epsilon[:, 0].sort().values == pytest.approx(torch.linspace(0, 1, 500), abs=0.07)


def test_dragan_perturbs_real_samples_by_at_most_half_std():
    real = 4 * torch.randn(2000, 2, 3, 3)
    offsets = (record_penalty_points("dragan", real, real.clone()) - real.flatten(1)).detach()
    assert 0 <= offsets.min() < offsets.max() <= real.std() / 2
    assert offsets.mean().item() == pytest.approx(4 / 2 / 4, rel=0.05)


def test_r1_uses_real_samples_and_r2_uses_fake_samples():
    def compute_quadratic_logits(samples):
        return samples.square().flatten(1).sum(1) / 2  # The gradient equals the sample.

    real = torch.full((6, 1, 1, 1), 2.0)
    fake = torch.full((6, 1, 1, 1), 5.0)
    r1_values = compute_penalty("r1", compute_quadratic_logits, real, fake)
    r1_r2_values = compute_penalty("r1_r2", compute_quadratic_logits, real, fake)
    assert r1_values.tolist() == [1.5 * 4] * 6
    assert r1_r2_values.tolist() == [1.5 * (4 + 25)] * 6


@torch.no_grad()
def test_clip_clamps_all_parameters():
    net = torch.nn.Linear(5, 5)
    expected = net.weight.clamp(-0.01, 0.01)
    build_clip_penalty(ClipPenaltyOptions()).after_update(net)
    assert torch.equal(net.weight, expected)
    assert net.bias.abs().max() <= 0.01
