"""Convolutions that compute the same values as torch's, faster, especially under a penalty."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.utils.size import Size

# With at most this many output channels, torch's CPU transposed convolution leaves most vector
# lanes unused, and the sub-pixel form is faster.
MAX_SUBPIXEL_CHANNELS = 4


def _get_default_kernel_size(stride: int) -> int:
    """Return 3 for stride 1, or else twice `stride`, which covers all pixels equally often."""
    return max(3, 2 * stride)


def _get_padding(kernel_size: int, stride: int) -> int:
    """Return the padding with which a convolution divides the height and width by `stride`."""
    return (kernel_size - stride + 1) // 2


def conv_transpose2d(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, output_size: Size
) -> Tensor:
    """Return `F.conv_transpose2d` with the padding of `_get_padding`, at exactly `output_size`.

    `x` is [batch, in, height, width], `weight` is [in, out, kernel, kernel], and `bias` is [out].
    The result is [batch, out, *output_size].
    """
    out_channels = weight.shape[1]
    if x.is_cpu and out_channels <= MAX_SUBPIXEL_CHANNELS and stride > 1:
        return _apply_subpixel_convolution(x, weight, bias, stride, output_size)
    kernel_size = weight.shape[2]
    padding = _get_padding(kernel_size, stride)
    size_differences = [
        output_length - (stride * (input_length - 1) + kernel_size - 2 * padding)
        for input_length, output_length in zip(x.shape[2:], output_size, strict=True)
    ]
    output_padding = [max(0, difference) for difference in size_differences]
    output = F.conv_transpose2d(x, weight, bias, stride, padding, output_padding)
    if min(size_differences) < 0:
        return output[..., : output_size.height, : output_size.width]
    return output


def _apply_subpixel_convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, output_size: Size
) -> Tensor:
    """Compute `conv_transpose2d` as an ordinary convolution followed by a pixel shuffle.

    The shapes are those of `conv_transpose2d`.

    Each position in a `stride` x `stride` block of the output has its own, smaller kernel, so the
    convolution has `stride` squared times as many output channels.
    """
    in_channels, out_channels, kernel_size, _ = weight.shape
    tap_count = math.ceil(kernel_size / stride)
    kernel_padding = tap_count * stride - kernel_size
    if kernel_padding:
        weight = F.pad(weight, (0, kernel_padding, 0, kernel_padding))
    # [in, out, y tap, y offset, x tap, x offset]
    kernels = weight.view(in_channels, out_channels, tap_count, stride, tap_count, stride)
    # [y offset * x offset * out, y tap, x tap, in]
    kernels = kernels.flip(2, 4).permute(3, 5, 1, 2, 4, 0)
    kernels = kernels.reshape(-1, tap_count, tap_count, in_channels)
    if bias is not None:
        bias = bias.repeat(stride**2)
    blocks = F.conv2d(x, kernels.permute(0, 3, 1, 2), bias, stride=1, padding=tap_count - 1)

    rows = blocks.permute(0, 2, 3, 1).unflatten(3, (stride, stride * out_channels)).transpose(2, 3)
    pixels = rows.reshape(-1, stride * blocks.shape[2], stride * blocks.shape[3], out_channels)
    start = _get_padding(kernel_size, stride)
    pixels = pixels[:, start : start + output_size.height, start : start + output_size.width]
    return pixels.contiguous().permute(0, 3, 1, 2)


class _ConvInputGradient(torch.autograd.Function):
    """Returns zeros shaped like a convolution's `output`, and backpropagates its input gradient."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, stride: int, wrapped_weight: list[Tensor], output: Tensor
    ) -> Tensor:
        ctx.weight = wrapped_weight[0]
        ctx.stride = stride
        ctx.input_size = Size(*x.shape[2:])
        return output.new_zeros(()).expand_as(output)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None, None]:
        weight = ctx.weight.to(grad_output.dtype)
        grad_input = conv_transpose2d(grad_output, weight, None, ctx.stride, ctx.input_size)
        return grad_input, None, None, None


def conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """Return `F.conv2d` with the padding of `_get_padding`, with a faster double backward.

    `x` is [batch, in, height, width], `weight` is [out, in, kernel, kernel], and `bias` is [out].
    The result is about [batch, out, height / stride, width / stride].

    A gradient penalty differentiates the gradient with respect to `x`, and torch's formula for
    that is slow. Here that gradient is a transposed convolution, whose backward has fast kernels.
    """
    output = F.conv2d(x.detach(), weight, bias, stride, _get_padding(weight.shape[-1], stride))
    if not (x.requires_grad and torch.is_grad_enabled()):
        return output
    # The weight and input gradients are separate branches, so autograd runs only the requested
    # one. Wrapping `weight` in a list keeps it from being an autograd input of the second branch.
    return output.add_(_ConvInputGradient.apply(x, stride, [weight], output.detach()))


class Conv2d(nn.Conv2d):
    """A convolution that divides the height and width by `stride`, computed by `conv2d`.

    `kernel_size` defaults to 3 at stride 1, and otherwise to twice the stride.
    """

    def __init__(
        self, in_channels: int, out_channels: int, stride: int, kernel_size: int | None = None
    ) -> None:
        kernel_size = kernel_size or _get_default_kernel_size(stride)
        padding = _get_padding(kernel_size, stride)
        super().__init__(in_channels, out_channels, kernel_size, stride, padding)

    def forward(self, x: Tensor) -> Tensor:
        return conv2d(x, self.weight, self.bias, self.stride[0])


class ConvTranspose2d(nn.ConvTranspose2d):
    """A transposed convolution to `output_size`: about `stride` times the input size."""

    def __init__(
        self, in_channels: int, out_channels: int, output_size: Size, stride: int = 2
    ) -> None:
        kernel_size = _get_default_kernel_size(stride)
        padding = _get_padding(kernel_size, stride)
        super().__init__(in_channels, out_channels, kernel_size, stride, padding)
        self.output_size = output_size

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        return conv_transpose2d(x, self.weight, self.bias, self.stride[0], self.output_size)


def _blur_kernel(kernel: Tensor) -> Tensor:
    """Return the mean [out, in, 4, 4] of `kernel` [out, in, 3, 3] at four adjacent offsets.

    This avoids `F.avg_pool2d`, whose channels-last gradient is wrong on GPUs before torch 2.14.
    """
    padded = F.pad(kernel, (1, 1, 1, 1))
    row_sums = padded[..., 1:, :] + padded[..., :-1, :]
    return (row_sums[..., 1:] + row_sums[..., :-1]) / 4


class ConvAvgPool2d(nn.Conv2d):
    """A 3x3 convolution followed by 2x2 average pooling.

    For even sizes, the pooling is folded into a 4x4 kernel at stride 2, which takes less than
    half as many operations.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)
        self.pool = nn.AvgPool2d(2, ceil_mode=True)

    def forward_unfused(self, x: Tensor) -> Tensor:
        """Convolve and then pool `x` [batch, channels, height, width] with torch's layers."""
        return self.pool(super().forward(x))

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[2] % 2 or x.shape[3] % 2:
            return self.forward_unfused(x)
        return conv2d(x, _blur_kernel(self.weight), self.bias, stride=2)


class UpsampleConv2d(nn.Conv2d):
    """Nearest-neighbor 2x upsampling to `output_size`, followed by a 3x3 convolution.

    For even sizes, both are folded into one transposed convolution, the transpose of the one in
    `ConvAvgPool2d`.
    """

    def __init__(self, in_channels: int, out_channels: int, output_size: Size) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)
        self.output_size = output_size

    def forward_unfused(self, x: Tensor) -> Tensor:
        """Upsample and then convolve `x` [batch, channels, height, width] with torch's layers."""
        return super().forward(F.interpolate(x, self.output_size))

    def forward(self, x: Tensor) -> Tensor:
        if self.output_size.height % 2 or self.output_size.width % 2:
            return self.forward_unfused(x)
        kernel = 4 * _blur_kernel(self.weight).flip(2, 3).transpose(0, 1)
        return F.conv_transpose2d(x, kernel, self.bias, stride=2, padding=1)
