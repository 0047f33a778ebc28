"""Adam, RMSprop and SGD, each through the fastest of torch's implementations for the device.

They call torch's functional API. `gan_cli.optimizers.base` gives the reason.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from gan_cli.config.components.optimization import (
    AdamOptimOptions,
    RmspropOptimOptions,
    SgdOptimOptions,
)
from gan_cli.optimizers.base import Optimizer, ParameterState, PreconditionerUpdate


def _collect_state(states: list[ParameterState], name: str) -> list[Any]:
    """Return the state tensor called `name` of each parameter."""
    return [state[name] for state in states]


class Adam(Optimizer):
    """Adam (Kingma and Ba 2015). `weight_decay` is added to the gradient, as in torch."""

    moment_names = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        parameters: Sequence[Tensor],
        *,
        lr: float,
        beta1: float,
        beta2: float,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, lr)
        self.beta1 = beta1
        self.beta2 = beta2
        self.eps = eps
        self.weight_decay = weight_decay

    def update_parameters(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        states: list[ParameterState],
        preconditioner_update: PreconditionerUpdate,
    ) -> None:
        use_fused_kernel = self.use_cuda_graphs or self.parameters[0].is_cpu
        adam(
            parameters,
            gradients,
            exp_avgs=_collect_state(states, "exp_avg"),
            exp_avg_sqs=_collect_state(states, "exp_avg_sq"),
            max_exp_avg_sqs=[],
            state_steps=_collect_state(states, "step"),
            fused=True if use_fused_kernel else None,  # None lets torch choose.
            capturable=self.use_cuda_graphs,
            lr=self.learning_rate,
            beta1=self.beta1,
            beta2=self.beta2,
            eps=self.eps,
            weight_decay=self.weight_decay,
            amsgrad=False,
            maximize=False,
        )


class RMSprop(Optimizer):
    """RMSprop without momentum. `weight_decay` is added to the gradient, as in torch."""

    moment_names = ("square_avg",)

    def __init__(
        self,
        parameters: Sequence[Tensor],
        *,
        lr: float,
        alpha: float,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, lr)
        self.alpha = alpha
        self.eps = eps
        self.weight_decay = weight_decay

    def update_parameters(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        states: list[ParameterState],
        preconditioner_update: PreconditionerUpdate,
    ) -> None:
        rmsprop(
            parameters,
            gradients,
            square_avgs=_collect_state(states, "square_avg"),
            grad_avgs=[],
            momentum_buffer_list=[],
            state_steps=_collect_state(states, "step"),
            capturable=self.use_cuda_graphs,
            lr=self.learning_rate,
            alpha=self.alpha,
            eps=self.eps,
            weight_decay=self.weight_decay,
            momentum=0,
            centered=False,
        )


class SGD(Optimizer):
    """SGD with momentum. `weight_decay` is added to the gradient, as in torch."""

    moment_names = ("velocity",)

    def __init__(
        self, parameters: Sequence[Tensor], *, lr: float, momentum: float, weight_decay: float = 0.0
    ) -> None:
        super().__init__(parameters, lr)
        self.momentum = momentum
        self.weight_decay = weight_decay

    def update_parameters(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        states: list[ParameterState],
        preconditioner_update: PreconditionerUpdate,
    ) -> None:
        sgd(
            parameters,
            gradients,
            _collect_state(states, "velocity") if self.momentum else [],
            fused=True if self.use_cuda_graphs else None,  # None lets torch choose.
            lr=self.learning_rate,
            momentum=self.momentum,
            weight_decay=self.weight_decay,
            dampening=0,
            nesterov=False,
            maximize=False,
        )
        # torch's SGD counts no steps, but `load_state_dict` reads the count.
        torch._foreach_add_(_collect_state(states, "step"), 1)


def build_adam(parameters: Sequence[Tensor], options: AdamOptimOptions) -> Adam:
    """Return an Adam optimizer of `parameters`, with the hyperparameters in `options`."""
    return Adam(parameters, **options.model_dump())


def build_rmsprop(parameters: Sequence[Tensor], options: RmspropOptimOptions) -> RMSprop:
    """Return an RMSprop optimizer of `parameters`, with the hyperparameters in `options`."""
    return RMSprop(parameters, **options.model_dump())


def build_sgd(parameters: Sequence[Tensor], options: SgdOptimOptions) -> SGD:
    """Return an SGD optimizer of `parameters`, with the hyperparameters in `options`."""
    return SGD(parameters, **options.model_dump())
