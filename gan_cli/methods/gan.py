"""The standard GAN method.

GAN, f-GAN, WGAN, WGAN-GP, RpGAN, conditional GAN and BigGAN are all this class, with different
networks, losses and penalties.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from gan_cli.config.components.models import GanModelOptions
from gan_cli.data.dataset import SampleDataset
from gan_cli.methods.method import Batch, GeneratorFactory, Parts, Terms
from gan_cli.methods.single_discriminator import BatchFeatures, SingleDiscriminatorMethod
from gan_cli.nets import Shapes
from gan_cli.nets.clusters import BalancedKMeans, ClusteredGenerator
from gan_cli.nets.latent_codes import LatentCodes
from gan_cli.utils.errors import UserError

MAX_CLUSTERING_SAMPLES = 10_000
DEFAULT_OPTIONS = GanModelOptions()


def _validate_options(options: GanModelOptions, parts: Parts) -> None:
    """Raise a UserError if `options` are incompatible with the backbone or the labels."""
    if options.pairing and parts.backbone is None:
        raise UserError(f"model.pairing={options.pairing} needs a backbone. Add backbone=resnet18.")
    if options.clusters and parts.shapes.classes:
        raise UserError(
            f"model.clusters={options.clusters} has no effect on a conditional model, which "
            "already has labels. Remove it."
        )


class GAN(SingleDiscriminatorMethod):
    """Trains a generator, which maps latents and optional labels to samples, and a discriminator.

    With `options.clusters`, k-means cluster indices serve as labels. With `options.pairing`, each
    latent contains the code of a real image, and a reconstruction loss pulls the sample toward
    that image.
    """

    def __init__(self, parts: Parts, options: GanModelOptions = DEFAULT_OPTIONS) -> None:
        _validate_options(options, parts)
        shapes = parts.shapes
        labeled_shapes = replace(shapes, classes=shapes.classes or options.clusters)
        generator, discriminator = parts.networks(labeled_shapes)
        if options.clusters:
            # The discriminator takes the cluster as a label, but the generator reads it from z.
            generator, shapes = self.build_sampling_generator(
                lambda net_shapes: next(iter(parts.net(net_shapes))), shapes, options
            )
        super().__init__(generator, discriminator, replace(parts, shapes=labeled_shapes))
        self.shapes = shapes
        self.conditional = shapes.classes > 0
        self.clusters = BalancedKMeans(options.clusters) if options.clusters else None
        self.codes = LatentCodes() if options.pairing else None
        self.pairing_weight = options.pairing

    @staticmethod
    def build_sampling_generator(
        create_generator: GeneratorFactory, shapes: Shapes, options: GanModelOptions
    ) -> tuple[nn.Module, Shapes]:
        """Return the generator and its shapes, with one more latent entry per cluster."""
        if not options.clusters:
            return create_generator(shapes), shapes
        extended_shapes = replace(shapes, latent=shapes.latent + options.clusters)
        net = create_generator(extended_shapes)
        return ClusteredGenerator(net, shapes.latent, options.clusters), extended_shapes

    def fit_dataset(self, dataset: SampleDataset) -> None:
        """Fit the k-means clusters and the per-image latent codes to `dataset`, if enabled."""
        noise_dim = self.shapes.latent
        if self.clusters is not None:
            self.clusters.fit(dataset.iter_chunks(dataset.sample_indices(MAX_CLUSTERING_SAMPLES)))
            noise_dim -= self.clusters.cluster_count
        if self.codes is not None and self.backbone is not None:
            self.codes.fit(dataset, self.backbone, noise_dim, self.conditional)

    def compute_mean_logit(self, batch: Batch) -> Tensor | None:
        """Return the scalar mean logit of `batch["real"]`, or None without required labels."""
        if self.conditional and "labels" not in batch:
            return None
        real = batch["real"]
        return self.adversarial_loss.compute_mean_logit(real, real, *self.get_label_args(batch))

    def discriminator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return the discriminator's scalar loss, any penalty, and statistics on `batch`."""
        # A backbone dominates the step time, so the generator phase then reuses these features.
        reuse_features = self.backbone is not None
        self.forward_cache.clear()
        with torch.set_grad_enabled(reuse_features):
            features = self._compute_features(batch)
        if reuse_features:
            self.forward_cache.store(features)
        return self.adversarial_loss.compute_discriminator_terms_from_features(
            features.real, features.fake, *self.get_label_args(batch)
        )

    def generator_losses(self, batch: Batch) -> tuple[Terms, Terms]:
        """Return the scalar adversarial loss and any pairing loss on `batch`, and no statistics."""
        features = self.forward_cache.pop()
        if features is None and self.codes is None:
            sample_losses = self.adversarial_loss.compute_generator_loss(
                self.generate(batch), batch["real"], *self.get_label_args(batch)
            )
            return {"g_loss": sample_losses.mean()}, {}

        if features is None:
            features = self._compute_features(batch)
        sample_losses = self.adversarial_loss.compute_generator_loss_from_features(
            features.fake, features.real, *self.get_label_args(features.batch)
        )
        losses = {"g_loss": sample_losses.mean()}
        if self.codes is not None:
            losses["pairing"] = self.pairing_weight * self.codes.compute_reconstruction_loss(
                features.fake, features.real, features.batch["rows"]
            )
        return losses, {}

    def generate(self, batch: Batch) -> Tensor:
        """Return float32 samples with the shape of `batch["real"]`, and the same labels."""
        if isinstance(self.generator, ClusteredGenerator):
            z = self._sample_noise(batch, self.generator.noise_dim)
            return self.generator.generate_from_clusters(z, *self.get_label_args(batch)).float()
        z = self._sample_noise(batch, self.shapes.latent)
        return self.generator(z, *self.get_label_args(batch)).float()

    def get_label_args(self, batch: Batch) -> list[Tensor]:
        """Return the networks' label arguments: a list of at most one tensor of shape [batch].

        The tensor holds class labels or cluster indices. Cluster indices are computed once and
        cached in `batch["clusters"]`.
        """
        if self.conditional:
            return [batch["labels"]]
        if self.clusters is None:
            return []
        if "clusters" not in batch:
            batch["clusters"] = self.clusters(batch["real"])
        return [batch["clusters"]]

    def _sample_noise(self, batch: Batch, noise_dim: int) -> Tensor:
        """Return Gaussian noise [batch, noise_dim], mixed with the real images' codes if any."""
        real = batch["real"]
        z = torch.randn(len(real), noise_dim, device=real.device)
        return z if self.codes is None else self.codes(z, batch["rows"])

    def _compute_features(self, batch: Batch) -> BatchFeatures:
        """Generate samples for `batch`, and return their features and those of the real samples."""
        extract_features = self.adversarial_loss.extract_features
        if self.codes is None:
            real_features = extract_features(batch["real"])
            fake_features = extract_features(self.generate(batch))
        else:
            # The pairing loss compares both images, so they must get the same augmentation.
            fake = self.generate(batch)
            augmented_fake, augmented_real = self.augment.augment_pair(fake, batch["real"])
            fake_features = extract_features(fake, augmented_fake)
            real_features = extract_features(batch["real"], augmented_real.detach())
        return BatchFeatures(batch=batch, real=real_features, fake=fake_features)
