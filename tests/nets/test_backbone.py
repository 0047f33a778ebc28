"""Tests of the frozen backbone: its features, its discriminator heads and its weights file."""

import math
from pathlib import Path

import pytest
import safetensors.torch
import timm
import torch
from torch.nn import functional as F

from gan_cli.config.components.nets import ResnetBackboneOptions
from gan_cli.config.registry import list_builtin_choices
from gan_cli.data.standard_datasets import load_mnist_5k
from gan_cli.nets.backbone import build_resnet18
from gan_cli.runs.checkpoint_manager import CheckpointManager
from gan_cli.runs.directory import RunDirectory
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size
from tests.helpers import (
    TINY_OVERRIDES,
    build_trainer,
    build_trainer_from_defaults,
    compute_gradients,
    create_resnet_weights,
    get_first_batch,
    prepare_backbone_overrides,
    write_images,
)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    path = tmp_path_factory.mktemp("backbone") / "resnet.safetensors"
    path.write_bytes(create_resnet_weights())
    return build_resnet18(ResnetBackboneOptions(weights=str(path), size=32, width=4))


@pytest.fixture(scope="module")
def timm_resnet():
    net = timm.create_model("resnet18", features_only=True, out_indices=(1, 2, 3)).eval()
    net.load_state_dict(safetensors.torch.load(create_resnet_weights()))
    return net


@pytest.fixture
def few_latent_codes(monkeypatch):
    """Limit MAX_CODED_IMAGES to 30, the minimum that gives a latent code."""
    monkeypatch.setattr("gan_cli.nets.latent_codes.MAX_CODED_IMAGES", 30)


pytestmark = pytest.mark.usefixtures("few_latent_codes")


@pytest.mark.parametrize("size", [16, 32, 50])
def test_features_and_gradients_match_timm_on_resized_images(backbone, timm_resnet, size):
    mean = torch.tensor(timm_resnet.pretrained_cfg["mean"]).view(3, 1, 1)
    std = torch.tensor(timm_resnet.pretrained_cfg["std"]).view(3, 1, 1)
    images = torch.rand(2, 3, size, size, generator=torch.manual_seed(size), requires_grad=True)
    resized = F.interpolate(images, 32, mode="bilinear", antialias=True)
    actual_tensors = backbone(2 * images - 1)
    expected_tensors = timm_resnet((resized - mean) / std)
    for tensors in (actual_tensors, expected_tensors):
        tensors.extend(torch.autograd.grad(tensors[-1].mean(), images))
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert (actual - expected).norm() < 1e-2 * expected.norm()


def test_backbone_expands_grayscale_and_composites_alpha_over_white(backbone):
    grayscale = torch.rand(2, 1, 32, 32) * 2 - 1
    rgb = grayscale.expand(-1, 3, -1, -1)
    torch.testing.assert_close(backbone(grayscale), backbone(rgb))
    for alpha, expected_rgb in ((1, rgb), (-1, torch.ones_like(rgb))):
        rgba = torch.cat([rgb, torch.full_like(grayscale, alpha)], 1)
        torch.testing.assert_close(backbone(rgba), backbone(expected_rgb), atol=1e-4, rtol=1e-4)


def test_head_inputs_are_standardized_on_real_images():
    overrides = "augment=none precision=fp32"
    _, trainer = build_trainer(TINY_OVERRIDES, prepare_backbone_overrides(), overrides)
    dataset = load_mnist_5k(Size(16, 16))
    images = dataset.load_samples(dataset.sample_indices(64))
    for features in trainer.method.adversarial_loss.extract_features(images)[1:]:
        variance, mean = torch.var_mean(features, (0, 2, 3))
        assert mean.abs().max() < 1e-3
        assert 0.8 < variance.max() <= 1


