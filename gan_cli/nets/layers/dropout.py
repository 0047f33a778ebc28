"""A dropout layer that is faster on CPUs."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Dropout that derives four mask elements from each random 64-bit integer on a CPU.

    torch's CPU generator is sequential, so the number of draws determines the cost. The drop
    probability is rounded down to a multiple of 2**-16.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and self.training and self.p and x.numel() % 4 == 0):
            return super().forward(x)
        random_bits = torch.empty(x.numel() // 4, dtype=torch.int64).random_(-(2**63), None)
        threshold = int(self.p * 2**16) - 2**15
        keep_mask = random_bits.view(torch.int16).view(x.shape) >= threshold
        return x * keep_mask.view(torch.uint8).to(x.dtype) * (1 / (1 - self.p))
