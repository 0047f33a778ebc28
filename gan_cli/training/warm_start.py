"""Initialization of a run from another run's weights, for `init=` and progressive training."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.config.changes import diff_configs, get_fixed_keys, inherit_auto_values
from gan_cli.config.checks import validate_config
from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.field_types import AUTO, Trait
from gan_cli.config.instantiate import get_section_component
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.schema import Config
from gan_cli.data.augmentation import Augmentation
from gan_cli.methods.builder import build_generator
from gan_cli.nets import Shapes
from gan_cli.nets.dcgan import MAX_BASE_RESOLUTION
from gan_cli.optimizers.standard import Adam
from gan_cli.runs.checkpoint import Checkpoint
from gan_cli.training.builder import TrainingSetup
from gan_cli.training.weight_transfer import Conditioning, StateDict, match_weights
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_names
from gan_cli.utils.log import logger
from gan_cli.utils.seeds import fork_seeded_rng
from gan_cli.utils.size import Size

DISTILLATION_STEPS = 200
DISTILLATION_BATCH_SIZE = 4
DISTILLATION_LR = 2e-2
MAX_LISTED_LAYERS = 8
# A warm start is rejected if it keeps less than the first fraction of the generator's weights, and
# gets a warning below the second. A net=patch at another size keeps about 10%, and still gains.
MIN_RETAINED_FRACTION = 0.05
WARNING_RETAINED_FRACTION = 0.5
PYRAMID_NETS = ("dcgan", "resnet")  # their width is that of the layer next to the image


def inherit_architecture(
    raw_config: RawConfig, info: DatasetInfo, checkpoint: Checkpoint
) -> RawConfig:
    """Return `raw_config` with the `auto` values of its net and backbone set by `checkpoint`.

    `info` describes the dataset of the new run.

    Raises:
        UserError: If an explicit value is incompatible with the weights of the source run.
    """
    source_config = checkpoint.raw_config
    inherited_config = inherit_auto_values(raw_config, source_config)
    config = raw_config | {group: inherited_config[group] for group in ("net", "backbone")}
    if config["model"].get("clusters") == AUTO and not config["model"].get("conditional"):
        config["model"] = config["model"] | {"clusters": source_config["model"].get("clusters", 0)}
    # A gradient penalty is incompatible with batch norm, so another penalty selects its own norm.
    has_new_penalty = config["penalty"]["name"] != source_config["penalty"]["name"]
    if has_new_penalty and config["net"].get("d_norm") == "batch":
        config["net"] = config["net"] | {"d_norm": raw_config["net"].get("d_norm", AUTO)}

    source_size = checkpoint.dataset_info.sample_shape[1:]
    target_size = info.sample_shape[1:]
    _validate_architecture(config, checkpoint, is_resized=source_size != target_size)
    if source_size == target_size or not (source_size and target_size):
        return config
    if "size" in config["backbone"] and raw_config["backbone"].get("size") == AUTO:
        config["backbone"] = config["backbone"] | {"size": AUTO}
    if raw_config["net"].get("width") == AUTO:
        config["net"] = rescale_net(config["net"], Size(*source_size), Size(*target_size))
    return config


def _validate_architecture(config: RawConfig, checkpoint: Checkpoint, is_resized: bool) -> None:
    """Raise UserError if a net or backbone key that determines weight shapes has changed."""
    adaptable_keys = {"backbone.size", "net.d_norm"}
    if is_resized:
        adaptable_keys.add("net.width")
    # The backbone belongs to the discriminator, which a snapshot or an export does not contain.
    prefixes = ("net.", "backbone.") if checkpoint.training_state else ("net.",)
    for key, (source_value, value) in diff_configs(checkpoint.raw_config, config).items():
        if not key.startswith(prefixes) or key in adaptable_keys:
            continue
        if key in get_fixed_keys(config):
            name = key.removesuffix(".name")
            raise UserError(
                f"The weights of init={config['init']} do not match {name}={value}. "
                f"Use {name}={source_value}, or remove init=."
            )


def rescale_net(net_config: RawConfig, source_size: Size, target_size: Size) -> RawConfig:
    """Return the `net` section whose inner layers have the same channels at `target_size`.

    The width of dcgan and resnet is that of the outermost layer, and doubles with each inner one.
    """
    if net_config["name"] not in PYRAMID_NETS:
        return net_config
    source_depth = len(source_size.get_pyramid(MAX_BASE_RESOLUTION))
    target_depth = len(target_size.get_pyramid(MAX_BASE_RESOLUTION))
    width = net_config["width"] * 2 ** (source_depth - target_depth)
    return net_config | {"width": max(1, round(width))}


def validate_weight_transfer(setup: TrainingSetup, checkpoint: Checkpoint) -> None:
    """Raise UserError if almost none of the generator's weights in `checkpoint` would be kept."""
    matched_weights = _match_checkpoint(setup, checkpoint)
    retained_fraction = _compute_retained_fraction(setup, checkpoint, matched_weights)
    if retained_fraction >= MIN_RETAINED_FRACTION:
        return
    key = "init" if setup.config.init else "grow_from"
    raise UserError(
        f"{key}={dict(setup.config)[key]} would keep only "
        f"{retained_fraction:.1%} of the generator's "
        f"weights, because the other layers differ in shape. Remove {key}=, or use equal networks "
        "at sizes that differ by a power of 2."
    )


def _compute_retained_fraction(
    setup: TrainingSetup, checkpoint: Checkpoint, matched_weights: StateDict
) -> float:
    """Return the matched generator weights as a fraction of the smaller of the two generators."""
    target_state = setup.trainer.method.generator.state_dict(prefix="generator.")
    retained_count = sum(target_state[key].numel() for key in target_state.keys() & matched_weights)
    total_count = min(
        sum(tensor.numel() for tensor in state.values())
        for state in (target_state, checkpoint.ema_state)
    )
    return retained_count / total_count


