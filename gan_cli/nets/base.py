"""What all architectures share: input and output shapes, output layers and class conditioning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from gan_cli.config.domain_description import DomainDescription
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size

LEAKY_RELU_SLOPE = 0.2
MISSING_LABELS_MESSAGE = "This generator is conditional: call it with (z, labels)."

# A builder yields the generator and then the discriminator, so sampling never builds the latter.
Networks = Iterator[nn.Module]


@dataclass(frozen=True)
class Shapes:
    """The dimensions that a network builder needs.

    Attributes:
        sample_shape: (channels, height, width) for images, or (dim,) for vectors.
        latent: The dimension of the latent vector z.
        classes: The class count, or 0 if the model is unconditional.
        max_abs_value: The largest magnitude in the normalized data, which is 1 for images.
        input_channels: The channel count of the source images of a paired translation.
        domains: The description of each domain's files, as in `DatasetInfo.domains`.
    """

    sample_shape: tuple[int, ...]
    latent: int
    classes: int = 0
    max_abs_value: float = 1.0
    input_channels: int = 0
    domains: Mapping[str, DomainDescription] = field(default_factory=dict, hash=False)

    def get_channels(self, domain: str) -> int:
        """Return the channel count of `domain`, "a" or "b", in an unpaired translation."""
        return self.domains[domain].network_channels if domain in self.domains else self.channels

    @property
    def has_equal_channels(self) -> bool:
        """Whether both domains of an unpaired translation have the same channel count."""
        return self.get_channels("a") == self.get_channels("b")

    @property
    def has_label_targets(self) -> bool:
        """Whether the targets are label maps, for which a generator returns class logits."""
        return "b" in self.domains and self.domains["b"].is_label_map

    @property
    def channels(self) -> int:
        """The channel count of an image, or the dimension of a vector."""
        return self.sample_shape[0]

    @property
    def is_vector(self) -> bool:
        """Whether samples are vectors rather than images."""
        return len(self.sample_shape) == 1

    @property
    def picture(self) -> Size:
        """The height and width of an image."""
        return Size(*self.sample_shape[1:])

    @property
    def size(self) -> int:
        """The resolution of a square image, or 0 for vectors. Other images raise `UserError`."""
        if self.is_vector:
            return 0
        if self.picture.height != self.picture.width:
            raise UserError(
                f"This net reads shapes.size, so it requires square images, got {self.picture}. "
                "Set data.size to one number, or make the net read shapes.picture."
            )
        return self.picture.width

    @property
    def code(self) -> int:
        """The input dimension of a generator body: `latent`, doubled if labels are embedded."""
        return 2 * self.latent if self.classes else self.latent


def append_label_embedding(
    z: Tensor, labels: Tensor | None, embedding: nn.Embedding | None
) -> Tensor:
    """Append the embedding of `labels` [batch] to `z` [batch, latent], giving [batch, 2 * latent].

    If `embedding` is None, the model is unconditional and `z` is returned unchanged.
    """
    if embedding is None:
        return z
    if labels is None:
        raise TypeError(MISSING_LABELS_MESSAGE)
    return torch.cat([z, embedding(labels)], dim=1)


def create_projection_embedding(class_count: int, feature_dim: int) -> nn.Embedding | None:
    """Return the class embedding of a projection discriminator, or None if `class_count` is 0.

    The embedding's initial scale matches that of a linear head on `feature_dim` features.
    """
    if not class_count:
        return None
    embedding = nn.Embedding(class_count, feature_dim)
    nn.init.normal_(embedding.weight, std=0.5 * feature_dim**-0.5)
    return embedding


class Generator(nn.Module):
    """Maps z [batch, latent] to images in [-1, 1], or to unbounded vectors.

    A conditional generator also takes labels [batch]. `body` receives [batch, shapes.code], and
    tanh is applied to its output if the samples are images.
    """

    def __init__(self, body: nn.Module, shapes: Shapes) -> None:
        super().__init__()
        self.body = body
        self.latent = shapes.latent
        self.use_tanh = not shapes.is_vector
        self.embed = nn.Embedding(shapes.classes, shapes.latent) if shapes.classes else None

    def forward(self, z: Tensor, labels: Tensor | None = None) -> Tensor:
        samples = self.body(append_label_embedding(z, labels, self.embed)).float()
        return samples.tanh() if self.use_tanh else samples


class Discriminator(nn.Module):
    """Maps samples to logits [batch], through `trunk` and a linear head on its `features` outputs.

    There is no sigmoid, since the losses take logits. With labels, this is the projection
    discriminator of Miyato and Koyama (2018): head(trunk(x)) + embed(y) · trunk(x).
    """

    def __init__(self, trunk: nn.Module, features: int, shapes: Shapes) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = nn.Linear(features, 1)
        self.embed = create_projection_embedding(shapes.classes, features)

    def forward(self, samples: Tensor, labels: Tensor | None = None) -> Tensor:
        # The head runs in fp32: losses subtract logits, and bf16 has only three significant digits.
        features = self.trunk(samples).float()  # [batch, features]
        with torch.autocast("cuda" if features.is_cuda else "cpu", enabled=False):
            logits = self.head(features).squeeze(1)
        if self.embed is not None:
            logits = logits + (self.embed(labels) * features).sum(1)
        return logits


def has_batch_norm(network: nn.Module) -> bool:
    """Return whether `network` contains a batch norm layer of any dimensionality."""
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in network.modules())
