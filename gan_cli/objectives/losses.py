"""Adversarial losses.

In every formula, `real` and `fake` are the discriminator's logits on real and generated samples, of
shape [batch] or [batch, patches]. A formula returns one value per logit, which is averaged and
minimized.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, exp, relu, tanh
from torch.nn.functional import softplus

from gan_cli.config.components.objectives import FDivergenceLossOptions

type ElementwiseFunction = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Loss:
    """The pair of formulas that the discriminator and the generator minimize.

    Attributes:
        discriminator: Maps (real logits, fake logits) to the discriminator's loss.
        generator: Maps fake logits to the generator's loss. If `generator_needs_real` is set, it
            takes (real logits, fake logits).
        generator_needs_real: Whether `generator` also takes the real logits.
        estimates: If the discriminator's loss estimates a divergence, the metric name to log the
            estimate under.
        estimate: Maps the discriminator's mean loss to that estimate.
        undecided: The logit at the decision boundary, or None if only the difference between
            real and fake logits is meaningful.
        learns_ratio: Whether the optimal logit at x determines the density ratio p(x) / p_G(x).
    """

    discriminator: Callable[[Tensor, Tensor], Tensor]
    generator: Callable[..., Tensor]
    generator_needs_real: bool = False
    estimates: str | None = None
    estimate: ElementwiseFunction = torch.neg
    undecided: float | None = 0.0
    learns_ratio: bool = False

    def probability(self, output: Tensor) -> Tensor:
        """Return the p / (p + p_G) at which each logit in `output` is optimal, in the same shape.

        This solves the stationarity condition p ∂L/∂real + p_G ∂L/∂fake = 0. For cross-entropy, the
        result is sigmoid(output).
        """
        real = output.detach().double().requires_grad_()
        fake = output.detach().double().requires_grad_()
        with torch.enable_grad():
            total_loss = self.discriminator(real, fake).sum()
            real_gradient, fake_gradient = torch.autograd.grad(total_loss, (real, fake))
        return (fake_gradient / (fake_gradient - real_gradient)).float()


def cross_entropy(real: Tensor, fake: Tensor) -> Tensor:
    """Return -log D(x) - log(1 - D(G(z))), [batch], from the logits `real` and `fake` [batch]."""
    return softplus(-real) + softplus(fake)


def create_cross_entropy_loss(generator_loss: ElementwiseFunction) -> Loss:
    """Return the loss of Goodfellow et al. 2014, with `generator_loss` for the generator.

    At the optimal discriminator, V = -cross_entropy equals -2 ln 2 + 2 JS, so the discriminator's
    loss gives an estimate of the Jensen-Shannon divergence.
    """
    return Loss(
        discriminator=cross_entropy,
        generator=generator_loss,
        estimates="js_estimate",
        estimate=lambda discriminator_loss: math.log(2) - discriminator_loss / 2,
        learns_ratio=True,
    )


def build_minimax_loss() -> Loss:
    """Return the zero-sum loss, in which the generator minimizes log(1 - D(G(z)))."""
    return create_cross_entropy_loss(lambda fake: -softplus(fake))


def build_non_saturating_loss() -> Loss:
    """Return the cross-entropy loss in which the generator minimizes -log D(G(z))."""
    return create_cross_entropy_loss(lambda fake: softplus(-fake))


def build_max_likelihood_loss() -> Loss:
    """Return the cross-entropy loss in which the generator maximizes the odds D / (1 - D)."""
    return create_cross_entropy_loss(lambda fake: -exp(fake))


def build_least_squares_loss() -> Loss:
    """Return the least-squares loss, with target 1 for real samples and 0 for generated ones."""
    return Loss(
        discriminator=lambda real, fake: ((real - 1) ** 2 + fake**2) / 2,
        generator=lambda fake: (fake - 1) ** 2 / 2,
        undecided=0.5,
        learns_ratio=True,
    )


def build_hinge_loss() -> Loss:
    """Return the hinge loss with a margin of 1."""
    return Loss(
        discriminator=lambda real, fake: relu(1 - real) + relu(1 + fake),
        generator=lambda fake: -fake,
    )


def build_wasserstein_loss() -> Loss:
    """Return the Wasserstein loss, whose negated critic loss is logged as `critic_gap`."""
    return Loss(
        discriminator=lambda real, fake: fake - real,
        generator=lambda fake: -fake,
        estimates="critic_gap",
        undecided=None,
    )


def build_relativistic_loss() -> Loss:
    """Return the relativistic pairing (RpGAN) loss, a function of real minus fake logits."""
    return Loss(
        discriminator=lambda real, fake: softplus(fake - real),
        generator=lambda real, fake: softplus(real - fake),
        generator_needs_real=True,
        undecided=None,
    )


def create_f_gan_loss(
    *,
    activation: ElementwiseFunction,
    conjugate: ElementwiseFunction,
    alternative: bool,
    undecided: float = 0.0,
) -> Loss:
    """Return an f-GAN loss (Nowozin et al. 2016).

    Args:
        activation: The output activation g, applied to the logits.
        conjugate: The Fenchel conjugate of the activated logits, f*(g).
        alternative: Whether to use the paper's alternative generator loss, which saturates less
            but minimizes a different divergence.
        undecided: The optimal logit when both distributions are equal.
    """
    generator_objective = activation if alternative else conjugate
    return Loss(
        discriminator=lambda real, fake: conjugate(fake) - activation(real),
        generator=lambda fake: -generator_objective(fake),
        estimates="divergence",
        undecided=undecided,
        learns_ratio=True,
    )


def build_f_kl_loss(options: FDivergenceLossOptions) -> Loss:
    """Return the f-GAN loss for the Kullback-Leibler divergence."""
    return create_f_gan_loss(
        activation=lambda logits: logits,
        conjugate=lambda logits: exp(logits - 1),
        alternative=options.alternative,
        undecided=1.0,
    )


def build_f_reverse_kl_loss(options: FDivergenceLossOptions) -> Loss:
    """Return the f-GAN loss for the reverse Kullback-Leibler divergence."""
    return create_f_gan_loss(
        activation=lambda logits: -exp(-logits),
        conjugate=lambda logits: logits - 1,
        alternative=options.alternative,
    )


def build_f_pearson_loss(options: FDivergenceLossOptions) -> Loss:
    """Return the f-GAN loss for the Pearson χ² divergence."""
    return create_f_gan_loss(
        activation=lambda logits: logits,
        conjugate=lambda logits: logits**2 / 4 + logits,
        alternative=options.alternative,
    )


def build_f_neyman_loss(options: FDivergenceLossOptions) -> Loss:
    """Return the f-GAN loss for the Neyman χ² divergence."""
    return create_f_gan_loss(
        activation=lambda logits: 1 - exp(-logits),
        conjugate=lambda logits: 2 - 2 * exp(-logits / 2),
        alternative=options.alternative,
    )


def build_f_hellinger_loss(options: FDivergenceLossOptions) -> Loss:
    """Return the f-GAN loss for the squared Hellinger distance."""
    return create_f_gan_loss(
        activation=lambda logits: 1 - exp(-logits),
        conjugate=lambda logits: exp(logits) - 1,
        alternative=options.alternative,
    )


def build_f_js_loss(options: FDivergenceLossOptions) -> Loss:
    """Return the f-GAN loss whose bound is twice the Jensen-Shannon divergence."""
    return create_f_gan_loss(
        activation=lambda logits: math.log(2) - softplus(-logits),
        conjugate=lambda logits: softplus(logits) - math.log(2),
        alternative=options.alternative,
    )


def build_f_total_variation_loss() -> Loss:
    """Return the f-GAN loss for the total variation distance.

    The activation g and the conjugate f*(g) are both tanh / 2. The optimal logit only indicates
    which density is greater, so the loss does not learn the density ratio.
    """
    return Loss(
        discriminator=lambda real, fake: (tanh(fake) - tanh(real)) / 2,
        generator=lambda fake: -tanh(fake) / 2,
        estimates="divergence",
    )
