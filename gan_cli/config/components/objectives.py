"""The built-in adversarial losses and discriminator penalties."""

from pydantic import Field

from gan_cli.config.components.base import Component, ComponentOptions
from gan_cli.config.field_types import Auto, NonNegativeFloat32, PositiveFloat32


class FDivergenceLossOptions(ComponentOptions):
    """The options of an f-GAN loss (Nowozin et al. 2016)."""

    alternative: bool = Field(
        default=False,
        description="use the paper's alternative generator loss, which saturates less",
    )


class ClipPenaltyOptions(ComponentOptions):
    """The options of weight clipping (Arjovsky et al. 2017)."""

    limit: Auto[PositiveFloat32] = Field(
        default=0.01, description="maximum absolute value of a discriminator weight"
    )


class GradientPenaltyOptions(ComponentOptions):
    """The options of the penalties whose target gradient norm is 1: gp, lp and dragan."""

    weight: Auto[NonNegativeFloat32] = Field(default=10.0, description="weight λ of the penalty")


class ZeroCenteredPenaltyOptions(ComponentOptions):
    """The options of the zero-centered gradient penalties, r1 and r1_r2."""

    weight: Auto[NonNegativeFloat32] = Field(default=1.0, description="weight γ of the penalty")


_LOSSES = "gan_cli.objectives.losses"
_PENALTIES = "gan_cli.objectives.penalties"

LOSSES = (
    Component("loss", "minimax", f"{_LOSSES}:build_minimax_loss"),
    Component("loss", "non_saturating", f"{_LOSSES}:build_non_saturating_loss"),
    Component("loss", "max_likelihood", f"{_LOSSES}:build_max_likelihood_loss"),
    Component("loss", "least_squares", f"{_LOSSES}:build_least_squares_loss"),
    Component("loss", "hinge", f"{_LOSSES}:build_hinge_loss"),
    Component("loss", "wasserstein", f"{_LOSSES}:build_wasserstein_loss"),
    Component("loss", "relativistic", f"{_LOSSES}:build_relativistic_loss"),
    Component("loss", "f_kl", f"{_LOSSES}:build_f_kl_loss", FDivergenceLossOptions),
    Component("loss", "f_reverse_kl", f"{_LOSSES}:build_f_reverse_kl_loss", FDivergenceLossOptions),
    Component("loss", "f_pearson", f"{_LOSSES}:build_f_pearson_loss", FDivergenceLossOptions),
    Component("loss", "f_neyman", f"{_LOSSES}:build_f_neyman_loss", FDivergenceLossOptions),
    Component("loss", "f_hellinger", f"{_LOSSES}:build_f_hellinger_loss", FDivergenceLossOptions),
    Component("loss", "f_js", f"{_LOSSES}:build_f_js_loss", FDivergenceLossOptions),
    Component("loss", "f_total_variation", f"{_LOSSES}:build_f_total_variation_loss"),
)

PENALTIES = (
    Component("penalty", "none", f"{_PENALTIES}:build_no_penalty"),
    Component("penalty", "clip", f"{_PENALTIES}:build_clip_penalty", ClipPenaltyOptions),
    Component("penalty", "gp", f"{_PENALTIES}:build_gp_penalty", GradientPenaltyOptions),
    Component("penalty", "lp", f"{_PENALTIES}:build_lp_penalty", GradientPenaltyOptions),
    Component("penalty", "dragan", f"{_PENALTIES}:build_dragan_penalty", GradientPenaltyOptions),
    Component("penalty", "r1", f"{_PENALTIES}:build_r1_penalty", ZeroCenteredPenaltyOptions),
    Component("penalty", "r1_r2", f"{_PENALTIES}:build_r1_r2_penalty", ZeroCenteredPenaltyOptions),
)
