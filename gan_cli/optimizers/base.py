"""The optimizer interface that the trainer uses, with support for CUDA graphs.

The built-in optimizers call the functions behind `torch.optim`'s classes, and do not subclass
`torch.optim.Optimizer`, because constructing one imports `torch._dynamo`. With torch 2.16 on one
core of an AMD EPYC, that import takes 2.0 to 2.3 s and 153 MB, where a default run reaches its
first step in 4 to 5 s and 650 MB. The classes also add 0.1 to 0.2 ms to each update.
"""

import enum
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

# The optimizer state of one parameter. Its keys are stored in checkpoints.
ParameterState = dict[str, Tensor]


class PreconditionerUpdate(enum.Enum):
    """The preconditioner work that an update performs in addition to changing the parameters.

    A CUDA graph cannot branch on the update index, so the trainer plans this on the host.
    """

    NONE = enum.auto()
    # Accumulate the gradient covariance.
    COVARIANCE = enum.auto()
    # Also recompute its eigenvectors. That synchronizes the device, so no graph can capture it.
    EIGENBASIS = enum.auto()


class Optimizer:
    """Base class of optimizers whose state is allocated before the first update.

    Subclasses set `moment_names` and implement `update_parameters`. Callers must call
    `initialize_state` once before `step`.

    Attributes:
        moment_names: The state tensors that have the shape of their parameter.
        capturable: Whether a CUDA graph can capture `step`.
        state: The state of each parameter, in the order of `parameters`.
    """

    moment_names: tuple[str, ...] = ()
    capturable = True

    def __init__(self, parameters: Sequence[Tensor], lr: float) -> None:
        self.parameters = parameters
        self.base_learning_rate = lr
        self.learning_rate: float | Tensor = lr
        self.use_cuda_graphs = False
        self.matmul_dtype = torch.float32
        self.planned_update_count = 0
        self.state: list[ParameterState] = []

    def initialize_state(
        self, use_cuda_graphs: bool = False, matmul_dtype: torch.dtype = torch.float32
    ) -> Self:
        """Allocate the state of every parameter and return this optimizer.

        Args:
            use_cuda_graphs: Keep the learning rate and the step counts on the parameters' device.
            matmul_dtype: The dtype of the preconditioner's matrix products, if there are any.
        """
        self.use_cuda_graphs = use_cuda_graphs
        self.matmul_dtype = matmul_dtype
        if use_cuda_graphs:
            # A graph captures a float as a constant, but reads a tensor again at each replay.
            device = self.parameters[0].device
            self.learning_rate = torch.tensor(self.base_learning_rate, device=device)
        self.state = [self.create_parameter_state(parameter) for parameter in self.parameters]
        return self

    def create_parameter_state(self, parameter: Tensor) -> ParameterState:
        """Return zeroed moments with the shape of `parameter`, and a scalar step count."""
        state = {name: torch.zeros_like(parameter) for name in self.moment_names}
        state["step"] = torch.zeros((), device=parameter.device if self.use_cuda_graphs else "cpu")
        return state

    def plan_updates(self, update_count: int) -> tuple[PreconditionerUpdate, ...]:
        """Reserve the next `update_count` updates and return the argument of `step` for each."""
        start = self.planned_update_count
        self.planned_update_count += update_count
        update_indices = range(start, self.planned_update_count)
        return tuple(self.get_preconditioner_update(index) for index in update_indices)

    def get_preconditioner_update(self, update_index: int) -> PreconditionerUpdate:
        """Return the preconditioner work that is due at the zero-based `update_index`."""
        return PreconditionerUpdate.NONE

    def scale_learning_rate(self, factor: float) -> None:
        """Set the learning rate to `factor` times `base_learning_rate`."""
        if isinstance(self.learning_rate, Tensor):
            self.learning_rate.fill_(self.base_learning_rate * factor)
        else:
            self.learning_rate = self.base_learning_rate * factor

    @torch.no_grad()
    def step(self, preconditioner_update: PreconditionerUpdate | None = None) -> None:
        """Update the parameters that have a gradient, then set their gradients to None.

        Args:
            preconditioner_update: An element of `plan_updates`. None plans one update now.
        """
        if preconditioner_update is None:
            (preconditioner_update,) = self.plan_updates(1)
        parameters = []
        gradients = []
        states = []
        for parameter, state in zip(self.parameters, self.state, strict=True):
            if parameter.grad is not None:
                parameters.append(parameter)
                gradients.append(parameter.grad)
                states.append(state)
        self.update_parameters(parameters, gradients, states, preconditioner_update)
        for parameter in parameters:
            parameter.grad = None

    def update_parameters(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        states: list[ParameterState],
        preconditioner_update: PreconditionerUpdate,
    ) -> None:
        """Apply the update rule in place to `parameters` and `states`. The lists are parallel."""
        raise NotImplementedError

    def state_dict(self) -> dict[Any, Any]:
        """Return the state of each parameter, keyed by the parameter's index."""
        return dict(enumerate(self.state))

    def load_state_dict(self, state_dict: dict[Any, Any]) -> None:
        """Copy `state_dict` into the allocated state.

        The tensors are copied, not assigned, because fused kernels assume that a moment has the
        memory format of its parameter.
        """
        for state, saved_state in zip(self.state, state_dict.values(), strict=True):
            for name, tensor in state.items():
                tensor.copy_(saved_state[name])
        self.planned_update_count = max(int(state["step"]) for state in state_dict.values())
