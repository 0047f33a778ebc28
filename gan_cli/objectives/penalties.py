"""Gradient penalties and weight clipping, which regularize the discriminator."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gan_cli.config.components.objectives import (
    ClipPenaltyOptions,
    GradientPenaltyOptions,
    ZeroCenteredPenaltyOptions,
)


@dataclass(frozen=True)
class Scored:
    """The samples and logits of one discriminator update.

    Attributes:
        critic: Augments samples [batch, ...] and returns their logits [batch].
        real: The real samples. They require grad if `Penalty.differentiates` has "real".
        fake: The generated samples. They require grad if `Penalty.differentiates` has "fake".
        real_scores: The logits of `real`, [batch].
        fake_scores: The logits of `fake`, [batch].
    """

    critic: Callable[[Tensor], Tensor]
    real: Tensor
    fake: Tensor
    real_scores: Tensor
    fake_scores: Tensor


@dataclass(frozen=True)
class Penalty:
    """A regularizer of the discriminator.

    Attributes:
        term: Returns one value per sample, whose mean is added to the discriminator's loss.
        differentiates: "real", "fake" or both: the samples whose logits `term` reuses and
            differentiates.
        after_update: Is called with the discriminator after each of its optimizer steps.
    """

    term: Callable[[Scored], Tensor] | None = None
    differentiates: tuple[str, ...] = ()
    after_update: Callable[[nn.Module], None] | None = None


def gradient_norms(scores: Tensor, *samples: Tensor) -> list[Tensor]:
    """Return the norms [batch] of the gradient of `scores` [batch] for each of `samples`.

    Each of `samples` is [batch, ...]. The norms are differentiable.
    """
    # Each score depends on one sample only, so the gradient of the sum is the per-sample gradient.
    gradients = torch.autograd.grad(scores.sum(), samples, create_graph=True)
    # Unlike sqrt(sum(g²)), vector_norm has a finite derivative at zero.
    return [
        torch.linalg.vector_norm(gradient, dim=tuple(range(1, gradient.ndim)))
        for gradient in gradients
    ]


def _compute_gradient_norm(points: Tensor, critic: Callable[[Tensor], Tensor]) -> Tensor:
    """Return the gradient norms [batch] of `critic` at `points` [batch, ...]."""
    points = points.detach().requires_grad_()
    return gradient_norms(critic(points), points)[0]


def _sample_uniform_coefficients(samples: Tensor) -> Tensor:
    """Return one U(0, 1) value per sample, shaped [batch, 1, ...] to broadcast over `samples`."""
    broadcast_dims = (1,) * (samples.ndim - 1)
    return torch.rand(len(samples), *broadcast_dims, device=samples.device)


def _compute_interpolated_gradient_norm(scored: Scored) -> Tensor:
    """Return ‖∇D‖ at εx + (1 - ε)G(z), [batch], with a separate uniform ε for each sample."""
    epsilon = _sample_uniform_coefficients(scored.real)
    return _compute_gradient_norm(torch.lerp(scored.fake, scored.real, epsilon), scored.critic)


def build_no_penalty() -> Penalty:
    """Return a penalty that leaves the discriminator unregularized."""
    return Penalty()


def build_clip_penalty(options: ClipPenaltyOptions) -> Penalty:
    """Return weight clipping to ±`options.limit` (Arjovsky et al. 2017)."""

    def clip_weights(discriminator: nn.Module) -> None:
        for parameter in discriminator.parameters():
            parameter.clamp_(-options.limit, options.limit)

    return Penalty(after_update=clip_weights)


def build_gp_penalty(options: GradientPenaltyOptions) -> Penalty:
    """Return the two-sided gradient penalty of WGAN-GP (Gulrajani et al. 2017)."""

    def compute_penalty(scored: Scored) -> Tensor:
        return options.weight * (_compute_interpolated_gradient_norm(scored) - 1) ** 2

    return Penalty(compute_penalty)


def build_lp_penalty(options: GradientPenaltyOptions) -> Penalty:
    """Return the one-sided penalty on gradient norms above 1 (Petzka et al. 2018)."""

    def compute_penalty(scored: Scored) -> Tensor:
        return options.weight * torch.relu(_compute_interpolated_gradient_norm(scored) - 1) ** 2

    return Penalty(compute_penalty)


def build_dragan_penalty(options: GradientPenaltyOptions) -> Penalty:
    """Return DRAGAN's penalty on the gradient norm at perturbed real data (Kodali et al. 2017)."""

    def compute_penalty(scored: Scored) -> Tensor:
        real = scored.real
        noise = _sample_uniform_coefficients(real) * real.std() / 2 * torch.rand_like(real)
        return options.weight * (_compute_gradient_norm(real + noise, scored.critic) - 1) ** 2

    return Penalty(compute_penalty)


def build_r1_penalty(options: ZeroCenteredPenaltyOptions) -> Penalty:
    """Return the R1 penalty, with γ = `options.weight` (Mescheder et al. 2018)."""

    def compute_penalty(scored: Scored) -> Tensor:
        (real_norm,) = gradient_norms(scored.real_scores, scored.real)
        return options.weight / 2 * real_norm**2

    return Penalty(compute_penalty, differentiates=("real",))


def build_r1_r2_penalty(options: ZeroCenteredPenaltyOptions) -> Penalty:
    """Return R1 plus R2, the same penalty on generated samples (Huang et al. 2024)."""

    def compute_penalty(scored: Scored) -> Tensor:
        scores = scored.real_scores + scored.fake_scores
        real_norm, fake_norm = gradient_norms(scores, scored.real, scored.fake)
        return options.weight / 2 * (real_norm**2 + fake_norm**2)

    return Penalty(compute_penalty, differentiates=("real", "fake"))
