"""An adapter from the `torch.optim.Optimizer` of a plug-in to the trainer's interface."""

from typing import Any, Self

import torch

from gan_cli.optimizers.base import Optimizer, PreconditionerUpdate
from gan_cli.utils.errors import UserError

# Each optimizer class that cannot train a GAN, with the reason.
UNSUPPORTED_OPTIMIZERS = {
    torch.optim.LBFGS: "its line search needs a loss that stays fixed",
    torch.optim.SparseAdam: "it accepts only sparse gradients",
}


class TorchOptimizerAdapter(Optimizer):
    """Adapts a `torch.optim.Optimizer` to `Optimizer`. Its updates never run in a CUDA graph.

    Args:
        optimizer: The optimizer to wrap.
        options: The `optim` section of the config. On resume, its keys take precedence over the
            saved parameter groups.
    """

    capturable = False

    def __init__(self, optimizer: torch.optim.Optimizer, options: dict[str, Any]) -> None:
        reason = UNSUPPORTED_OPTIMIZERS.get(type(optimizer))
        if reason:
            raise UserError(
                f"{type(optimizer).__name__} cannot train a GAN: {reason}. Choose another optim."
            )
        groups = optimizer.param_groups
        parameters = [parameter for group in groups for parameter in group["params"]]
        super().__init__(parameters, float(groups[0]["lr"]))
        self.optimizer = optimizer
        self.options = options
        self.initial_groups = [
            {key: value for key, value in group.items() if key != "params"} for group in groups
        ]

    def initialize_state(
        self, use_cuda_graphs: bool = False, matmul_dtype: torch.dtype = torch.float32
    ) -> Self:
        """Return self, ignoring the arguments. The wrapped optimizer allocates its own state."""
        return self

    def scale_learning_rate(self, factor: float) -> None:
        """Set the learning rate of each parameter group to `factor` times its initial value."""
        groups = self.optimizer.param_groups
        for group, initial_group in zip(groups, self.initial_groups, strict=True):
            group["lr"] = initial_group["lr"] * factor

    def step(self, preconditioner_update: PreconditionerUpdate | None = None) -> None:
        """Update the parameters, clear their gradients, and expose the state tensors in `state`."""
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.state = [
            {name: value for name, value in state.items() if torch.is_tensor(value)}
            for state in self.optimizer.state.values()
        ]

    def state_dict(self) -> dict[Any, Any]:
        """Return the state dict of the wrapped optimizer."""
        return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: dict[Any, Any]) -> None:
        """Load `state_dict`, but keep the options of the current config.

        Some optimizers store running statistics in their parameter groups, so the other entries
        of each group come from `state_dict`.
        """
        self.optimizer.load_state_dict(state_dict)
        groups = self.optimizer.param_groups
        for group, initial_group in zip(groups, self.initial_groups, strict=True):
            for key in self.options.keys() & initial_group.keys():
                group[key] = initial_group[key]
        self.scale_learning_rate(1.0)
