"""The interface between a model and the trainer: `Method`, its `Phase`s and its `Parts`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from torch import Tensor, nn

from gan_cli.data.augmentation import Augmentation
from gan_cli.data.dataset import SampleDataset
from gan_cli.nets import Shapes
from gan_cli.nets.backbone import Backbone
from gan_cli.objectives import Loss, Penalty
from gan_cli.sampling import latents

MAX_GRID_CLASS_ROWS = 20

# "real" holds images [batch, channels, height, width] in [-1, 1], or vectors [batch, dim].
# "labels" holds their classes, if the dataset has any, and "rows" their indices in the dataset.
# A translation batch holds the images of its two domains under "a" and "b" instead.
Batch = dict[str, Tensor]
# Scalar losses or statistics, by the name that they are logged under.
Terms = dict[str, Tensor]
GeneratorFactory = Callable[[Shapes], nn.Module]
# Overwrites the tensors in place with their values on rank 0.
Broadcast = Callable[[Sequence[Tensor]], None]


@dataclass(frozen=True)
class Phase:
    """One kind of optimizer update.

    A phase has fixed shapes and never reads a tensor's value on the host, so that a CUDA graph can
    capture it.

    Attributes:
        name: The key of its optimizer's state in checkpoints.
        player: The network whose learning rate it uses.
        parameters: The only parameters that it updates.
        compute: Maps a batch to the losses to sum and minimize, and the statistics to log.
        repeats: Maps the step to the number of updates. Each update of a discriminator phase gets
            a new batch, and those of a generator phase get the step's last batches again.
        after: Is called after each update with the terms, averaged over processes.
    """

    name: str
    player: Literal["generator", "discriminator"]
    parameters: list[nn.Parameter]
    compute: Callable[[Batch], tuple[Terms, Terms]]
    repeats: Callable[[int], int] = lambda step: 1
    after: Callable[[Terms], None] | None = None


@dataclass(frozen=True)
class Parts:
    """The components that the config selects, from which a Method is built.

    Attributes:
        net: Maps shapes to an iterable of the generator and then the discriminator.
        shapes: The shapes of the samples, latents and labels.
        loss: The adversarial loss formulas.
        penalty: The discriminator's regularizer.
        augment: The augmentation of the discriminator's inputs.
        critic_steps: Maps the step to the number of discriminator updates.
        backbone: The frozen feature network for projected discriminator heads, if any.
    """

    net: Callable[[Shapes], Iterable[Any]]
    shapes: Shapes
    loss: Loss
    penalty: Penalty
    augment: Augmentation
    critic_steps: Callable[[int], int]
    backbone: Backbone | None = None

    def networks(self, shapes: Shapes) -> tuple[Any, Any]:
        """Build and return a new generator and discriminator for `shapes`."""
        generator, discriminator = self.net(shapes)
        return generator, discriminator


class TransientState(nn.Module):
    """Base class of a Method's submodules whose buffers are needed only for an exact resume.

    Step checkpoints hold these buffers, but best.pt omits them and a warm start ignores them. The
    trainer does not broadcast them after each step: a subclass keeps them equal on all ranks by
    passing the values that it is about to store to `broadcast`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.broadcast: Broadcast = lambda tensors: None


class Method(nn.Module):
    """A model that owns its networks and lists the phases of one training step.

    State other than weights is kept in buffers, so that checkpoints hold it.

    Attributes:
        generator: Maps (z) or (z, labels) to samples. Its EMA is sampled and evaluated.
        shapes: The shapes of the generator's inputs and outputs.
        conditional: Whether the generator's labels are the dataset's classes.
    """

    generator: nn.Module
    shapes: Shapes
    conditional = False

    @staticmethod
    def build_sampling_generator(
        create_generator: GeneratorFactory, shapes: Shapes, options: Any
    ) -> tuple[nn.Module, Shapes]:
        """Return this Method's `generator` and `shapes` without building its training state."""
        return create_generator(shapes), shapes

    def fit_dataset(self, dataset: SampleDataset) -> None:
        """Precompute state from the training set `dataset`. This runs on the CPU at every start."""

    def phases(self) -> list[Phase]:
        """Return the phases of one training step, in execution order."""
        raise NotImplementedError

    def compute_mean_logit(self, batch: Batch) -> Tensor | None:
        """Return the discriminator's scalar mean logit on a real `batch`, or None if undefined."""
        return None

    def get_state_keys(self, module_type: type[nn.Module]) -> set[str]:
        """Return the state-dict keys that belong to submodules of `module_type`."""
        return {
            f"{module_name}.{key}"
            for module_name, module in self.named_modules()
            if isinstance(module, module_type)
            for key in module.state_dict()
        }

    def get_transient_keys(self) -> set[str]:
        """Return the state-dict keys of all `TransientState` submodules."""
        return self.get_state_keys(TransientState)

    def set_broadcast(self, broadcast: Broadcast) -> None:
        """Set the function that `TransientState` submodules use to copy tensors from rank 0."""
        for module in self.modules():
            if isinstance(module, TransientState):
                module.broadcast = broadcast

    def get_grid_indices(self, column_count: int) -> np.ndarray:
        """Return the indices [rows, column_count] of the seed-0 samples in a run's sample grids.

        The grid is square, except that a generator with labels has one row per class, up to
        MAX_GRID_CLASS_ROWS.
        """
        class_count = self.shapes.classes
        if not class_count:
            return np.arange(column_count * column_count).reshape(column_count, column_count)
        indices = np.arange(column_count * class_count).reshape(column_count, class_count)
        return indices.T[:MAX_GRID_CLASS_ROWS]

    def create_grid_inputs(self, column_count: int) -> list[tuple[Tensor, np.ndarray]]:
        """Return z [cells, latent] and labels [cells] for each sample grid, in row-major order."""
        indices = self.get_grid_indices(column_count).flatten()
        z = latents(0, indices.max() + 1, self.shapes.latent)[indices.tolist()]
        labels = indices % max(1, self.shapes.classes)
        return [(z, labels)]


def _filter_trainable(parameters: list[nn.Parameter]) -> list[nn.Parameter]:
    return [parameter for parameter in parameters if parameter.requires_grad]


class Alternating(Method):
    """A Method that runs `critic_steps(step)` discriminator updates per generator update."""

    discriminator: nn.Module
    critic_steps: Callable[[int], int]

    def phases(self) -> list[Phase]:
        """Return the discriminator phase and the generator phase."""
        return [
            Phase(
                name="discriminator",
                player="discriminator",
                parameters=_filter_trainable(self.get_discriminator_parameters()),
                compute=self.discriminator_losses,
                repeats=self.critic_steps,
                after=self.after_discriminator,
            ),
            Phase(
                name="generator",
                player="generator",
                parameters=_filter_trainable(self.get_generator_parameters()),
                compute=self.generator_losses,
            ),
        ]

    def get_discriminator_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that the discriminator phase updates."""
        return list(self.discriminator.parameters())

    def get_generator_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that the generator phase updates."""
        return list(self.generator.parameters())

    def discriminator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return the discriminator's scalar losses and logged statistics for `batch`."""
        raise NotImplementedError

    def generator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return the generator's scalar losses and logged statistics for `batch`."""
        raise NotImplementedError

    def after_discriminator(self, terms: Terms) -> None:
        """Update non-gradient state after a discriminator update that produced `terms`."""
        raise NotImplementedError
