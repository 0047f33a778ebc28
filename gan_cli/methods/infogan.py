"""InfoGAN (Chen et al. 2016), which learns interpretable latent codes without labels.

The generator receives codes c beside its noise, and a network Q predicts them from the sample.
E log Q(c | G(z, c)) is a lower bound on their mutual information, which both phases maximize.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.config.components.models import InfoGanModelOptions
from gan_cli.data.transforms import apply_random_affine
from gan_cli.methods.gan import GAN
from gan_cli.methods.method import Batch, GeneratorFactory, Parts, Phase, Terms
from gan_cli.nets import Discriminator, Shapes
from gan_cli.utils.errors import UserError

Q_HIDDEN_DIM = 128
MAX_TRAVERSAL_CODE = 0.95  # A traversal grid varies its continuous code within ± this value.
DEFAULT_OPTIONS = InfoGanModelOptions()


class CodedGenerator(nn.Module):
    """Gives InfoGAN's generator the signature of a conditional one, for sampling and export.

    A label indexes a combination of the categorical codes. The last `continuous_dim` entries of z,
    mapped from N(0, 1) to U(-1, 1), are the continuous codes.
    """

    one_hots: Tensor  # [label count, sum of the category counts]

    def __init__(
        self, net: nn.Module, noise_dim: int, category_counts: Sequence[int], continuous_dim: int
    ) -> None:
        super().__init__()
        self.net = net
        self.noise_dim = noise_dim
        self.latent = noise_dim + continuous_dim
        combinations = itertools.product(*(torch.eye(count).tolist() for count in category_counts))
        rows = [list(itertools.chain(*combination)) for combination in combinations]
        self.register_buffer("one_hots", torch.tensor(rows), persistent=False)

    def compute_codes(self, z: Tensor, labels: Tensor) -> Tensor:
        """Return the codes [batch, code_dim] for `z` [batch, latent] and `labels` [batch].

        The one-hot categorical codes come first, then the continuous codes in [-1, 1].
        """
        categorical_codes = self.one_hots[labels]
        continuous_codes = torch.erf(z[:, self.noise_dim :] / math.sqrt(2))
        return torch.cat([categorical_codes, continuous_codes], 1)

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        # The codes come first, because BigGAN passes the end of its input only to its last block.
        return self.net(torch.cat([self.compute_codes(z, labels), z[:, : self.noise_dim]], 1))


def _add_code_dims(shapes: Shapes, options: InfoGanModelOptions) -> Shapes:
    """Return `shapes` with a latent that is long enough for the noise and all codes."""
    return replace(shapes, latent=shapes.latent + sum(options.categorical) + options.continuous)


def _wrap_generator(
    net: nn.Module, shapes: Shapes, options: InfoGanModelOptions
) -> tuple[CodedGenerator, Shapes]:
    """Return `net` as a `CodedGenerator`, and shapes with one class per combination of codes."""
    generator = CodedGenerator(net, shapes.latent, options.categorical, options.continuous)
    class_count = math.prod(options.categorical)
    return generator, Shapes(shapes.sample_shape, generator.latent, classes=class_count)


def _validate_options(options: InfoGanModelOptions, shapes: Shapes) -> None:
    """Raise a UserError if the model is conditional or has no latent code."""
    if shapes.classes:
        raise UserError(
            "model=infogan learns its own classes and cannot use labels. "
            "Use model.conditional=false."
        )
    if not options.categorical and not options.continuous:
        raise UserError(
            "model=infogan needs a code, but model.categorical=[] and model.continuous=0. "
            "Add one, such as model.continuous=2."
        )


class InfoGAN(GAN):
    """A GAN with a Q head on the discriminator's trunk, which predicts the generator's codes."""

    generator: CodedGenerator
    discriminator: Discriminator

    def __init__(self, parts: Parts, options: InfoGanModelOptions = DEFAULT_OPTIONS) -> None:
        _validate_options(options, parts.shapes)
        super().__init__(replace(parts, shapes=_add_code_dims(parts.shapes, options)))
        self.generator, self.shapes = _wrap_generator(self.generator, parts.shapes, options)
        self.code_dims = [*options.categorical, options.continuous]
        self.information_weight = options.information
        self.warp_strength = 0.0 if parts.shapes.is_vector else options.warp
        if not hasattr(self.discriminator, "trunk"):
            raise UserError(
                "model=infogan attaches its Q head to the discriminator's trunk, and this "
                "discriminator has no trunk attribute. Use a built-in net."
            )
        self.q = nn.Sequential(
            nn.Linear(self.discriminator.head.in_features, Q_HIDDEN_DIM),
            nn.LeakyReLU(0.2),
            nn.Linear(Q_HIDDEN_DIM, sum(self.code_dims)),
        )

    @staticmethod
    def build_sampling_generator(
        create_generator: GeneratorFactory,
        shapes: Shapes,
        options: InfoGanModelOptions,  # type: ignore[override]
    ) -> tuple[nn.Module, Shapes]:
        """Return the network of `create_generator` as a `CodedGenerator`, and its shapes."""
        return _wrap_generator(create_generator(_add_code_dims(shapes, options)), shapes, options)

    def phases(self) -> list[Phase]:
        """Return the GAN's phases, with Q's parameters added to the discriminator phase."""
        discriminator_phase, generator_phase = super().phases()
        parameters = [*discriminator_phase.parameters, *self.q.parameters()]
        return [replace(discriminator_phase, parameters=parameters), generator_phase]

    def discriminator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return the scalar discriminator losses and code loss on `batch`, and the statistics."""
        with torch.no_grad():
            fake, codes = self.generate_with_codes(batch)
        losses, statistics = self.adversarial_loss.compute_discriminator_terms(batch["real"], fake)
        return losses | {"code_loss": self.compute_code_loss(fake, codes)}, statistics

    def generator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return the scalar adversarial loss and code loss on `batch`, and no statistics."""
        fake, codes = self.generate_with_codes(batch)
        generator_loss = self.adversarial_loss.compute_generator_loss(fake, batch["real"]).mean()
        return {"g_loss": generator_loss, "code_loss": self.compute_code_loss(fake, codes)}, {}

    def generate_with_codes(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return samples with the shape of `batch["real"]`, and their codes [batch, code_dim]."""
        real = batch["real"]
        z = torch.randn(len(real), self.shapes.latent, device=real.device)
        labels = torch.randint(self.shapes.classes, [len(real)], device=real.device)
        return self.generator(z, labels), self.generator.compute_codes(z, labels)

    def compute_code_loss(self, fake: Tensor, codes: Tensor) -> Tensor:
        """Return the batch mean of -λ log Q(`codes` | `fake`), up to a constant.

        `fake` is [batch, ...], and `codes` is [batch, code_dim].

        Q is a softmax for each categorical code and a unit Gaussian for the continuous codes.
        Unlike in the paper, Q reads slightly warped samples. Otherwise the generator could encode
        a category in slant or position rather than in shape.
        """
        if self.warp_strength:
            fake = apply_random_affine(fake, self.warp_strength)
        predictions = self.q(self.discriminator.trunk(fake)).float()
        *category_logits, predicted_means = predictions.split(self.code_dims, 1)
        *categorical_codes, continuous_codes = codes.split(self.code_dims, 1)
        loss = (predicted_means - continuous_codes).square().sum(1).mean() / 2
        for logits, one_hot in zip(category_logits, categorical_codes, strict=True):
            loss = loss + F.cross_entropy(logits, one_hot)
        return self.information_weight * loss

    def create_grid_inputs(self, column_count: int) -> list[tuple[Tensor, np.ndarray]]:
        """Return (z, labels) of the standard grid, then of one traversal per continuous code.

        z is [cells, latent] and labels is [cells], in rows of `column_count` cells.

        In a traversal, each row keeps the latent of its first sample, except for one code that
        increases from left to right.
        """
        grids = super().create_grid_inputs(column_count)
        z, labels = grids[0]
        code_values = torch.linspace(-MAX_TRAVERSAL_CODE, MAX_TRAVERSAL_CODE, column_count)
        latent_values = math.sqrt(2) * code_values.erfinv()
        row_count = len(z) // column_count
        for latent_index in range(self.generator.noise_dim, self.shapes.latent):
            traversal = z[::column_count].repeat_interleave(column_count, 0)
            traversal[:, latent_index] = latent_values.repeat(row_count)
            grids.append((traversal, labels))
        return grids
