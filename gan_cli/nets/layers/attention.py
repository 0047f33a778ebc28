"""Self-attention over a feature map, as in SAGAN (Zhang et al. 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def compute_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Return softmax(queries @ keysᵀ) @ values. Each tensor is [batch, positions, features].

    On a CPU, except during export, this uses torch's fused kernel. That never materializes the
    attention weights, which would take half a gigabyte at 128 px.
    """
    if not queries.is_cpu or torch.compiler.is_exporting():
        return (queries @ keys.mT).softmax(2) @ values
    # The fused kernel needs a head dimension, and equally many features in all three tensors.
    queries, keys, values = (
        F.pad(x, (0, values.shape[2] - x.shape[2]))[:, None] for x in (queries, keys, values)
    )
    return F.scaled_dot_product_attention(queries, keys, values, scale=1.0).squeeze(1)


def apply_max_pool(x: Tensor) -> Tensor:
    """Return the maximum of each 2x2 block of `x` [batch, height, width, features].

    The result is [batch, height // 2, width // 2, features]. This is no faster than `F.max_pool2d`,
    but has a second derivative on MPS.
    """
    height = x.shape[1] // 2
    width = x.shape[2] // 2
    blocks = x[:, : 2 * height, : 2 * width].unflatten(2, (width, 2)).unflatten(1, (height, 2))
    return blocks.amax((2, 4))


class SelfAttention(nn.Module):
    """Residual self-attention on [batch, channels, height, width], initialized to the identity.

    The keys and values are max-pooled to half the height and width.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        key_dim = max(1, channels // 8)
        value_dim = max(1, channels // 2)
        self.query = nn.Linear(channels, key_dim, bias=False)
        self.key = nn.Linear(channels, key_dim, bias=False)
        self.value = nn.Linear(channels, value_dim, bias=False)
        self.out = nn.Linear(value_dim, channels, bias=False)
        self.gain = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1)  # [batch, height, width, channels]
        queries = self.query(pixels).flatten(1, 2)  # [batch, positions, key_dim]
        keys = apply_max_pool(self.key(pixels)).flatten(1, 2)  # [batch, positions / 4, key_dim]
        values = apply_max_pool(self.value(pixels)).flatten(1, 2)
        attended = self.out(compute_attention(queries, keys, values))
        attended = attended.view(pixels.shape).permute(0, 3, 1, 2)
        return x + self.gain.to(x.dtype) * attended
