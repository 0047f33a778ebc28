"""Selection of the device and of the floating-point precision."""

import shutil

import torch

from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_count
from gan_cli.utils.log import logger


def select_device(name: str, local_index: int = 0) -> torch.device:
    """Return the device for the config value `name`. A CUDA device also becomes the current one.

    Args:
        name: "auto", "cpu", "mps", "cuda" or "cuda:N".
        local_index: The index of this rank or parallel job on the machine. Without an explicit
            N, GPUs are assigned round-robin by this index.
    """
    gpu_count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "auto":
        name = _detect_device_type(gpu_count, local_index)
    if name.startswith("cuda"):
        return _select_cuda_device(name, gpu_count, local_index)
    if name == "mps" and not torch.backends.mps.is_available():
        raise UserError("device=mps needs an Apple GPU, and torch finds none. Use device=cpu.")
    return torch.device(name)


def _detect_device_type(gpu_count: int, local_index: int) -> str:
    if gpu_count:
        problem = _probe_gpu(local_index % gpu_count)
        if problem is None:
            return "cuda"
        logger.warning(f"{problem} Using the CPU.")
        return "cpu"
    if torch.backends.mps.is_available():
        return "mps"
    if shutil.which("nvidia-smi"):
        logger.warning(f"Found an NVIDIA driver, but {_describe_missing_cuda()} Using the CPU.")
    return "cpu"


def _select_cuda_device(name: str, gpu_count: int, local_index: int) -> torch.device:
    fix = "Use device=cpu to train without a GPU."
    if not gpu_count:
        raise UserError(f"device={name} is not available: {_describe_missing_cuda()} {fix}")
    index = local_index % gpu_count if name == "cuda" else int(name.removeprefix("cuda:"))
    if index >= gpu_count:
        raise UserError(
            f"device={name} is not available: the last GPU here is cuda:{gpu_count - 1}."
        )
    if problem := _probe_gpu(index):
        raise UserError(f"{problem} {fix}")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _probe_gpu(index: int) -> str | None:
    """Launch a kernel on GPU `index`, and return a description of the failure, if any.

    torch lists a GPU that it was not built for, and fails only at the first kernel.
    """
    try:
        torch.ones(1, device=f"cuda:{index}").add(1).item()
    except RuntimeError as error:
        reason = str(error).splitlines()[0]
        problem = f"This torch cannot run on cuda:{index} ({reason})."
        if "kernel" in reason:
            problem += " Install a build for this GPU: pytorch.org has the command."
        return problem
    return None


def _describe_missing_cuda() -> str:
    if torch.backends.cuda.is_built():
        return "torch finds no usable GPU (nvidia-smi shows whether the driver does)."
    return "this torch is a CPU-only build. Install a CUDA build: pytorch.org has the command."


def validate_distributed_device(name: str, device: torch.device, local_world_size: int) -> None:
    """Raise UserError unless `local_world_size` ranks can train with device=`name`.

    Ranks can share a CPU, but NCCL needs one GPU for each, and MPS has no collective operations.
    """
    if device.type == "mps":
        raise UserError("Several processes cannot train on an Apple GPU. Use device=cpu.")
    gpu_count = 1 if ":" in name else torch.cuda.device_count()
    if device.type == "cuda" and local_world_size > gpu_count:
        raise UserError(
            f"{local_world_size} processes would share {gpu_count} GPU(s) with device={name}. "
            "Use device=cuda, and at most one process for each GPU."
        )


def describe_device(device: torch.device) -> str:
    """Return the name of `device`, with the GPU model for CUDA or the thread count for a CPU."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    if device.type == "cpu":
        return f"cpu ({format_count(torch.get_num_threads(), 'thread')})"
    return str(device)


def should_use_bf16(precision: str, device: torch.device, requires_fp32: bool = False) -> bool:
    """Return whether the config value `precision` selects bf16 autocast on `device`.

    "auto" selects bf16 only on a CPU that supports it natively: emulation is far slower than fp32,
    and small networks gain little on CUDA. With `requires_fp32`, "auto" never selects bf16, which
    has three significant digits.
    """
    if precision == "bf16" and device.type == "mps":
        raise UserError("precision=bf16 is not supported on device=mps. Use precision=fp32.")
    if precision == "tf32" and device.type != "cuda":
        raise UserError("precision=tf32 needs an NVIDIA GPU. Use precision=auto.")
    if precision != "auto":
        return precision == "bf16"
    if requires_fp32 or device.type != "cpu":
        return False
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
