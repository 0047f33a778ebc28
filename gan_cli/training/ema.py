"""The exponential moving average (EMA) of the generator's weights, which is used for sampling."""

import copy

import torch
from torch import nn

# The half-life is at most this fraction of the images seen, so the initial weights decay quickly.
RAMPUP_RATIO = 0.05


class EMA:
    """Maintains an averaged copy of a generator.

    Args:
        generator: The generator that is being trained.
        half_life: The half-life of the average, in images. At 0, the copy equals `generator`.
        batch_size: The number of images per step, over all processes.
    """

    def __init__(self, generator: nn.Module, half_life: float, batch_size: int) -> None:
        self.half_life = half_life
        self.batch_size = batch_size
        self.generator = copy.deepcopy(generator).requires_grad_(False)
        self._source_generator = generator
        self._source_parameters: list[torch.Tensor] = list(generator.parameters())
        self._averaged_parameters: list[torch.Tensor] = list(self.generator.parameters())
        # 1 - decay. It is a tensor, so that a captured CUDA graph reads its current value.
        self._update_weight = torch.ones((), device=self._averaged_parameters[0].device)

    def update_decay(self, step: int) -> None:
        """Set the decay for the update that follows `step` completed steps."""
        if self.half_life:
            half_life = min(self.half_life, RAMPUP_RATIO * (step + 1) * self.batch_size)
            self._update_weight.fill_(1 - 0.5 ** (self.batch_size / half_life))

    @torch.no_grad()
    def update_parameters(self) -> None:
        """Move the averaged parameters toward those of the trained generator."""
        if self.half_life:
            # This takes three kernels; _foreach_lerp_ with a tensor weight takes one per parameter.
            deltas = torch._foreach_sub(self._source_parameters, self._averaged_parameters)
            torch._foreach_mul_(deltas, self._update_weight)
            torch._foreach_add_(self._averaged_parameters, deltas)

    @torch.no_grad()
    def get_generator(self) -> nn.Module:
        """Return the averaged generator, after copying the trained generator's buffers into it."""
        targets = list(self.generator.buffers())
        sources = list(self._source_generator.buffers())
        if not self.half_life:
            targets += self._averaged_parameters
            sources += self._source_parameters
        for target, source in zip(targets, sources, strict=True):
            target.copy_(source)
        return self.generator
