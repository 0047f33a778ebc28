"""A short latent code for each training image, from which a generator learns its coarse layout.

A discriminator that wins easily gives the generator no incentive to produce more than one pose.
So z starts with the code of a real image, and a reconstruction loss pulls the sample toward that
image, as in GLO (Bojanowski et al. 2018). The codes are Gaussian, so sampling does not need them.
"""

from collections.abc import Hashable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.data.dataset import SampleDataset
from gan_cli.nets.backbone import Backbone
from gan_cli.utils.seeds import fork_seeded_rng

# With longer codes, the generator would memorize a small dataset.
MAX_CODE_DIM = 32
MIN_IMAGES_PER_CODE_DIM = 30
MAX_CODED_IMAGES = 10_000  # Each one costs a backbone forward pass at every start.
CODE_WEIGHT = 0.85  # The coefficient of the code in its part of z. Noise supplies the rest.
GRID_SIZE = 4  # Features are compared after pooling to this many cells along each axis.

_code_cache: dict[Hashable, Tensor] = {}  # The jobs of a sweep share their codes.


def _create_pooling_matrix(length: int, device: torch.device) -> Tensor:
    """Return the [length, cells] matrix that averages one axis into at most `GRID_SIZE` cells."""
    cell_count = min(length, GRID_SIZE)
    cell_indices = torch.arange(length, device=device) * cell_count // length
    membership = F.one_hot(cell_indices, cell_count).float()
    return membership / membership.sum(0)


def pool_to_grid(features: Tensor) -> Tensor:
    """Average `features` [batch, channels, height, width] to at most `GRID_SIZE` cells per axis.

    This uses matrix products because adaptive pooling has a nondeterministic gradient on CUDA.
    """
    row_weights = _create_pooling_matrix(features.shape[2], features.device)
    column_weights = _create_pooling_matrix(features.shape[3], features.device)
    return torch.einsum("bchw,hi,wj->bcij", features, row_weights, column_weights)


def _compute_codes(
    dataset: SampleDataset,
    indices: np.ndarray,
    backbone: Backbone,
    code_dim: int,
    conditional: bool,
) -> Tensor:
    """Return the codes [len(indices), at most code_dim] of the images at `indices`.

    They are the principal components of the deepest backbone features, each mapped to a standard
    normal distribution by its ranks.
    """
    features = torch.cat(
        [
            pool_to_grid(backbone.extract_deepest_features(images)).flatten(1)
            for images in dataset.iter_chunks(indices)
        ]
    )
    if conditional and dataset.labels is not None:
        # Subtract the class means, so that only the label carries the class.
        labels = dataset.labels[indices]
        for label in np.unique(labels):
            features[labels == label] -= features[labels == label].mean(0)
    with fork_seeded_rng("codes"):
        oversampled_rank = min(code_dim + 8, *features.shape)
        components = torch.pca_lowrank(features, oversampled_rank, niter=6)[0][:, :code_dim]
    # Make each component's skewness positive, because LAPACK's signs vary between machines.
    components *= components.pow(3).sum(0).sign()
    ranks = components.argsort(dim=0, stable=True).argsort(0)
    return torch.special.ndtri((ranks + 0.5) / len(indices))


class LatentCodes(nn.Module):
    """The codes of the training images, by storage index.

    They describe training images, so they are never saved. Call `fit` at every start.
    """

    codes: Tensor  # [images, code_dim]
    has_code: Tensor  # [images], 1 for an image that has a code and 0 otherwise

    def fit(
        self, dataset: SampleDataset, backbone: Backbone, latent_dim: int, conditional: bool
    ) -> None:
        """Compute codes for up to `MAX_CODED_IMAGES` images, using at most half of `latent_dim`."""
        indices = dataset.sample_indices(MAX_CODED_IMAGES)
        code_dim = min(MAX_CODE_DIM, latent_dim // 2, len(indices) // MIN_IMAGES_PER_CODE_DIM)
        image_count = len(dataset.storage)
        self.register_buffer("codes", torch.zeros(image_count, code_dim), persistent=False)
        self.register_buffer("has_code", torch.zeros(image_count), persistent=False)
        if code_dim == 0:
            return
        label_key = tuple(dataset.class_fingerprints or dataset.class_counts) if conditional else ()
        cache_key = (
            dataset.fingerprint,
            dataset.sample_shape,
            label_key,
            backbone.fingerprint,
            code_dim,
            torch.get_num_threads(),
        )
        if cache_key not in _code_cache:
            _code_cache[cache_key] = _compute_codes(
                dataset, indices, backbone, code_dim, conditional
            )
        codes = _code_cache[cache_key]
        self.codes[indices, : codes.shape[1]] = codes
        self.has_code[indices] = 1

    def forward(self, z: Tensor, indices: Tensor) -> Tensor:
        """Mix the codes of the images at `indices` [batch] into `z` [batch, latent].

        The result has the shape of `z` and unit variance.
        """
        code_weight = CODE_WEIGHT * self.has_code[indices, None]
        code_dim = self.codes.shape[1]
        mixed = code_weight * self.codes[indices] + (1 - code_weight**2).sqrt() * z[:, :code_dim]
        return torch.cat([mixed, z[:, code_dim:]], 1)

    def compute_reconstruction_loss(
        self, fake_features: list[Tensor], real_features: list[Tensor], indices: Tensor
    ) -> Tensor:
        """Return the scalar mean squared error of pooled features, summed over the feature maps.

        Each item of `fake_features` and `real_features` is [batch, channels, height, width].
        `indices` [batch] identifies the real images, and those without a code contribute zero.
        """
        errors = (
            pool_to_grid(fake - real).float().square().mean((1, 2, 3))
            for fake, real in zip(fake_features, real_features, strict=True)
        )
        return (sum(errors) * self.has_code[indices]).mean()
