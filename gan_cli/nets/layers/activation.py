"""A leaky ReLU that is faster under a gradient penalty."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.nets.base import LEAKY_RELU_SLOPE


class _LeakyReLUFunction(torch.autograd.Function):
    """Leaky ReLU whose gradient is differentiable only with respect to `grad_output`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, negative_slope: float) -> Tensor:
        output = F.leaky_relu(x, negative_slope)
        ctx.negative_slope = negative_slope
        ctx.save_for_backward(output)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        # The kernel reads only the sign of the input, which the output has too.
        output = ctx.saved_tensors[0].detach()
        grad_input = torch.ops.aten.leaky_relu_backward(
            grad_output, output, ctx.negative_slope, False
        )
        return grad_input, None


class LeakyReLU(nn.LeakyReLU):
    """Leaky ReLU for discriminators, whose backward pass omits the zero second derivative.

    Under a gradient penalty, torch's layer backpropagates those zeros through the whole network.
    """

    def __init__(self) -> None:
        super().__init__(LEAKY_RELU_SLOPE)

    def forward(self, x: Tensor) -> Tensor:
        if not x.requires_grad:
            return super().forward(x)
        return _LeakyReLUFunction.apply(x, self.negative_slope)
