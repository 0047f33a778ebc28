"""Collective operations among the processes that torchrun starts for one run."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gan_cli.utils.environment import is_under_torchrun
from gan_cli.utils.errors import ErrorCode, TrainingError, UserError
from gan_cli.utils.memory_errors import is_out_of_memory_error

SETUP_TIMEOUT = timedelta(hours=6)  # one rank may be decoding a large image directory
STEP_TIMEOUT = timedelta(minutes=10)  # a rank that is unresponsive for this long is considered dead
SHUTDOWN_DELAY_SECONDS = 0.2


@dataclass
class DistributedContext:
    """This process's rank among those of a run. With one process, collectives do nothing."""

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0  # among the processes on this machine
    local_world_size: int = 1
    step_group: Any = None  # the ranks of the default process group, with STEP_TIMEOUT

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def all_reduce_mean(self, tensors: list[Tensor]) -> None:
        """Average `tensors` over all ranks in place, in a single all_reduce."""
        if self.world_size == 1:
            return
        with _flatten_tensors(tensors) as flat_tensor, _translate_collective_errors():
            dist.all_reduce(flat_tensor, group=self.step_group)
            flat_tensor /= self.world_size

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return each value's maximum over all ranks, without synchronizing with a GPU."""
        if self.world_size == 1:
            return list(values)
        maxima = torch.tensor(values, dtype=torch.float64)
        with _translate_collective_errors():
            dist.all_reduce(maxima, dist.ReduceOp.MAX, group=self.step_group)
        return maxima.tolist()

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite `tensors` with those of rank 0, in a single broadcast."""
        if self.world_size == 1:
            return
        tensor_list = list(tensors)
        if tensor_list:
            with _flatten_tensors(tensor_list) as flat_tensor, _translate_collective_errors():
                dist.broadcast(flat_tensor, 0, group=self.step_group)

    def run_on_main[T](self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0, and return its result or raise its UserError on every rank."""
        if self.world_size == 1:
            return function()
        result = self.run_on_all(lambda: function() if self.is_main_process else None)
        objects: list[Any] = [result]
        with _translate_collective_errors():
            dist.broadcast_object_list(objects, device=torch.device("cpu"))
        return objects[0]

    def run_on_all[T](self, function: Callable[[], T]) -> T:
        """Return `function()` on each rank. A UserError on any rank is raised on all of them."""
        if self.world_size == 1:
            return function()
        error_message = None
        try:
            result = function()
        except UserError as error:
            error_message = str(error) if self.is_main_process else f"Rank {self.rank}: {error}"
        first_failed_rank = torch.tensor(self.world_size if error_message is None else self.rank)
        with _translate_collective_errors():
            dist.all_reduce(first_failed_rank, dist.ReduceOp.MIN)
            if first_failed_rank < self.world_size:
                messages: list[Any] = [error_message]
                dist.broadcast_object_list(
                    messages, int(first_failed_rank), device=torch.device("cpu")
                )
                raise UserError(messages[0])
        return result


@contextlib.contextmanager
def init_distributed() -> Iterator[DistributedContext]:
    """Join torchrun's process group for the block, or yield a single-process context."""
    if not is_under_torchrun():
        yield DistributedContext()
        return
    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=SETUP_TIMEOUT)
    distributed = DistributedContext(
        rank=dist.get_rank(),
        world_size=dist.get_world_size(),
        local_rank=int(os.environ["LOCAL_RANK"]),
        local_world_size=int(os.environ.get("LOCAL_WORLD_SIZE", "1")),
        step_group=dist.new_group(timeout=STEP_TIMEOUT),
    )
    try:
        yield distributed
    finally:
        # gloo's threads acquire the GIL to free their last tensors, and abort the process if the
        # interpreter is already finalizing. A group joins its threads when it is unreferenced.
        distributed.step_group = None
        dist.destroy_process_group()
        time.sleep(SHUTDOWN_DELAY_SECONDS)  # torch's modules may still reference the default group


@contextlib.contextmanager
def _flatten_tensors(tensors: list[Tensor]) -> Iterator[Tensor]:
    """Yield `tensors` as one flat float32 tensor, and copy its values back after the block."""
    flat_tensor = torch.cat([tensor.flatten().float() for tensor in tensors])
    yield flat_tensor
    chunks = flat_tensor.split([tensor.numel() for tensor in tensors])
    for tensor, chunk in zip(tensors, chunks, strict=True):
        tensor.copy_(chunk.view(tensor.shape))


@contextlib.contextmanager
def _translate_collective_errors() -> Iterator[None]:
    """Convert a RuntimeError from a collective into a TrainingError about a lost process."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory_error(error):
            raise
        detail = str(error).splitlines()[0][:200]
        raise TrainingError(
            "Another process of this run has died or timed out. The last checkpoint is intact: "
            f"restart the job with resume=. ({detail})",
            ErrorCode.PROCESS_LOST,
        ) from error
