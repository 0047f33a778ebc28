"""Context managers that change torch's global state and restore it on exit."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch

from gan_cli.utils.memory import release_freed_memory, retain_freed_memory

CUBLAS_WORKSPACE_VARIABLE = "CUBLAS_WORKSPACE_CONFIG"


@contextlib.contextmanager
def configure_torch(
    *, thread_count: int | None, local_process_count: int, deterministic: bool, tf32: bool
) -> Iterator[None]:
    """Set torch's global state for one run, and restore it for the caller or the next job.

    Args:
        thread_count: The number of intra-op threads. None divides the cores among the processes.
        local_process_count: The number of training processes that share this machine.
        deterministic: Whether to use only deterministic algorithms.
        tf32: Whether CUDA matrix products use TF32, as convolutions do by default.
    """
    retain_freed_memory()
    with contextlib.ExitStack() as exit_stack:
        exit_stack.callback(release_freed_memory)
        previous_thread_count = torch.get_num_threads()
        exit_stack.callback(torch.set_num_threads, previous_thread_count)
        cores_per_process = (os.cpu_count() or 1) // local_process_count
        torch.set_num_threads(thread_count or max(1, min(previous_thread_count, cores_per_process)))
        # Shapes are fixed, so cuDNN's search for the fastest algorithm runs only once.
        exit_stack.enter_context(_set_flag(torch.backends.cudnn, "benchmark", not deterministic))
        if tf32:
            exit_stack.enter_context(
                _set_flag(torch.backends.cuda.matmul, "fp32_precision", "tf32")
            )
        if deterministic and not torch.are_deterministic_algorithms_enabled():
            exit_stack.callback(torch.use_deterministic_algorithms, False)
            torch.use_deterministic_algorithms(True)
        if deterministic and CUBLAS_WORKSPACE_VARIABLE not in os.environ:
            exit_stack.callback(os.environ.pop, CUBLAS_WORKSPACE_VARIABLE)
            os.environ[CUBLAS_WORKSPACE_VARIABLE] = ":4096:8"
        if torch.cuda.is_initialized():
            exit_stack.callback(torch.cuda.set_device, torch.cuda.current_device())
        exit_stack.enter_context(set_default_float32())
        exit_stack.enter_context(torch.inference_mode(False))  # this also enables gradients
        # Autograd orders accumulations by thread-local sequence numbers. Part of a gradient
        # penalty's graph is built on the GPU's worker thread, so that order would depend on
        # earlier work.
        exit_stack.enter_context(torch.autograd.set_multithreading_enabled(not deterministic))
        yield


@contextlib.contextmanager
def set_default_float32() -> Iterator[None]:
    """Make float32 the default dtype in the block, whatever the caller has set."""
    previous_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(previous_dtype)


def disable_tf32() -> contextlib.AbstractContextManager[None]:
    """Return a context that disables TF32 in cuDNN convolutions, since its rounding changes FID."""
    return _set_flag(torch.backends.cudnn.conv, "fp32_precision", "ieee")  # type: ignore[attr-defined]


@contextlib.contextmanager
def _set_flag(backend: Any, name: str, value: Any) -> Iterator[None]:
    previous_value = getattr(backend, name)
    setattr(backend, name, value)
    try:
        yield
    finally:
        setattr(backend, name, previous_value)
