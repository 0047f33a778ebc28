"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradient covariance.

Adam scales each element of the gradient independently, although the gradients of a layer are
strongly correlated. Projecting them onto the eigenvectors of their covariance decorrelates them,
and a GAN then needs fewer steps.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from gan_cli.config.components.optimization import SoapOptimOptions
from gan_cli.optimizers.base import ParameterState, PreconditionerUpdate
from gan_cli.optimizers.standard import Adam

# A larger matrix dimension is not preconditioned, because its eigenbasis would cost too much.
MAX_PRECONDITIONED_DIM = 600
COVARIANCE_INTERVAL = 4  # updates
COVARIANCE_DECAY = 0.95
EIGENBASIS_INTERVAL = 100  # updates
EARLY_EIGENBASIS_UPDATES = (0, 8, 24, 48)  # additional update indices at which it is recomputed


class SOAP(Adam):
    """SOAP with decoupled weight decay, as in AdamW, on parameters of two or more dimensions.

    The state of a preconditioned parameter also holds the eigenbases "left" [rows, rows] and
    "right" [columns, columns], or one of them, with "left_covariance" and "right_covariance".
    Its Adam moments are [rows, columns] matrices in that basis.
    """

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
        super().__init__(parameters, lr=lr, beta1=beta1, beta2=beta2, eps=eps)
        self.decoupled_weight_decay = weight_decay

    def create_parameter_state(self, parameter: Tensor) -> ParameterState:
        state = super().create_parameter_state(parameter)
        if parameter.ndim < 2 or len(parameter) == 1:
            return state
        matrix_shape = _flatten_to_matrix(parameter).shape
        for basis_name, dim in zip(("left", "right"), matrix_shape, strict=True):
            if dim <= MAX_PRECONDITIONED_DIM:
                state[basis_name] = torch.eye(dim, dtype=self.matmul_dtype, device=parameter.device)
                state[f"{basis_name}_covariance"] = parameter.new_zeros(dim, dim)
        if _is_preconditioned(state):
            for name in self.moment_names:
                state[name] = parameter.new_zeros(matrix_shape)
        return state

    def get_preconditioner_update(self, update_index: int) -> PreconditionerUpdate:
        if update_index in EARLY_EIGENBASIS_UPDATES or update_index % EIGENBASIS_INTERVAL == 0:
            return PreconditionerUpdate.EIGENBASIS
        if update_index % COVARIANCE_INTERVAL == 0:
            return PreconditionerUpdate.COVARIANCE
        return PreconditionerUpdate.NONE

    def update_parameters(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        states: list[ParameterState],
        preconditioner_update: PreconditionerUpdate,
    ) -> None:
        self._apply_weight_decay(parameters)
        preconditioned_indices = [
            index for index, state in enumerate(states) if _is_preconditioned(state)
        ]
        adam_parameters = list(parameters)
        adam_gradients = list(gradients)
        for index in preconditioned_indices:
            gradient = _flatten_to_matrix(gradients[index]).to(self.matmul_dtype)
            if preconditioner_update is not PreconditionerUpdate.NONE:
                _update_covariances(gradient, states[index])
            if preconditioner_update is PreconditionerUpdate.EIGENBASIS:
                self._refresh_eigenbases(states[index])
            adam_gradients[index] = _project_to_eigenbasis(gradient, states[index]).float()
            # Adam updates these zeros in place, so afterwards they hold the projected step.
            adam_parameters[index] = torch.zeros_like(adam_gradients[index])

        super().update_parameters(adam_parameters, adam_gradients, states, preconditioner_update)

        for index in preconditioned_indices:
            delta = _project_from_eigenbasis(
                adam_parameters[index].to(self.matmul_dtype), states[index]
            )
            parameter_view = parameters[index].movedim(1, -1)
            parameter_view += delta.view(parameter_view.shape)

    def _apply_weight_decay(self, parameters: list[Tensor]) -> None:
        """Decay the parameters that have at least two dimensions, in place."""
        if not self.decoupled_weight_decay:
            return
        matrices = [parameter for parameter in parameters if parameter.ndim > 1]
        if matrices:
            torch._foreach_mul_(matrices, 1 - self.learning_rate * self.decoupled_weight_decay)

    def _refresh_eigenbases(self, state: ParameterState) -> None:
        """Recompute the eigenbases in `state`, and project the first moment into the new ones.

        The second moment is left unchanged: eigenvectors are sorted by eigenvalue, so each
        coordinate keeps approximately its magnitude.
        """
        momentum = _project_from_eigenbasis(state["exp_avg"].to(self.matmul_dtype), state)
        for basis_name in ("left", "right"):
            if basis_name in state:
                state[basis_name].copy_(_compute_eigenvectors(state[f"{basis_name}_covariance"]))
        state["exp_avg"].copy_(_project_to_eigenbasis(momentum, state))


def _flatten_to_matrix(tensor: Tensor) -> Tensor:
    """Reshape [out, in, height, width] to [out, height * width * in], a view if channels last."""
    return tensor.movedim(1, -1).flatten(1)


def _is_preconditioned(state: ParameterState) -> bool:
    return "left" in state or "right" in state


def _update_covariances(gradient: Tensor, state: ParameterState) -> None:
    """Add `gradient` [rows, columns] to the moving averages of the covariances in `state`."""
    if "left" in state:
        state["left_covariance"].lerp_((gradient @ gradient.T).float(), 1 - COVARIANCE_DECAY)
    if "right" in state:
        state["right_covariance"].lerp_((gradient.T @ gradient).float(), 1 - COVARIANCE_DECAY)


def _project_to_eigenbasis(matrix: Tensor, state: ParameterState) -> Tensor:
    """Return `matrix` [rows, columns] expressed in the eigenbases of `state`."""
    if "left" in state:
        matrix = state["left"].T @ matrix
    if "right" in state:
        matrix = matrix @ state["right"]
    return matrix


def _project_from_eigenbasis(matrix: Tensor, state: ParameterState) -> Tensor:
    """Return `matrix` [rows, columns] converted from the eigenbases to parameter coordinates."""
    if "left" in state:
        matrix = state["left"] @ matrix
    if "right" in state:
        matrix = matrix @ state["right"].T
    return matrix


def _compute_eigenvectors(covariance: Tensor) -> Tensor:
    """Return the float64 eigenvectors [dim, dim] of `covariance` [dim, dim], as columns.

    They are in ascending order of eigenvalue.
    """
    if covariance.is_mps:  # MPS supports neither eigh nor float64.
        covariance = covariance.cpu()
    # LAPACK would raise on non-finite values. The trainer reports an overflow with better advice.
    finite_covariance = covariance.double().nan_to_num(nan=0, posinf=0, neginf=0)
    return torch.linalg.eigh(finite_covariance).eigenvectors


def build_soap(parameters: Sequence[Tensor], options: SoapOptimOptions) -> SOAP:
    """Return a SOAP optimizer of `parameters`, with the hyperparameters in `options`."""
    return SOAP(parameters, **options.model_dump())
