"""CUDA graph capture, which launches the hundreds of small kernels of a step in one call."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gan_cli.optimizers.base import PreconditionerUpdate
from gan_cli.training.capture_check import CaptureCheck

# An eager step needs this multiple of the graphs' memory, for fragmentation and eigh's workspace.
EAGER_MEMORY_FACTOR = 2

# For each phase, one entry for each of its updates in a step. Equal plans launch equal kernels.
StepPlan = tuple[tuple[PreconditionerUpdate, ...], ...]
RawBatches = dict[str, Tensor]  # each tensor is [batch_count, batch_size, ...]


@dataclass(frozen=True)
class StepMetrics:
    """The losses and statistics of one step. `values` is [len(names)] and stays on the device."""

    names: list[str]
    values: Tensor


StepFunction = Callable[[StepPlan, RawBatches], StepMetrics]


@dataclass(frozen=True)
class _CapturedStep:
    """A CUDA graph, with the tensors that each replay reads and overwrites."""

    graph: torch.cuda.CUDAGraph
    static_inputs: RawBatches
    static_metrics: StepMetrics


class CUDAGraphStep:
    """Runs `step_function` eagerly at the first call with a plan, and as a CUDA graph afterward.

    The eager call is a regular training step. It also creates the optimizer state and the library
    handles, which cannot be created during capture. A replay reads the seed that was set before
    it, so it generates the same random numbers as an eager step.

    With a `capture_check`, all steps are eager unless and until that check has passed.
    """

    def __init__(
        self, step_function: StepFunction, capture_check: CaptureCheck | None = None
    ) -> None:
        self._step_function = step_function
        self._capture_check = capture_check
        self._stream = torch.cuda.Stream()
        # The graphs never run concurrently, so they can share a memory pool.
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._warmed_up_plans: set[StepPlan] = set()
        self._captured_steps: dict[StepPlan, _CapturedStep] = {}

    def __call__(self, plan: StepPlan, raw_batches: RawBatches) -> StepMetrics:
        check = self._capture_check
        if check and not check.has_passed and _is_capturable(plan):
            self._warmed_up_plans.add(plan)
            return check.observe_step(plan, lambda: self._run_eagerly(plan, raw_batches))
        if plan not in self._warmed_up_plans or not _is_capturable(plan):
            self._warmed_up_plans.add(plan)
            return self._run_eagerly(plan, raw_batches)
        if plan not in self._captured_steps:
            self._captured_steps[plan] = self._capture_step(plan, raw_batches)
        captured_step = self._captured_steps[plan]
        for name, tensor in raw_batches.items():
            captured_step.static_inputs[name].copy_(tensor)
        captured_step.graph.replay()
        static_metrics = captured_step.static_metrics
        return StepMetrics(static_metrics.names, static_metrics.values.clone())

    def _run_eagerly(self, plan: StepPlan, raw_batches: RawBatches) -> StepMetrics:
        """Run a step with `plan` on the capture stream, synchronize, and return its metrics."""
        if self._captured_steps and not _has_memory_for_eager_step():
            self._release_graphs()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            metrics = self._step_function(plan, raw_batches)
        self._stream.synchronize()
        if self._captured_steps:
            torch.cuda.empty_cache()  # replays cannot use the blocks that held the activations
        return metrics

    def _release_graphs(self) -> None:
        """Free the graphs and their memory pool. Later steps capture them again."""
        torch.cuda.synchronize()
        self._captured_steps.clear()
        # The allocator rejects a capture into a pool whose last graph has been destroyed.
        self._memory_pool = torch.cuda.graph_pool_handle()
        torch.cuda.empty_cache()

    def _capture_step(self, plan: StepPlan, raw_batches: RawBatches) -> _CapturedStep:
        """Record the kernels of a step with `plan`, without executing them."""
        graph = torch.cuda.CUDAGraph()
        static_inputs = {name: tensor.clone() for name, tensor in raw_batches.items()}
        with torch.cuda.graph(graph, pool=self._memory_pool, stream=self._stream):
            static_metrics = self._step_function(plan, static_inputs)
        return _CapturedStep(graph, static_inputs, static_metrics)


def _has_memory_for_eager_step() -> bool:
    """Return whether free GPU memory is at least EAGER_MEMORY_FACTOR times the graphs' pool.

    An eager step cannot allocate from that pool.
    """
    torch.cuda.empty_cache()  # the unallocated memory that stays reserved is then the pool's
    pool_bytes = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    free_bytes, _ = torch.cuda.mem_get_info()
    return free_bytes >= EAGER_MEMORY_FACTOR * pool_bytes


def _is_capturable(plan: StepPlan) -> bool:
    """Return whether `plan` has no eigenbasis refresh, which a CUDA graph cannot capture."""
    return not any(PreconditionerUpdate.EIGENBASIS in updates for updates in plan)
