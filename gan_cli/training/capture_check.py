"""Detection of user code whose behavior a CUDA graph would freeze at the time of capture."""

import pickle
import random
from collections.abc import Callable, Hashable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, resolve_name

from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.log import logger

# One comparison would miss half of the branches that a private RNG takes with probability 0.5.
REQUIRED_COMPARISON_COUNT = 8
HOST_READ_METHODS = frozenset(
    {"item", "tolist", "numpy", "cpu", "__bool__", "__float__", "__int__", "__index__"}
)
SCALAR_TYPES = (bool, int, float, complex, str, np.generic)
MAX_DESCRIPTION_LENGTH = 160  # characters of an operation in the warning


class CaptureCheck:
    """Observes a run's first eager steps, and decides whether a replay would be equivalent.

    These are regular training steps, so the check changes no state and no result.

    Attributes:
        failure_reason: Why steps have to stay eager, or None if no reason has been found.
    """

    def __init__(self, method: nn.Module, device: torch.device) -> None:
        self.failure_reason: str | None = None
        self._method = method
        self._device = device
        self._is_warmed_up = False
        self._reference_traces: dict[Hashable, list[str]] = {}
        self._comparison_count = 0

    @property
    def has_passed(self) -> bool:
        """Whether enough steps have been compared, and all of them were equal."""
        return not self.failure_reason and self._comparison_count >= REQUIRED_COMPARISON_COUNT

    def observe_step[T](self, plan: Hashable, run_step: Callable[[], T]) -> T:
        """Return `run_step()`, and compare its operations with an earlier step of `plan`."""
        if self.failure_reason or not self._is_warmed_up:
            self._is_warmed_up = True  # the first step also initializes lazy state
            return run_step()
        old_state = _read_python_state(self._method)
        with _OperationTracer(self._device) as tracer:
            result = run_step()
        self.failure_reason = (
            tracer.host_read
            or self._compare_trace(plan, tracer.operations)
            or _find_state_change(old_state, _read_python_state(self._method))
        )
        if self.failure_reason:
            logger.warning(
                f"Training without CUDA graphs, which is slower, because {self.failure_reason}. "
                "A graph replays fixed operations and runs no Python code. cuda_graphs=false "
                "skips this check."
            )
        return result

    def _compare_trace(self, plan: Hashable, trace: list[str]) -> str | None:
        """Describe the first difference between `trace` and the first trace of `plan`, if any."""
        reference_trace = self._reference_traces.setdefault(plan, trace)
        if reference_trace is trace:
            return None
        self._comparison_count += 1
        for expected, actual in zip_longest(reference_trace, trace, fillvalue="nothing"):
            if expected != actual:
                return (
                    f"one step ran {expected[:MAX_DESCRIPTION_LENGTH]} where another ran "
                    f"{actual[:MAX_DESCRIPTION_LENGTH]}"
                )
        return None


class _OperationTracer(TorchFunctionMode):
    """Records each torch call with the arguments that a CUDA graph would store as constants.

    A TorchDispatchMode would change results, since ATen selects other formulas while one is active.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.operations: list[str] = []
        self.host_read: str | None = None
        self._device_type = device.type

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not torch.compiler.is_compiling():
            self._record_call(function, args, kwargs)
        return function(*args, **kwargs)

    def _record_call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        short_name = getattr(function, "__name__", type(function).__name__)
        name = resolve_name(function) or short_name
        is_host_read = short_name in HOST_READ_METHODS and args and torch.is_tensor(args[0])
        if is_host_read and args[0].device.type == self._device_type:
            self.host_read = self.host_read or f"a step reads a tensor on the host with {name}"
        arguments = [self._describe_value(value) for value in args]
        arguments += [f"{key}={self._describe_value(value)}" for key, value in kwargs.items()]
        self.operations.append(f"{name}({', '.join(arguments)})")

    def _describe_value(self, value: Any) -> str:
        """Return a trace entry for `value`: a device tensor's dtype and shape, or host content.

        Host arrays are hashed, and unknown objects are reduced to their type name.
        """
        if isinstance(value, Tensor):
            if value.is_cpu and self._device_type != "cpu":
                dense_value = value.detach().to_dense().contiguous()
                return self._describe_value(dense_value.flatten().view(torch.uint8).numpy())
            return f"{value.dtype}{list(value.shape)}"
        if isinstance(value, np.ndarray):
            return f"<host data {compute_fingerprint(value.tobytes())}>"
        if isinstance(value, slice):
            return f"slice{self._describe_value([value.start, value.stop, value.step])}"
        if isinstance(value, list | tuple):
            return f"({', '.join(map(self._describe_value, value))})"
        if value is None or isinstance(value, (*SCALAR_TYPES, torch.dtype, range)):
            return repr(value)
        return type(value).__name__


def _read_python_state(method: nn.Module) -> dict[str, Any]:
    """Return the global RNG states and the modules' scalar attributes, by their display names.

    A change reveals a rare or counter-driven branch, which a few traces would miss.
    """
    state: dict[str, Any] = {
        "the state of Python's random module": random.getstate(),
        "the state of numpy.random": pickle.dumps(np.random.get_state()),
    }
    for module_name, module in method.named_modules():
        for name, value in vars(module).items():
            if isinstance(value, SCALAR_TYPES):
                path = f"{module_name}.{name}".lstrip(".")
                state[f"the Python attribute {path}"] = repr(value)
    return state


def _find_state_change(old_state: dict[str, Any], new_state: dict[str, Any]) -> str | None:
    """Describe the first entry that differs between two results of `_read_python_state`."""
    for name, value in new_state.items():
        if old_state.get(name) != value:
            return f"a step changes {name}"
    return None
