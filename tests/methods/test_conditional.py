"""Tests of the class-conditional models: cGAN and BigGAN."""

from pathlib import Path

import pytest
import torch
from PIL import Image

from gan_cli.config.components.nets import BigGanNetOptions
from gan_cli.images.grids import GRID_PADDING
from gan_cli.loading import load_generator
from gan_cli.nets import Shapes
from gan_cli.nets.biggan import build_biggan
from gan_cli.nets.layers.attention import SelfAttention
from tests.helpers import TINY_OVERRIDES, build_trainer, get_first_batch, write_images

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")


def find_attention_layers(net):
    return [layer for layer in net.modules() if isinstance(layer, SelfAttention)]


@pytest.mark.parametrize("resolution", [16, 28, 32, 50, 64, 128])
def test_biggan_uses_whole_latent_and_label(resolution):
    shapes = Shapes((3, resolution, resolution), 20, classes=3)
    generator, discriminator = build_biggan(shapes, BigGanNetOptions(width=2))
    z = torch.randn(2, 20, requires_grad=True)
    labels = torch.tensor([0, 1])
    images = generator(z, labels)
    assert images.shape == (2, 3, resolution, resolution)
    assert torch.autograd.grad(discriminator(images, labels).sum(), z)[0].all()
    assert not torch.allclose(generator(z, labels.flip(0)), images)
    assert len(find_attention_layers(generator)) == 1
    assert len(find_attention_layers(discriminator)) == 1


def test_biggan_parameter_count_matches_paper():
    shapes = Shapes((3, 128, 128), 120, classes=1000)
    with torch.device("meta"):
        nets = list(build_biggan(shapes, BigGanNetOptions(width=96)))
    counts = [sum(parameter.numel() for parameter in net.parameters()) for net in nets]
    # Table 1 of the paper gives 158.3 million in total.
    assert counts == pytest.approx([70.4e6, 88.0e6], abs=0.1e6)


def test_gradient_penalty_differentiates_attention_twice():
    _, trainer = build_trainer(TINY_OVERRIDES, "model=biggan penalty=r1 precision=fp32")
    (attention,) = find_attention_layers(trainer.method.discriminator)
    attention.gain.data.fill_(1)
    losses, _ = trainer.method.discriminator_losses(get_first_batch(trainer))
    losses["penalty"].backward()
    assert all(parameter.grad.any() for parameter in attention.query.parameters())


def test_learning_rate_overrides_replace_tuned_generator_rate():
    def get_learning_rates(overrides):
        _, trainer = build_trainer(TINY_OVERRIDES, "model=biggan", overrides)
        return [optimizer.base_learning_rate for optimizer in trainer.optimizers.values()]

    discriminator_lr, generator_lr = get_learning_rates("")
    assert generator_lr < discriminator_lr
    assert get_learning_rates("optim.g_lr=null") == [discriminator_lr, discriminator_lr]
    assert get_learning_rates("optim.lr=0.25") == [0.25, 0.25]
    assert get_learning_rates("optim.d_lr=0.25") == [0.25, generator_lr]


def test_conditional_grid_has_one_column_per_class(train_tiny, gan_sample):
    train_tiny("model=cgan steps=1 out=run")
    gan_sample("run=run n=40 out=grid.png")
    width, height = Image.open("grid.png").size
    assert (width - GRID_PADDING) / (height - GRID_PADDING) == 10 / 4
    assert "0 to 9" in gan_sample("run=run label=10", status=2).err


def test_batch_norm_calibration_uses_training_class_frequencies(train_tiny):
    write_images(Path("data/common"), 18)
    write_images(Path("data/rare"), 2, seed=1)
    train_tiny("model=cgan data=folder data.path=data steps=1 out=run")
    generator = load_generator("run")
    z = torch.randn(5000, generator.latent)
    labels = (torch.arange(5000) % 10 == 0).long()
    eval_samples = generator(z, labels)
    train_samples = generator.train()(z, labels)
    assert (eval_samples - train_samples).std() < 0.05 * train_samples.std()


def test_warm_start_inherits_net_of_source_run(train_tiny):
    train_tiny("model=biggan steps=1 out=source")
    assert "net=biggan" in train_tiny("model=cgan init=source steps=1").out