def load_initial_weights(setup: TrainingSetup, checkpoint: Checkpoint) -> None:
    """Initialize the trainer's networks with the matching weights of `checkpoint`.

    The generator starts from the checkpoint's averaged generator. A generator snapshot or an
    export has no discriminator, which then keeps its random initialization.
    """
    method = setup.trainer.method
    source_config = validate_config(checkpoint.raw_config)
    matched_weights = _match_checkpoint(setup, checkpoint)
    method.load_state_dict(method.state_dict() | matched_weights)

    parameters = dict(method.named_parameters())
    new_generator_parameters: list[Tensor] = [
        parameter
        for name, parameter in parameters.items()
        if name.startswith("generator.") and name not in matched_weights
    ]
    if new_generator_parameters:
        teacher = _load_teacher(setup, checkpoint, source_config)
        if teacher is not None:
            with fork_seeded_rng(setup.config.seed, "imitation"):
                distill_generator(
                    method.generator, teacher, new_generator_parameters, method.shapes
                )
    setup.trainer.ema.generator.load_state_dict(method.generator.state_dict())
    if checkpoint.training_state is None:
        generator_parameters = dict(method.generator.named_parameters(prefix="generator"))
        coverage = f"generator only, {_describe_coverage(generator_parameters, matched_weights)}"
    else:
        coverage = _describe_coverage(parameters, matched_weights)
    logger.info(f"Init     from step {checkpoint.step}, {coverage}")
    retained_fraction = _compute_retained_fraction(setup, checkpoint, matched_weights)
    if retained_fraction < WARNING_RETAINED_FRACTION:
        logger.warning(
            f"Only {retained_fraction:.0%} of the generator's weights are kept, because the other "
            "layers differ in shape. Equal networks at sizes that differ by a power of 2 keep most."
        )


def _match_checkpoint(setup: TrainingSetup, checkpoint: Checkpoint) -> StateDict:
    """Return the tensors of `checkpoint` that have a counterpart, under the method's keys.

    Adaptive augmentation and transient state are omitted, because they are specific to a run.
    """
    method = setup.trainer.method
    source_state = dict(checkpoint.training_state.method_state) if checkpoint.training_state else {}
    source_state |= {f"generator.{key}": weight for key, weight in checkpoint.ema_state.items()}
    source_config = validate_config(checkpoint.raw_config)
    matched_weights = match_weights(
        source_state,
        method.state_dict(),
        Conditioning.from_config(source_config, checkpoint.dataset_info.classes),
        Conditioning.from_config(setup.config, setup.data_module.info.classes),
    )
    run_specific_keys = method.get_state_keys(Augmentation) | method.get_transient_keys()
    return {key: weight for key, weight in matched_weights.items() if key not in run_specific_keys}


def _load_teacher(
    setup: TrainingSetup, checkpoint: Checkpoint, source_config: Config
) -> nn.Module | None:
    """Return the checkpoint's generator if it differs from the new one only in its image size."""
    is_builtin = get_section_component("model", source_config.model).is_builtin
    if not is_builtin or Trait.SINGLE_DOMAIN not in setup.data_module.info.capabilities:
        return None
    teacher, teacher_shapes = build_generator(
        source_config, checkpoint.dataset_info, setup.user_objects
    )
    if teacher_shapes.is_vector:
        return None
    shapes = setup.trainer.method.shapes
    if replace(teacher_shapes, sample_shape=(teacher_shapes.channels, *shapes.picture)) != shapes:
        return None
    teacher.load_state_dict(checkpoint.ema_state)
    return teacher.to(setup.trainer.device)


def distill_generator(
    student: nn.Module, teacher: nn.Module, parameters: list[Tensor], shapes: Shapes
) -> None:
    """Fit `parameters` of `student` to the images of `teacher`, resized to the size in `shapes`.

    Without this, the new layers would output noise at the start of adversarial training, and the
    transferred layers would lose their diversity.
    """
    optimizer = Adam(parameters, lr=DISTILLATION_LR, beta1=0.9, beta2=0.99).initialize_state()
    device = parameters[0].device
    for step in range(DISTILLATION_STEPS):
        inputs = [torch.randn(DISTILLATION_BATCH_SIZE, shapes.latent).to(device)]
        if shapes.classes:
            inputs.append(torch.randint(shapes.classes, [DISTILLATION_BATCH_SIZE]).to(device))
        with torch.no_grad():
            targets = F.interpolate(teacher(*inputs), shapes.picture, mode="bilinear")
        F.l1_loss(student(*inputs), targets).backward(inputs=parameters)
        optimizer.scale_learning_rate(1 - step / DISTILLATION_STEPS)
        optimizer.step()


def _describe_coverage(parameters: dict[str, nn.Parameter], matched_weights: StateDict) -> str:
    """Return text with the loaded percentage of `parameters` and the names of the new layers."""
    new_parameters = {
        name: parameter for name, parameter in parameters.items() if name not in matched_weights
    }
    if not new_parameters:
        return "all of the weights"
    new_count = sum(parameter.numel() for parameter in new_parameters.values())
    total_count = sum(parameter.numel() for parameter in parameters.values())
    layer_names = list(dict.fromkeys(name.rpartition(".")[0] for name in new_parameters))
    return (
        f"{1 - new_count / total_count:.1%} of the weights. "
        f"New: {format_names(layer_names, MAX_LISTED_LAYERS)}"
    )
