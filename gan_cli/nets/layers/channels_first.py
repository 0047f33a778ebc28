"""A memory format conversion that also applies to gradients. It works around MPS bugs."""

from typing import Any

import torch
from torch import Tensor


class ChannelsFirstFunction(torch.autograd.Function):
    """Copies a tensor to channels first, and likewise its gradients of every order.

    It exists for correctness, not speed: `Tensor.contiguous` does not convert the gradient.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.clone(memory_format=torch.contiguous_format)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Tensor:
        return ChannelsFirstFunction.apply(grad_output)
