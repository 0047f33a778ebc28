"""Tests of model.clusters, which conditions a GAN on k-means clusters of unlabeled data."""

import numpy as np
import pytest
import torch

import gan_cli
from gan_cli.data.standard_datasets import load_mnist_5k
from gan_cli.inference.interpolation import interpolate_random_latents
from gan_cli.nets.clusters import BalancedKMeans
from gan_cli.sampling import latents
from gan_cli.training.builder import load_data_module
from gan_cli.training.environment import resolve_config
from gan_cli.utils.size import Size
from tests.helpers import TINY_OVERRIDES, compose_config

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")


@pytest.mark.parametrize("cluster_count, min_purity", [(10, 0.5), (40, 0.75)])
def test_clusters_are_balanced_and_match_digit_classes(cluster_count, min_purity):
    dataset = load_mnist_5k(Size(28, 28))
    kmeans = BalancedKMeans(cluster_count)
    kmeans.fit(dataset.iter_chunks(dataset.sample_indices(5000)))
    assignments = torch.cat([kmeans(chunk) for chunk in dataset.iter_chunks(np.arange(5000))])
    cell_indices = 10 * assignments + torch.tensor(dataset.labels)
    contingency_table = cell_indices.bincount(minlength=10 * cluster_count).view(-1, 10)
    assert (contingency_table.sum(1) * cluster_count / 5000 - 1).abs().max() < 0.15
    assert contingency_table.amax(1).sum() / 5000 > min_purity


def test_latents_select_clusters_uniformly_and_checkpoint_omits_centroids(train_tiny):
    train_tiny("model.clusters=12 steps=1 out=run")
    method_state = torch.load("run/checkpoints/best.pt")["method"]
    assert not any(key.startswith("clusters.") for key in method_state)
    generator = gan_cli.load("run").generator
    z = latents(0, 6000, generator.latent)
    cluster_indices = z[:, -12:].argmax(1)
    assert (cluster_indices.bincount() - 500).abs().max() < 80
    expected = generator.generate_from_clusters(z[:9, :-12], cluster_indices[:9])
    assert torch.equal(generator(z[:9]), expected)


def test_interpolation_is_continuous_between_clusters(train_tiny):
    train_tiny("steps=1 out=run")
    sampler = gan_cli.load("run").model.sampler
    frames = interpolate_random_latents(
        sampler, seed=0, sample_count=1, labels=None, truncation=1.0, frame_count=60
    )
    frame_distances = torch.cat(list(frames)).diff(dim=0).flatten(1).norm(dim=1)
    assert frame_distances.max() < 4 * frame_distances.median()


@pytest.mark.parametrize(
    "overrides, expected_count",
    [("", 40), ("model=wgan_gp", 0), ("model=cgan", 0), ("model=dcgan", 0)],
)
def test_auto_enables_clusters_only_for_r1gan_on_digits(overrides, expected_count):
    raw_config = compose_config(TINY_OVERRIDES, overrides)
    config = resolve_config(raw_config, load_data_module(raw_config).info, has_gpu=False)
    assert config.model["clusters"] == expected_count
