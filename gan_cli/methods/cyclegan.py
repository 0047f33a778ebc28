"""CycleGAN (Zhu et al. 2017): unpaired image translation with a cycle-consistency loss."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.config.components.models import CycleGanModelOptions
from gan_cli.methods.method import Batch, Parts, Terms, TransientState
from gan_cli.methods.unpaired import DOMAINS, Translation, UnpairedTranslationMethod
from gan_cli.nets import Shapes
from gan_cli.utils.errors import UserError

DEFAULT_OPTIONS = CycleGanModelOptions()


class ImagePool(TransientState):
    """A replay buffer of generated images, which keeps a discriminator trained on old outputs."""

    pictures: Tensor  # [capacity, channels, height, width]. The name is a checkpoint key.
    filled: Tensor  # [capacity], true for the slots that hold an image

    def __init__(self, capacity: int, shapes: Shapes) -> None:
        super().__init__()
        self.register_buffer("pictures", torch.zeros(capacity, *shapes.sample_shape))
        self.register_buffer("filled", torch.zeros(capacity, dtype=torch.bool))

    def forward(self, fake: Tensor) -> Tensor:
        """Return `fake` [batch, channels, height, width] with some images replaced by stored ones.

        Each image, up to the pool's capacity, gets a random slot. An empty slot stores the image. A
        filled slot swaps its image for the new one with probability 1/2.
        """
        capacity = len(self.filled)
        count = min(len(fake), capacity)
        slots = torch.rand(capacity, device=fake.device).argsort()[:count]
        new_images = fake[:count]
        old_images = self.pictures[slots]
        was_filled = self.filled[slots]
        should_store = ~was_filled | (torch.rand(count, device=fake.device) < 0.5)
        stored_images = torch.where(should_store.view(-1, 1, 1, 1), new_images, old_images)
        # Only rank 0 is checkpointed, so every rank stores the images of rank 0.
        self.broadcast([slots, stored_images])
        self.pictures[slots] = stored_images
        self.filled.index_fill_(0, slots, True)
        is_swapped = should_store & was_filled
        selected_images = torch.where(is_swapped.view(-1, 1, 1, 1), old_images, new_images)
        return torch.cat([selected_images, fake[count:]])


class CycleGAN(UnpairedTranslationMethod):
    """Unpaired translation with cycle-consistency and identity losses, and two image pools."""

    def __init__(self, parts: Parts, options: CycleGanModelOptions = DEFAULT_OPTIONS) -> None:
        shapes = parts.shapes
        if options.identity and not shapes.has_equal_channels:
            raise UserError(
                f"model.identity={options.identity} requires domains with equal channel counts, "
                f"got {shapes.get_channels('a')} and {shapes.get_channels('b')}. Remove it."
            )
        super().__init__(parts)
        self.cycle_weight = options.cycle
        self.identity_weight = options.identity
        self.pool_capacity = options.pool
        self.pools = nn.ModuleDict()
        for domain in DOMAINS:
            sample_shape = (shapes.get_channels(domain), *shapes.picture)
            self.pools[domain] = ImagePool(options.pool, replace(shapes, sample_shape=sample_shape))

    def translate_batch(self, batch: Batch, source_domain: str, target_domain: str) -> Translation:
        """Return the translation of `batch[source_domain]`, with its cycle and identity losses."""
        source_images = batch[source_domain]
        target_images = batch[target_domain]
        fake = self.generator(source_images, target_domain)

        def compute_auxiliary_losses() -> Terms:
            reconstruction = self.generator(fake, source_domain)
            losses = {"cycle": self.cycle_weight * F.l1_loss(reconstruction, source_images)}
            if self.identity_weight:
                identity = self.generator(target_images, target_domain)
                losses["identity"] = self.identity_weight * F.l1_loss(identity, target_images)
            return losses

        return Translation(fake, compute_auxiliary_losses)

    def select_discriminator_fakes(self, fake: Tensor, domain: str) -> Tensor:
        """Return `fake` [batch, channels, height, width] mixed with images from `domain`'s pool."""
        return self.pools[domain](fake) if self.pool_capacity else fake
