"""Tests of the latent codes of training images, and of the `model.pairing` loss."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from gan_cli.nets.latent_codes import pool_to_grid
from gan_cli.training.builder import load_data_module
from tests.helpers import (
    TINY_OVERRIDES,
    build_trainer,
    get_first_batch,
    prepare_backbone_overrides,
    write_images,
)


def build_photo_trainer(image_count, *overrides):
    write_images(Path("photos"), image_count)
    data_overrides = "data=folder data.path=photos precision=fp32"
    return build_trainer(TINY_OVERRIDES, prepare_backbone_overrides(), data_overrides, *overrides)


def test_codes_are_gaussian_correlate_with_features_and_are_not_saved():
    config, trainer = build_photo_trainer(120)
    latent_codes = trainer.method.codes
    assert latent_codes.codes.shape == (120, 4)
    assert not any("codes" in key for key in trainer.method.state_dict())

    z = latent_codes(torch.randn(24_000, 6), torch.arange(120).repeat(200))
    assert z.mean(0).abs().max() < 0.03
    assert (z.std(0) - 1).abs().max() < 0.03

    images = load_data_module(config.to_raw()).train_dataset.load_samples(np.arange(120))
    features = pool_to_grid(trainer.method.backbone.extract_deepest_features(images)).flatten(1)
    distances = torch.stack([torch.pdist(features), torch.pdist(latent_codes.codes)])
    assert distances.corrcoef()[0, 1] > 0.4


@pytest.mark.parametrize("augment", ["light", "diffaugment"])
def test_pairing_loss_is_zero_for_exact_reconstruction(monkeypatch, augment):
    _, trainer = build_photo_trainer(60, f"augment={augment}")
    batch = get_first_batch(trainer)
    losses, _ = trainer.method.generator_losses(batch)
    assert losses["pairing"] > 0.1
    monkeypatch.setattr(trainer.method, "generate", lambda batch: batch["real"].clone())
    losses, _ = trainer.method.generator_losses(batch)
    assert losses["pairing"] < 1e-8


def test_pool_to_grid_matches_adaptive_average_pooling():
    features = torch.randn(2, 3, 8, 12)
    torch.testing.assert_close(pool_to_grid(features), F.adaptive_avg_pool2d(features, 4))
