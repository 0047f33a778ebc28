"""Tests of each adversarial loss against its formula and its optimal discriminator."""

import math

import pytest
import torch

from gan_cli.config.components.objectives import FDivergenceLossOptions
from gan_cli.config.registry import get_component, list_builtin_choices, load_builder
from gan_cli.objectives.losses import build_f_kl_loss

LN2 = math.log(2)
LOSS_NAMES = list_builtin_choices("loss")


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def cross_entropy(real, fake):
    return -math.log(sigmoid(real)) - math.log(1 - sigmoid(fake))


def create_f_gan_formulas(activation, conjugate):
    """Return the discriminator and generator losses for `activation` and f*, `conjugate`."""
    return (
        lambda real, fake: conjugate(activation(fake)) - activation(real),
        lambda real, fake: -conjugate(activation(fake)),
    )


# Each value is (discriminator loss, generator loss), as functions of the real and the fake logit.
FORMULAS = {
    "minimax": (cross_entropy, lambda real, fake: math.log(1 - sigmoid(fake))),
    "non_saturating": (cross_entropy, lambda real, fake: -math.log(sigmoid(fake))),
    "max_likelihood": (cross_entropy, lambda real, fake: -sigmoid(fake) / (1 - sigmoid(fake))),
    "least_squares": (
        lambda real, fake: ((real - 1) ** 2 + fake**2) / 2,
        lambda real, fake: (fake - 1) ** 2 / 2,
    ),
    "hinge": (lambda real, fake: max(0, 1 - real) + max(0, 1 + fake), lambda real, fake: -fake),
    "wasserstein": (lambda real, fake: fake - real, lambda real, fake: -fake),
    "relativistic": (
        lambda real, fake: -math.log(sigmoid(real - fake)),
        lambda real, fake: -math.log(sigmoid(fake - real)),
    ),
    "f_kl": create_f_gan_formulas(lambda v: v, lambda t: math.exp(t - 1)),
    "f_reverse_kl": create_f_gan_formulas(lambda v: -math.exp(-v), lambda t: -1 - math.log(-t)),
    "f_pearson": create_f_gan_formulas(lambda v: v, lambda t: t * t / 4 + t),
    "f_neyman": create_f_gan_formulas(
        lambda v: 1 - math.exp(-v), lambda t: 2 - 2 * math.sqrt(1 - t)
    ),
    "f_hellinger": create_f_gan_formulas(lambda v: 1 - math.exp(-v), lambda t: t / (1 - t)),
    "f_js": create_f_gan_formulas(
        lambda v: LN2 + math.log(sigmoid(v)), lambda t: -math.log(2 - math.exp(t))
    ),
    "f_total_variation": create_f_gan_formulas(lambda v: math.tanh(v) / 2, lambda t: t),
}


def compute_kl_divergence(p, q):
    return (p * (p / q).log()).sum()


# The real and the generated distribution over four outcomes.
P = torch.tensor([0.5, 0.3, 0.15, 0.05], dtype=torch.float64)
Q = torch.tensor([0.2, 0.2, 0.25, 0.35], dtype=torch.float64)
DIVERGENCES = {
    "f_kl": compute_kl_divergence(P, Q),
    "f_reverse_kl": compute_kl_divergence(Q, P),
    "f_pearson": ((P - Q) ** 2 / Q).sum(),
    "f_neyman": ((P - Q) ** 2 / P).sum(),
    "f_hellinger": ((P.sqrt() - Q.sqrt()) ** 2).sum(),
    "f_js": compute_kl_divergence(P, (P + Q) / 2) + compute_kl_divergence(Q, (P + Q) / 2),
    "f_total_variation": (P - Q).abs().sum() / 2,
}


def build_loss(name):
    """Return the built-in loss `name` with its default options."""
    builder = load_builder("loss", name)
    options_class = get_component("loss", name).options_class
    return builder(options_class()) if options_class else builder()


def compute_losses(name, real, fake):
    """Return the discriminator and generator losses of `name` for logits `real` and `fake`.

    The logits and both results are [batch].
    """
    loss = build_loss(name)
    generator_args = [real, fake] if loss.generator_needs_real else [fake]
    return loss.discriminator(real, fake), loss.generator(*generator_args)


def fit_optimal_discriminator(name, real_distribution, fake_distribution):
    """Return the optimal logits, [outcomes], of loss `name`, and the expected loss at them.

    Both distributions are probabilities, [outcomes].
    """
    loss = build_loss(name)
    joint_distribution = real_distribution[:, None] * fake_distribution
    logits = torch.zeros(len(real_distribution), dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([logits], max_iter=200, line_search_fn="strong_wolfe")

    def compute_expected_loss():
        optimizer.zero_grad()
        expected_loss = (joint_distribution * loss.discriminator(logits[:, None], logits)).sum()
        expected_loss.backward()
        return expected_loss

    optimizer.step(compute_expected_loss)
    return logits.detach(), compute_expected_loss().item()


@pytest.mark.parametrize("name", LOSS_NAMES)
def test_loss_matches_formula(name):
    real, fake = 2 * torch.randn(2, 50, dtype=torch.float64, generator=torch.manual_seed(0))
    for actual, formula in zip(compute_losses(name, real, fake), FORMULAS[name], strict=True):
        expected = list(map(formula, real.tolist(), fake.tolist()))
        assert actual.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("name", LOSS_NAMES)
def test_loss_and_gradient_are_finite_at_extreme_logits(name):
    logits = torch.tensor([[50.0, 50, -50, -50], [50, -50, 50, -50]], requires_grad=True)
    for loss in compute_losses(name, logits[0], logits[1]):
        assert loss.isfinite().all()
        assert torch.autograd.grad(loss.mean(), logits, retain_graph=True)[0].isfinite().all()


@pytest.mark.parametrize("name", DIVERGENCES)
def test_optimal_f_gan_bound_equals_divergence(name):
    _, optimal_loss = fit_optimal_discriminator(name, P, Q)
    assert -optimal_loss == pytest.approx(DIVERGENCES[name].item(), abs=1e-5)


def test_optimal_minimax_value_equals_jensen_shannon_divergence():
    logits, optimal_loss = fit_optimal_discriminator("minimax", P, Q)
    assert logits.sigmoid() == pytest.approx(P / (P + Q), abs=1e-4)
    assert -optimal_loss == pytest.approx(-2 * LN2 + DIVERGENCES["f_js"].item())


@pytest.mark.parametrize(
    "name", ["minimax", "least_squares", *sorted(DIVERGENCES.keys() - {"f_total_variation"})]
)
def test_undecided_is_optimal_logit_for_equal_distributions(name):
    logits, _ = fit_optimal_discriminator(name, P, P)
    assert logits.tolist() == pytest.approx([build_loss(name).undecided] * 4, abs=1e-3)


def test_alternative_generator_loss_is_negated_activation():
    loss = build_f_kl_loss(FDivergenceLossOptions(alternative=True))
    fake = torch.tensor([-1.0, 2.0])
    assert torch.equal(loss.generator(fake), -fake)
