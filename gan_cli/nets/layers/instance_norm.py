"""Instance normalization that keeps CPU tensors in channels-last memory format."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EPSILON = 1e-5  # Added to the variance. This is torch's default.


def _compute_spatial_mean(x: Tensor) -> Tensor:
    """Average `x` [batch, height, width, channels] over pixels, as [batch, 1, width, channels].

    The mean is repeated along the width, so that broadcasting it operates on whole rows. They
    fill a CPU's vector registers, which the few channels of one pixel would not.
    """
    column_sums = x.sum(1, keepdim=True)
    return (column_sums.mean(2, keepdim=True) / x.shape[1]).expand_as(column_sums).contiguous()


class _InstanceNormFunction(torch.autograd.Function):
    """Computes (x - mean) * inverse_std on [batch, height, width, channels].

    The function also returns inverse_std, through which a gradient penalty's second derivative
    flows.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        centered = x - _compute_spatial_mean(x)
        inverse_std = (_compute_spatial_mean(centered * centered) + EPSILON).rsqrt()
        output = centered.mul_(inverse_std)
        ctx.save_for_backward(output, inverse_std)
        return output, inverse_std

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor, grad_inverse_std: Tensor) -> Tensor:
        output, inverse_std = ctx.saved_tensors
        std_term = (grad_inverse_std * inverse_std).mean(2, keepdim=True) / output.shape[1]
        output_coefficient = _compute_spatial_mean(grad_output * output) + std_term
        centered_grad = grad_output - _compute_spatial_mean(grad_output)
        return centered_grad.addcmul_(output, -output_coefficient).mul_(inverse_std)


class InstanceNorm(nn.Module):
    """Normalizes each channel of each image to mean 0 and variance 1, with no affine parameters.

    `F.instance_norm` converts its input to channels first, and the next convolution converts it
    back. On a CPU, this layer avoids both copies.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or torch.compiler.is_exporting():
            return F.instance_norm(x)
        output, _ = _InstanceNormFunction.apply(x.permute(0, 2, 3, 1))
        return output.permute(0, 3, 1, 2)
