"""The training step, which is the same for every Method."""

from collections.abc import Callable, Iterator
from statistics import fmean

import torch
from torch import Tensor

from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.raw_config import RawConfig
from gan_cli.data.loaders import BatchLoader
from gan_cli.methods import Batch, Method, Phase, Terms
from gan_cli.nets.layers.spectral_norm import find_spectral_norm_weights, update_singular_vectors
from gan_cli.optimizers.base import Optimizer, PreconditionerUpdate
from gan_cli.runs.checkpoint import Checkpoint, TrainingState
from gan_cli.training.capture_check import CaptureCheck
from gan_cli.training.clock import TrainingClock
from gan_cli.training.cuda_graphs import (
    CUDAGraphStep,
    RawBatches,
    StepFunction,
    StepMetrics,
    StepPlan,
)
from gan_cli.training.distributed import DistributedContext
from gan_cli.training.ema import EMA
from gan_cli.training.failures import create_non_finite_error
from gan_cli.training.schedules import LearningRateSchedule
from gan_cli.utils.seeds import seed_device


class Trainer:
    """Runs the phases of a Method, and owns the optimizers and the rest of the training state.

    Args:
        method: The networks and losses, already on the device of `loader`.
        loader: The source of this process's batches.
        create_optimizer: Returns the optimizer for the parameters of a phase.
        lr_schedule: The factor on the learning rate of every optimizer.
        ema: The moving average of `method.generator`.
        distributed: The processes over which gradients are averaged.
        seed: The run's seed, from which each step derives its own.
        accumulation_steps: The number of micro-batches that each batch is split into.
        use_bf16: Whether forward passes run under bfloat16 autocast.
        share_batches: Whether the phases of a step share their batches, so that the discriminator
            sees every sample. Otherwise each update of any phase consumes a batch.
        use_cuda_graphs: Whether steps are captured, provided that every optimizer supports it.
        has_user_code: Whether steps run code that has to pass a `CaptureCheck` before capture.
        backbone_fingerprint: The fingerprint that checkpoints store instead of the backbone.
    """

    def __init__(
        self,
        method: Method,
        loader: BatchLoader,
        create_optimizer: Callable[[Phase], Optimizer],
        *,
        lr_schedule: LearningRateSchedule,
        ema: EMA,
        distributed: DistributedContext,
        seed: int = 0,
        accumulation_steps: int = 1,
        use_bf16: bool = False,
        share_batches: bool = True,
        use_cuda_graphs: bool = False,
        has_user_code: bool = False,
        backbone_fingerprint: str | None = None,
    ) -> None:
        self.method = method
        self.loader = loader
        self.device = loader.device
        self.lr_schedule = lr_schedule
        self.ema = ema
        self.distributed = distributed
        self.seed = seed
        self.accumulation_steps = accumulation_steps
        self.use_bf16 = use_bf16
        self.share_batches = share_batches
        self.backbone_fingerprint = backbone_fingerprint
        self.phases = method.phases()
        self.optimizers = {phase.name: create_optimizer(phase) for phase in self.phases}

        spectral_weights = find_spectral_norm_weights(method)
        self._spectral_weights = {}
        for phase in self.phases:
            parameter_ids = {id(parameter) for parameter in phase.parameters}
            self._spectral_weights[phase.name] = [
                entry for entry in spectral_weights if id(entry.weight) in parameter_ids
            ]

        # The method broadcasts its transient state itself, and only the part that has changed.
        method.set_broadcast(distributed.broadcast)
        self._broadcast_keys = method.state_dict().keys() - method.get_transient_keys()

        self._step_function: StepFunction = self._run_phases
        if use_cuda_graphs and all(optimizer.capturable for optimizer in self.optimizers.values()):
            capture_check = CaptureCheck(method, self.device) if has_user_code else None
            self._step_function = CUDAGraphStep(self._run_phases, capture_check)

        self.step = 0  # the completed generator updates
        self.batch_count = 0  # the consumed batches
        self.seconds = 0.0  # the training time as of the last step, which the loop updates
        self.clock = TrainingClock()
        self.lr_factor = 1.0
        self._pending_metrics: dict[int, StepMetrics] = {}  # by step, until they are validated

    def train_step(self, progress: float = 0.0) -> None:
        """Run one step at `progress`, the completed fraction of the run, without a host sync.

        All values that vary between steps are set here, outside of any CUDA graph.
        """
        seed_device(self.device, self.seed, "step", self.step, self.distributed.rank)
        lr_factor = self.lr_schedule.compute_factor(self.step, progress)
        if lr_factor != self.lr_factor:
            self.lr_factor = lr_factor
            for optimizer in self.optimizers.values():
                optimizer.scale_learning_rate(lr_factor)
        self.ema.update_decay(self.step)

        plan = tuple(
            self.optimizers[phase.name].plan_updates(phase.repeats(self.step))
            for phase in self.phases
        )
        batch_count = self._count_batches(plan)
        raw_batches = self.loader.load_batches(self.batch_count, batch_count)
        metrics = self._step_function(plan, raw_batches)
        self.step += 1
        self.batch_count += batch_count
        self._pending_metrics[self.step] = metrics

    def _count_batches(self, plan: StepPlan) -> int:
        """Return the number of batches that a step with `plan` consumes."""
        update_counts = [len(updates) for updates in plan]
        if not self.share_batches:
            return sum(update_counts)
        discriminator_counts = [
            count
            for phase, count in zip(self.phases, update_counts, strict=True)
            if phase.player == "discriminator"
        ]
        return max(discriminator_counts, default=0) or max(update_counts)

    def _run_phases(self, plan: StepPlan, raw_batches: RawBatches) -> StepMetrics:
        """Run each update in `plan` on its batch. This is what a CUDA graph captures."""
        metrics: Terms = {}
        batch_count = self._count_batches(plan)
        batch_index = 0
        for phase, updates in zip(self.phases, plan, strict=True):
            if self.share_batches:  # every phase ends on the last batch
                batch_index = -len(updates) % batch_count
            for preconditioner_update in updates:
                raw_batch = {name: tensor[batch_index] for name, tensor in raw_batches.items()}
                batch = self.loader.preprocess(raw_batch)
                metrics |= self.update_phase(phase, batch, preconditioner_update)
                batch_index = (batch_index + 1) % batch_count
        self.ema.update_parameters()
        # Only rank 0 is saved, so an exact resume requires that all ranks have its buffers.
        self.distributed.broadcast(
            buffer for name, buffer in self.method.named_buffers() if name in self._broadcast_keys
        )
        return StepMetrics(list(metrics), torch.stack(list(metrics.values())))

    def update_phase(
        self, phase: Phase, batch: Batch, preconditioner_update: PreconditionerUpdate | None = None
    ) -> Terms:
        """Take one optimizer step for `phase` on `batch`, and return the scalar metrics."""
        metrics = self.compute_gradients(phase, batch)
        self.optimizers[phase.name].step(preconditioner_update)
        update_singular_vectors(self._spectral_weights[phase.name])
        if phase.after:
            with torch.no_grad():
                phase.after(metrics)
        return metrics

    def compute_gradients(self, phase: Phase, batch: Batch) -> Terms:
        """Set the gradients of `phase.parameters`, and return the losses and statistics.

        The gradients and the returned scalars are means over all micro-batches and all processes.
        """
        metrics: Terms = {}
        for micro_batch in _split_batch(batch, self.accumulation_steps):
            with self._create_autocast():
                losses, statistics = phase.compute(micro_batch)
            # `inputs` skips the weight gradients of the network that this phase does not update.
            torch.autograd.backward(list(losses.values()), inputs=phase.parameters)
            for name, value in (losses | statistics).items():
                value = value.detach().float()
                metrics[name] = metrics[name] + value if name in metrics else value
        tensors = [parameter.grad for parameter in phase.parameters if parameter.grad is not None]
        tensors += metrics.values()
        if self.accumulation_steps > 1:
            torch._foreach_div_(tensors, self.accumulation_steps)
        self.distributed.all_reduce_mean(tensors)
        return metrics

    @torch.no_grad()
    def compute_mean_logit(self, batches: list[Batch]) -> float | None:
        """Return the discriminator's mean logit on real `batches`, or None if the method has none.

        The method runs in eval mode, so that batch norm statistics are not updated.
        """
        training_modes = {module: module.training for module in self.method.modules()}
        mean_logits = []
        try:
            self.method.eval()
            with self._create_autocast():
                for batch in batches:
                    device_batch = {name: tensor.to(self.device) for name, tensor in batch.items()}
                    mean_logit = self.method.compute_mean_logit(device_batch)
                    if mean_logit is None:
                        return None
                    mean_logits.append(float(mean_logit))
        finally:
            for module, is_training in training_modes.items():
                module.training = is_training
        batch_sizes = [len(next(iter(batch.values()))) for batch in batches]
        return fmean(mean_logits, batch_sizes)

    def _create_autocast(self) -> torch.autocast:
        # Even a disabled autocast rejects some device types, such as meta.
        device_type = self.device.type if self.use_bf16 else "cpu"
        return torch.autocast(device_type, dtype=torch.bfloat16, enabled=self.use_bf16)

    def collect_metrics(self) -> dict[str, float]:
        """Synchronize with the device, and return the losses and statistics of the last step.

        Raises:
            TrainingError: If any step since the previous call had a non-finite value.
        """
        pending_metrics = self._pending_metrics
        self._pending_metrics = {}
        if not torch.cat([metrics.values for metrics in pending_metrics.values()]).isfinite().all():
            for step, metrics in pending_metrics.items():
                for name, value in zip(metrics.names, metrics.values, strict=True):
                    if not value.isfinite():
                        raise create_non_finite_error(f"{name} became {value}", step)
        last_metrics = pending_metrics[self.step]
        return dict(zip(last_metrics.names, last_metrics.values.tolist(), strict=True))

    def validate_state(self) -> None:
        """Raise TrainingError if a weight, buffer or optimizer moment is not finite.

        A moment can overflow while every loss stays finite, which silently freezes its parameter.
        """
        tensors = {
            name: tensor
            for name, tensor in self._iter_named_state()
            if tensor.is_floating_point() and tensor.numel()
        }
        max_magnitudes = torch.stack([tensor.abs().amax().float() for tensor in tensors.values()])
        for name, is_finite in zip(tensors, max_magnitudes.isfinite().tolist(), strict=True):
            if not is_finite:
                raise create_non_finite_error(f"{name} is not finite", self.step)

    def _iter_named_state(self) -> Iterator[tuple[str, Tensor]]:
        """Yield each tensor of the method and the optimizers, with its name for error messages."""
        yield from self.method.state_dict().items()
        for phase_name, optimizer in self.optimizers.items():
            for index, moments in enumerate(optimizer.state):
                for moment_name, moment in moments.items():
                    name = f"The {phase_name} optimizer's {moment_name} of parameter {index}"
                    yield name, moment.to(self.device)

    def create_checkpoint(self, raw_config: RawConfig, dataset_info: DatasetInfo) -> Checkpoint:
        """Return the current state as a checkpoint. Its tensors are references, not copies."""
        training_state = TrainingState(
            batch_count=self.batch_count,
            seconds=self.seconds,
            method_state=self.method.state_dict(),
            backbone_fingerprint=self.backbone_fingerprint,
            optimizer_states={
                name: optimizer.state_dict() for name, optimizer in self.optimizers.items()
            },
        )
        return Checkpoint(
            raw_config=raw_config,
            dataset_info=dataset_info,
            step=self.step,
            ema_state=self.ema.get_generator().state_dict(),
            training_state=training_state,
        )

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Restore the state in `checkpoint`. Transient state that it lacks is left unchanged."""
        training_state = checkpoint.get_training_state()
        self.step = checkpoint.step
        self.batch_count = training_state.batch_count
        self.seconds = training_state.seconds
        current_state = self.method.state_dict()
        transient_state = {key: current_state[key] for key in self.method.get_transient_keys()}
        self.method.load_state_dict(transient_state | training_state.method_state)
        self.ema.generator.load_state_dict(checkpoint.ema_state)
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(training_state.optimizer_states[name])


def _split_batch(batch: Batch, chunk_count: int) -> Iterator[Batch]:
    """Yield `chunk_count` micro-batches, by splitting each tensor of `batch` along dimension 0."""
    chunks_by_key = [tensor.chunk(chunk_count) for tensor in batch.values()]
    for chunks in zip(*chunks_by_key, strict=True):
        yield dict(zip(batch, chunks, strict=True))
