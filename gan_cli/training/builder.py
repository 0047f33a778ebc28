"""Construction of the data module, the method and the trainer from a config."""

from dataclasses import dataclass

import torch
from torch import nn

from gan_cli.config.checks import validate_config
from gan_cli.config.field_types import Trait
from gan_cli.config.instantiate import build_component, get_section_component
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.schema import Config, OptimConfig
from gan_cli.data.factory import create_data_module
from gan_cli.data.modules.base import DataModule
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.methods import Method, Phase
from gan_cli.methods.builder import build_checked_component, build_method
from gan_cli.nets.backbone import Backbone
from gan_cli.nets.memory_format import adapt_to_device
from gan_cli.optimizers.adapter import TorchOptimizerAdapter
from gan_cli.optimizers.base import Optimizer
from gan_cli.training.distributed import DistributedContext
from gan_cli.training.ema import EMA
from gan_cli.training.schedules import LearningRateSchedule, TrainingDuration
from gan_cli.training.trainer import Trainer
from gan_cli.utils.devices import should_use_bf16
from gan_cli.utils.errors import UserError
from gan_cli.utils.seeds import fork_device_rng, fork_seeded_rng
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects

BACKBONE_STATISTICS_SAMPLE_COUNT = 64
# The groups whose components run inside a training step.
STEP_GROUPS = ("model", "net", "backbone", "loss", "penalty", "augment", "optim")


@dataclass(frozen=True)
class TrainingSetup:
    """A resolved config, with the data module and the trainer that were built from it."""

    config: Config
    data_module: DataModule
    trainer: Trainer
    user_objects: UserObjects = NO_USER_OBJECTS

    @property
    def duration(self) -> TrainingDuration:
        """The step and time limits of the run."""
        return TrainingDuration.from_config(self.config, self.data_module.sample_count)

    @property
    def progress(self) -> float:
        """The completed fraction of the run."""
        return self.duration.compute_progress(self.trainer.step, self.trainer.seconds)


def load_data_module(
    raw_config: RawConfig,
    user_objects: UserObjects = NO_USER_OBJECTS,
    record: SplitRecord = EMPTY_SPLIT_RECORD,
) -> DataModule:
    """Validate `raw_config`, which may still contain `auto` values, and return its data module."""
    return create_data_module(validate_config(raw_config).data, user_objects, record)


def prepare_method(
    config: Config,
    data_module: DataModule,
    device: torch.device,
    dtype: torch.dtype,
    user_objects: UserObjects = NO_USER_OBJECTS,
) -> tuple[Method, Backbone | None]:
    """Return the method and its backbone, fitted to the data and moved to `device`.

    `dtype` is that of the frozen backbone. The method's weights stay in float32.
    """
    backbone = _build_backbone(config, data_module)
    method = build_method(config, data_module.info, user_objects, backbone=backbone)
    method.fit_dataset(data_module.train_dataset)
    if backbone is not None:
        backbone.to(device, dtype)
    return method.to(device), backbone


def _build_backbone(config: Config, data_module: DataModule) -> Backbone | None:
    """Return the backbone of `config` with feature statistics of real images, or None."""
    with fork_seeded_rng(config.seed, "backbone"):
        backbone = build_checked_component(
            "backbone",
            config.backbone,
            expected_type=Backbone | nn.Module | None,
            type_description="a module",
        )
        if backbone is None:
            return None
        if isinstance(backbone, nn.Module):
            backbone = Backbone(backbone)
        if Trait.IMAGES not in data_module.info.capabilities:
            raise UserError(f"backbone={config.backbone.name} requires images. Use backbone=none.")
        backbone.set_domains(data_module.info.output_domains)
        real_batches = data_module.iter_real_samples(BACKBONE_STATISTICS_SAMPLE_COUNT)
        backbone.compute_feature_statistics(real_batches)
    return backbone


