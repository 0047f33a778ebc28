"""Spectral normalization (Miyato et al. 2018), with one power iteration per optimizer update.

torch's parametrization iterates in every forward pass, and stores the vectors `_u` and `_v`.
This one is kept whatever its speed, because checkpoints store only its buffer `u`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrize import ParametrizationList, register_parametrization

INITIAL_POWER_ITERATIONS = 15  # The same number as in torch's implementation.


@dataclass(frozen=True)
class SpectralNormWeight:
    """An unnormalized weight, and the estimate `u` of its first left singular vector."""

    weight: Tensor
    u: Tensor


def _flatten_to_matrix(weight: Tensor) -> Tensor:
    """Reshape [out, in, height, width] to [out, height * width * in], a view if channels last."""
    return weight.movedim(1, -1).flatten(1)


class SpectralNorm(nn.Module):
    """A parametrization that divides a weight by its largest singular value.

    `forward` does not change `u`. Call `update_singular_vectors` after each optimizer update.
    """

    u: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("u", weight.new_empty(len(weight)).normal_())
        for _ in range(INITIAL_POWER_ITERATIONS):
            update_singular_vectors([SpectralNormWeight(weight, self.u)])

    def forward(self, weight: Tensor) -> Tensor:
        matrix = _flatten_to_matrix(weight)
        v = matrix.T.mv(self.u)
        if self.training:  # σ = |Wᵀu|, whose gradient is the paper's u vᵀ.
            return weight / torch.linalg.vector_norm(v)
        # `u` was not estimated on the EMA weights, so they get another half iteration.
        return weight / torch.linalg.vector_norm(matrix.mv(F.normalize(v.detach(), dim=0)))


def apply_spectral_norm(layer: nn.Module) -> None:
    """Register `SpectralNorm` as the parametrization of `layer.weight`."""
    weight = layer.get_parameter("weight").detach()
    register_parametrization(layer, "weight", SpectralNorm(weight))


def find_spectral_norm_weights(module: nn.Module) -> list[SpectralNormWeight]:
    """Return every weight in `module` that has a `SpectralNorm` parametrization."""
    return [
        SpectralNormWeight(submodule.original, submodule[0].u)
        for submodule in module.modules()
        if isinstance(submodule, ParametrizationList) and isinstance(submodule[0], SpectralNorm)
    ]


@torch.no_grad()
def update_singular_vectors(weights: Sequence[SpectralNormWeight]) -> None:
    """Run one power iteration on `weights` in place: each `u` becomes W Wᵀ u, at unit norm."""
    if not weights:
        return
    new_vectors = []
    for entry in weights:
        matrix = _flatten_to_matrix(entry.weight)
        new_vectors.append(matrix.mv(matrix.T.mv(entry.u)))
    torch._foreach_div_(new_vectors, torch._foreach_norm(new_vectors))
    torch._foreach_copy_([entry.u for entry in weights], new_vectors)