def test_losses_and_penalty_are_averaged_over_discriminator_and_heads():
    overrides = "loss=non_saturating penalty=r1 penalty.weight=3 augment=none precision=fp32"
    _, trainer = build_trainer(
        TINY_OVERRIDES, prepare_backbone_overrides(), overrides, "model.clusters=0"
    )
    adversarial_loss = trainer.method.adversarial_loss
    real, fake = torch.rand(2, 4, 1, 16, 16)
    d_losses = []
    penalties = []
    g_losses = []
    for network, real_features, fake_features in zip(
        [trainer.method.discriminator, *trainer.method.heads],
        adversarial_loss.extract_features(real),
        adversarial_loss.extract_features(fake),
        strict=True,
    ):
        real_logits = network(real_features.requires_grad_()).view(4, -1)
        fake_logits = network(fake_features).view(4, -1)
        (gradient,) = torch.autograd.grad(real_logits.mean(1).sum(), real_features)
        d_losses.append((F.softplus(-real_logits) + F.softplus(fake_logits)).mean())
        penalties.append(3 / 2 * gradient.square().sum() / 4)
        g_losses.append(F.softplus(-fake_logits).mean())

    losses, _ = adversarial_loss.compute_discriminator_terms(real, fake)
    g_loss = adversarial_loss.compute_generator_loss(fake, real).mean()
    torch.testing.assert_close(losses["d_loss"], sum(d_losses) / 4)
    torch.testing.assert_close(losses["penalty"], sum(penalties) / 4)
    torch.testing.assert_close(g_loss, sum(g_losses) / 4)


def test_generator_phase_reuses_backbone_features_of_discriminator_phase():
    overrides = "model=cgan augment=none precision=fp32"
    _, trainer = build_trainer(TINY_OVERRIDES, prepare_backbone_overrides(), overrides)
    discriminator_phase, generator_phase = trainer.phases
    batch = get_first_batch(trainer)
    expected = compute_gradients(trainer, generator_phase, batch)
    compute_gradients(trainer, discriminator_phase, batch)
    trainer.method.backbone.net = None  # Another forward pass would now fail.
    torch.testing.assert_close(compute_gradients(trainer, generator_phase, batch), expected)


@pytest.mark.parametrize("loss_index, loss", list(enumerate(list_builtin_choices("loss"))))
def test_every_loss_and_penalty_updates_every_head(loss_index, loss):
    penalties = list_builtin_choices("penalty")
    penalty = penalties[loss_index % len(penalties)]
    _, trainer = build_trainer_from_defaults(
        TINY_OVERRIDES, prepare_backbone_overrides(), f"loss={loss} penalty={penalty}"
    )
    initial_weights = [head.last.weight.clone() for head in trainer.method.heads]
    trainer.train_step()
    assert all(map(math.isfinite, trainer.collect_metrics().values()))
    for head, initial_weight in zip(trainer.method.heads, initial_weights, strict=True):
        assert not head.last.weight.equal(initial_weight)
        if penalty == "clip":
            assert head.last.weight.abs().max() <= 0.01


@pytest.mark.usefixtures("no_reports", "no_evaluation")
@pytest.mark.parametrize("channels", [1, 4])
def test_checkpoint_stores_only_backbone_fingerprint(train_tiny, gan_train, gan_sample, channels):
    write_images(Path("photos"), 4)
    data_overrides = f"data=folder data.path=photos data.channels={channels}"
    train_tiny(data_overrides, prepare_backbone_overrides(), "steps=1 out=run")
    checkpoint = CheckpointManager(RunDirectory(Path("run"))).load_last()
    saved_tensors = checkpoint.training_state.method_state.values()
    assert sum(tensor.numel() for tensor in saved_tensors) < 500_000  # The backbone has 2,800,000.

    weights = safetensors.torch.load_file("resnet.safetensors")
    Path("resnet.safetensors").rename("moved.safetensors")
    gan_sample("run=run n=1 ema=false")
    assert "is missing" in gan_train("resume=run steps=2", status=2).err
    safetensors.torch.save_file(weights | {"bn1.bias": weights["bn1.bias"] + 1}, "modified")
    error = gan_train("resume=run steps=2 backbone.weights=modified", status=2).err
    assert "other weights" in error
    gan_train("resume=run steps=2 backbone.weights=moved.safetensors")
    assert "backbone cannot" in gan_train("resume=run steps=3 backbone=none", status=2).err


@pytest.mark.parametrize("filename", ["truncated", "pickled"])
def test_backbone_rejects_invalid_safetensors_file(filename):
    Path("truncated").write_bytes(create_resnet_weights()[:9999])
    torch.save({}, "pickled")
    with pytest.raises(UserError, match=f"{filename} is not a valid safetensors file"):
        build_resnet18(ResnetBackboneOptions(weights=filename))


def test_weights_of_another_architecture_are_rejected_before_run_is_created(train_tiny):
    safetensors.torch.save_file({"conv1.weight": torch.zeros(1)}, "other")
    assert "conv1" in train_tiny("backbone.weights=other out=run", status=2).err
    assert not Path("run").exists()
