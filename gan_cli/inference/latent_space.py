"""The space of latent codes in which generated images are interpolated and edited.

A latent code has shape [layers, code_dim]. For net=style, it holds the style vector of each layer
(the W+ space). For other generators it has one row: z followed by the weight of each class or
cluster. The midpoint of two codes generates an image halfway between their images.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.nets.clusters import ClusteredGenerator
from gan_cli.nets.style import StyleGenerator
from gan_cli.sampling import Sampler
from gan_cli.utils.errors import UserError


class LatentSpace:
    """Maps the inputs of a sampler's generator to latent codes, and latent codes to images.

    Attributes:
        noise_dim: The number of leading dimensions of z that vary the image continuously. The
            remaining dimensions select a cluster.
    """

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.generator = sampler.generator
        self.shapes = sampler.shapes
        self.noise_dim = self.shapes.latent
        if isinstance(self.generator, ClusteredGenerator):
            self.noise_dim = self.generator.noise_dim

    def compute_codes(
        self, z: Tensor, labels: np.ndarray | Tensor, truncation: float = 1.0
    ) -> Tensor:
        """Return the codes [batch, layers, code_dim] for `z` [batch, latent] and `labels`."""
        z = z.to(self.sampler.device)
        labels = torch.as_tensor(labels, device=self.sampler.device)
        if isinstance(self.generator, StyleGenerator):
            label_args = [labels] if self.shapes.classes else []
            return self.sampler.compute_styles(z, *label_args, truncation=truncation)
        segments = [truncation * z[:, : self.noise_dim]]
        if isinstance(self.generator, ClusteredGenerator):
            cluster_indices = z[:, self.noise_dim :].argmax(1)
            segments.append(F.one_hot(cluster_indices, self.generator.cluster_count))
        elif self.shapes.classes:
            segments.append(F.one_hot(labels, self.shapes.classes))
        return torch.cat(segments, 1)[:, None]

    def generate_images(self, codes: Tensor, generator: nn.Module | None = None) -> Tensor:
        """Return the images [batch, channels, height, width] for `codes`.

        Args:
            codes: Latent codes of shape [batch, layers, code_dim].
            generator: A fine-tuned copy to use instead of the sampler's generator.
        """
        if generator is None:
            generator = self.generator
        if isinstance(generator, StyleGenerator):
            return generator.synthesis(codes)
        z = codes[:, 0, : self.noise_dim]
        class_weights = codes[:, 0, self.noise_dim :]
        if isinstance(generator, ClusteredGenerator):
            return generator.generate_from_weights(z, class_weights)
        if not self.shapes.classes:
            return generator(z)
        # A label is an integer, so fractional class weights blend the images of their classes.
        images = z.new_zeros(len(z), *self.shapes.sample_shape)
        for label in class_weights.any(0).nonzero()[:, 0]:
            indices = class_weights[:, label].nonzero()[:, 0]
            class_images = generator(z[indices], label.repeat(len(indices)))
            weights = class_weights[indices, label].detach().view(-1, 1, 1, 1)
            images = images.index_add(0, indices, weights * class_images)
        return images

    def mix_styles(self, codes: Tensor) -> Iterator[Tensor]:
        """Yield images [count, C, H, W] for each of `codes`, [count, layers, code_dim].

        Batch i combines the coarse styles of code i with the fine styles of every code.
        """
        if not isinstance(self.generator, StyleGenerator):
            raise UserError(
                "format=mix requires style vectors, which only a run with net=style and without "
                "model.clusters has."
            )
        coarse_layer_count = (codes.shape[1] + 1) // 2
        for coarse_code in codes:
            mixed_codes = codes.clone()
            mixed_codes[:, :coarse_layer_count] = coarse_code[:coarse_layer_count]
            yield self.sampler.apply_in_chunks(self.generate_images, [mixed_codes])
