"""Loading a trained generator and its metadata from a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from gan_cli.config.checks import validate_config
from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.plugins import check_plugins_requested
from gan_cli.config.schema import Config
from gan_cli.methods.builder import build_generator
from gan_cli.runs.checkpoint import Checkpoint, translate_state_dict_errors
from gan_cli.runs.checkpoint_manager import select_checkpoint
from gan_cli.sampling import Sampler
from gan_cli.utils.devices import select_device
from gan_cli.utils.errors import UserError, suggest_names
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects


@dataclass(frozen=True)
class TrainedModel:
    """A frozen generator, with the config and the dataset metadata of the run that trained it."""

    sampler: Sampler
    config: Config
    step: int
    class_names: list[str]  # indexed by the labels that the generator takes
    dataset_info: DatasetInfo

    @property
    def generator(self) -> nn.Module:
        """The generator, in eval mode."""
        return self.sampler.generator

    @property
    def has_numeric_class_names(self) -> bool:
        """Whether every class name equals its index, as for digits and InfoGAN's categories."""
        return self.class_names == _create_numeric_class_names(len(self.class_names))

    def resolve_labels(self, label: str | None) -> list[int] | None:
        """Convert the value of `label=`, a class name or index, to the labels for the sampler.

        Returns:
            A list of one class index, or None if `label` is None. For None, the sampler cycles
            through all classes.
        """
        if label is None:
            return None
        if not self.class_names:
            raise UserError(
                f"label={label} requires a conditional model, such as one trained with model=cgan."
            )
        if label in self.class_names:
            return [self.class_names.index(label)]
        # If any class name is a number, an index would be ambiguous.
        accepts_index = not any(name.isdecimal() for name in self.class_names)
        if accepts_index and label.isdecimal() and int(label) < len(self.class_names):
            return [int(label)]
        if self.has_numeric_class_names:
            hint = f"Choose from 0 to {self.class_names[-1]}."
        else:
            hint = suggest_names(label, self.class_names)
        raise UserError(f"label={label} is not a class of this run. {hint}")


def load_model(
    path: Path,
    checkpoint: str | int = "best",
    device: str = "cpu",
    *,
    ema: bool = True,
    plugins: Sequence[str] | None = None,
    user_objects: UserObjects = NO_USER_OBJECTS,
) -> TrainedModel:
    """Build the generator of a run and load its weights. The training data is not read.

    Args:
        path: A run directory, a checkpoint file or an exported .safetensors file.
        checkpoint: "best", "last" or a step. It is ignored if `path` is a file.
        device: The device to move the generator to.
        ema: Whether to load the EMA weights rather than the optimized weights.
        plugins: The plug-ins that the caller has imported.
        user_objects: Supplies the generator module of a run with net=own.
    """
    loaded_checkpoint = select_checkpoint(path, checkpoint)
    check_plugins_requested(loaded_checkpoint.raw_config["plugins"], list(plugins or []))
    config = validate_config(loaded_checkpoint.raw_config)
    dataset_info = loaded_checkpoint.dataset_info

    generator, shapes = build_generator(config, dataset_info, user_objects)
    with translate_state_dict_errors():
        generator.load_state_dict(_get_generator_state(loaded_checkpoint, ema))
    generator.requires_grad_(False).to(select_device(device))

    if config.model.conditional:
        class_names = dataset_info.classes
        class_counts = dataset_info.class_counts
    else:
        class_names = _create_numeric_class_names(shapes.classes)
        class_counts = []
    return TrainedModel(
        sampler=Sampler(generator, shapes, class_counts),
        config=config,
        step=loaded_checkpoint.step,
        class_names=class_names,
        dataset_info=dataset_info,
    )


def _get_generator_state(checkpoint: Checkpoint, ema: bool) -> dict[str, Tensor]:
    """Return the state dict of the EMA generator if `ema` is true, else of the optimized one."""
    if ema:
        return checkpoint.ema_state
    if checkpoint.training_state is None:
        raise UserError(
            f"ema=false requires a full checkpoint, but only the EMA weights of step "
            f"{checkpoint.step} were retained. Use ema=true."
        )
    method_state = checkpoint.training_state.method_state
    return {key: method_state[f"generator.{key}"] for key in checkpoint.ema_state}


def _create_numeric_class_names(class_count: int) -> list[str]:
    return [str(index) for index in range(class_count)]
