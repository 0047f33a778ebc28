"""Tests of a discriminator trained against a frozen generator, compared with closed forms."""

import math

import pytest
import torch
from torch import nn

from gan_cli.data.mixtures import GaussianMixture
from gan_cli.sweeps.launcher import SweepLauncher
from gan_cli.utils.errors import Interrupted
from tests.helpers import build_trainer, build_trainer_from_config

LN2 = math.log(2)
GRID_POINTS = torch.linspace(-12, 12, 4801)[:, None]
GRID_SPACING = 24 / 4800
# The Jensen-Shannon divergence of N(0, 1) and N(mean, 1), by mean. It has no closed form, so these
# values come from numerical integration.
JS_DIVERGENCES = {0: 0, 1: 0.11142, 2: 0.33683}


def train_discriminator(fake_mean, overrides, std=1.0, step_count=150):
    """Return a Method whose discriminator separates N(0, std²) from N(fake_mean, std²)."""
    _, trainer = build_trainer(
        f"data=gaussian data.means=0 data.std={std}",
        "net=mlp net.latent=1 net.g_layers=0 net.width=32",
        "batch_size=1024 optim=adam optim.lr=1e-2 optim.beta1=0.9 schedule=cosine",
        overrides,
    )
    (linear_layer,) = trainer.method.generator.body
    nn.init.constant_(linear_layer.weight, std)
    nn.init.constant_(linear_layer.bias, fake_mean)
    trainer.phases = trainer.phases[:1]  # Drop the generator phase.
    for step in range(step_count):
        trainer.train_step(step / step_count)
    return trainer.method


def compute_density(mean):
    """Return the density of N(`mean`, 1) at GRID_POINTS, as [point count]."""
    return GaussianMixture(torch.tensor([[float(mean)]]), 1.0).compute_density(GRID_POINTS)


@torch.no_grad()
def integrate_discriminator_loss(method, fake_mean):
    """Return the discriminator's expected loss, which is a real term plus a fake term."""
    logits = method.adversarial_loss.compute_logits(GRID_POINTS)
    loss = method.adversarial_loss.loss.discriminator
    zero = torch.zeros(1)
    real_term = compute_density(0) * loss(logits, zero)
    fake_term = compute_density(fake_mean) * loss(zero, logits)
    return float((real_term + fake_term).sum() * GRID_SPACING - loss(zero, zero))


def compute_generator_bias_gradient(shift, overrides):
    """Return the generator loss's gradient at the output bias, for samples offset by `shift`.

    A positive gradient lowers the bias, toward the data's mean of 0.
    """
    method = train_discriminator(shift, overrides, std=0.1)
    real = torch.zeros(4096, 1)
    fake = method.generate({"real": real})
    method.adversarial_loss.compute_generator_loss(fake, real).mean().backward()
    return method.generator.body[0].bias.grad.item()


@pytest.mark.parametrize("fake_mean", JS_DIVERGENCES)
def test_minimax_discriminator_learns_density_ratio_and_js_divergence(fake_mean):
    method = train_discriminator(fake_mean, "loss=minimax penalty=none")
    p = compute_density(0)
    q = compute_density(fake_mean)
    optimal_probabilities = p / (p + q)
    probabilities = method.adversarial_loss.compute_logits(GRID_POINTS).sigmoid()
    has_mass = GRID_POINTS[:, 0].abs() < 2
    assert (probabilities - optimal_probabilities)[has_mass].abs().max() < 0.03

    integrand = p.xlogy(2 * optimal_probabilities) + q.xlogy(2 * (1 - optimal_probabilities))
    js_divergence = float(integrand.nan_to_num(0, 0, 0).sum()) * GRID_SPACING / 2
    discriminator_loss = integrate_discriminator_loss(method, fake_mean)
    assert -discriminator_loss == pytest.approx(-2 * LN2 + 2 * js_divergence, abs=0.02)
    js_estimate = method.adversarial_loss.loss.estimate(torch.tensor(discriminator_loss))
    assert js_estimate == pytest.approx(JS_DIVERGENCES[fake_mean], abs=0.01)


@pytest.mark.parametrize(
    "loss_name, divergence",
    [
        ("f_kl", 0.5),
        ("f_reverse_kl", 0.5),
        ("f_pearson", math.e - 1),
        ("f_neyman", math.e - 1),
        ("f_hellinger", 2 - 2 * math.exp(-1 / 8)),
        ("f_js", 2 * JS_DIVERGENCES[1]),
        ("f_total_variation", math.erf(0.5 / math.sqrt(2))),
    ],
)
def test_f_gan_estimates_divergence_between_unit_gaussians(loss_name, divergence):
    method = train_discriminator(1, f"loss={loss_name} penalty=none")
    assert -integrate_discriminator_loss(method, 1) == pytest.approx(divergence, rel=0.1)


@pytest.mark.parametrize("weight", [1, 10])
@pytest.mark.parametrize("shift", [1, 3])
def test_penalized_critic_gap_equals_wasserstein_distance_plus_bias(shift, weight):
    # In one dimension, gp can trap the critic at the wrong sign, because it penalizes slope 0.
    overrides = f"loss=wasserstein penalty=lp penalty.weight={weight}"
    critic = train_discriminator(shift, overrides, std=0.1).adversarial_loss.compute_logits
    real = 0.1 * torch.randn(4096, 1, generator=torch.Generator().manual_seed(0))
    critic_gap = (critic(real) - critic(real + shift)).mean().item()
    assert critic_gap == pytest.approx(shift + shift**2 / (2 * weight), rel=0.1)


def test_minimax_gradient_vanishes_for_disjoint_distributions():
    overlapping_gradient = compute_generator_bias_gradient(0.2, "loss=minimax penalty=none")
    assert overlapping_gradient > 1
    for shift in (1, 3):
        gradient = compute_generator_bias_gradient(shift, "loss=minimax penalty=none")
        assert abs(gradient) < 0.01 * overlapping_gradient


@pytest.mark.parametrize("shift", [0.2, 1, 3])
def test_wasserstein_gradient_does_not_vanish(shift):
    overrides = "loss=wasserstein penalty=lp penalty.weight=10"
    assert compute_generator_bias_gradient(shift, overrides) > 0.5


@pytest.mark.usefixtures("no_reports")
@pytest.mark.parametrize(
    "experiment",
    [
        "critic_steps",
        "saturation",
        "mode_collapse",
        "clipping",
        "divergences",
        "critic_tracks_quality",
    ],
)
def test_experiment_plans_three_seeds_of_trainable_jobs(gan_train, monkeypatch, experiment):
    def train_one_step_per_config(launcher, job_indices):
        raw_configs = [launcher.sweep.get_job_config(index) for index in job_indices]
        seeds = [raw_config["seed"] for raw_config in raw_configs]
        assert seeds == [0, 1, 2] * (len(seeds) // 3)
        for raw_config in raw_configs[::3]:
            _, trainer = build_trainer_from_config(raw_config)
            trainer.train_step()
            assert all(map(math.isfinite, trainer.collect_metrics().values()))
        raise Interrupted(2)

    monkeypatch.setattr(SweepLauncher, "launch_jobs", train_one_step_per_config)
    gan_train(f"experiment={experiment} net.width=4", status=130)