def build_trainer(
    config: Config,
    data_module: DataModule,
    device: torch.device,
    distributed: DistributedContext | None = None,
    user_objects: UserObjects = NO_USER_OBJECTS,
) -> Trainer:
    """Return a trainer at step 0 for the resolved `config`, with its method on `device`."""
    distributed = distributed or DistributedContext()
    micro_batch_size = _compute_micro_batch_size(config, distributed.world_size)
    use_bf16 = should_use_bf16(config.precision, device, data_module.info.requires_fp32)
    dtype = torch.bfloat16 if use_bf16 else torch.float32
    capturable = config.cuda_graphs and device.type == "cuda"
    # An all_reduce inside a CUDA graph is untested, so distributed runs have to opt in.
    use_cuda_graphs = capturable and (distributed.world_size == 1 or config.torchrun_graphs)

    method, backbone = prepare_method(config, data_module, device, dtype, user_objects)
    adapt_to_device(method, device)
    _validate_plugin_augmentation(config, data_module, device)
    with torch.no_grad():  # a user's own networks may be initialized differently on each rank
        distributed.broadcast(method.state_dict().values())
    if micro_batch_size == 1 and any(
        isinstance(module, nn.BatchNorm1d) for module in method.modules()
    ):
        raise UserError(
            f"batch_size={config.batch_size} leaves 1 sample per forward pass, but this network's "
            "batch norm requires 2. Raise batch_size."
        )

    def create_optimizer(phase: Phase) -> Optimizer:
        optimizer = _build_optimizer(config.optim, phase)
        return optimizer.initialize_state(use_cuda_graphs=capturable, matmul_dtype=dtype)

    loader = data_module.create_loader(
        batch_size=config.batch_size,
        device=device,
        seed=config.seed,
        mirror=config.data.mirror,
        rank=distributed.rank,
        world_size=distributed.world_size,
    )
    decay = build_component("schedule", config.schedule)
    return Trainer(
        method,
        loader,
        create_optimizer,
        lr_schedule=LearningRateSchedule(decay, warmup_steps=config.schedule.warmup),
        ema=EMA(method.generator, config.ema.half_life, config.batch_size),
        distributed=distributed,
        seed=config.seed,
        accumulation_steps=config.accumulate,
        use_bf16=use_bf16,
        share_batches=config.data.rules >= 3,
        use_cuda_graphs=use_cuda_graphs,
        has_user_code=_has_user_code(config),
        backbone_fingerprint=backbone.fingerprint if backbone else None,
    )


def _has_user_code(config: Config) -> bool:
    """Return whether a step runs a plug-in, or networks that were passed to the Python API."""
    components = [get_section_component(group, getattr(config, group)) for group in STEP_GROUPS]
    return any(not component.is_builtin or component.takes_user_objects for component in components)


def _compute_micro_batch_size(config: Config, world_size: int) -> int:
    """Return the samples per forward pass, or raise UserError if batch_size is not divisible."""
    micro_batch_count = world_size * config.accumulate
    if config.batch_size % micro_batch_count:
        raise UserError(
            f"batch_size={config.batch_size} cannot be split evenly over {world_size} "
            f"process(es) and accumulate={config.accumulate}. Use a multiple of "
            f"{micro_batch_count}."
        )
    return config.batch_size // micro_batch_count


def _validate_plugin_augmentation(
    config: Config, data_module: DataModule, device: torch.device
) -> None:
    """Raise UserError if a plug-in augmentation changes the shape or is not differentiable."""
    if get_section_component("augment", config.augment).is_builtin:
        return
    samples = next(data_module.iter_real_samples(4)).to(device).requires_grad_()
    with fork_device_rng(device):
        augmented = build_component("augment", config.augment)(samples)
    if augmented.shape != samples.shape or not augmented.requires_grad:
        raise UserError(
            f"augment={config.augment.name} must preserve the shape and the gradient of its input."
        )


def _build_optimizer(optim_config: OptimConfig, phase: Phase) -> Optimizer:
    """Build the optimizer of `phase`, with the learning rate and weight decay of its network."""
    network_lr = optim_config.g_lr if phase.player == "generator" else optim_config.d_lr
    if network_lr:
        optim_config = optim_config.model_copy(update={"lr": network_lr})
    if phase.player == "discriminator" and optim_config.d_weight_decay is not None:
        optim_config = optim_config.model_copy(update={"weight_decay": optim_config.d_weight_decay})
    try:
        optimizer = build_checked_component(
            "optim",
            optim_config,
            phase.parameters,
            expected_type=Optimizer | torch.optim.Optimizer,
            type_description="a torch.optim.Optimizer",
        )
    except ValueError as error:  # torch's optimizers raise it for an invalid option or parameter
        raise UserError(f"optim={optim_config.name} cannot be created: {error}") from None
    if isinstance(optimizer, Optimizer):
        return optimizer
    return TorchOptimizerAdapter(optimizer, dict(optim_config))
