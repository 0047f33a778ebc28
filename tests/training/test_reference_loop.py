"""Tests of the trainer against a plain PyTorch loop that implements each paper's losses."""

import copy
import functools

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gan_cli.utils.seeds import seed_device
from tests.helpers import TINY_OVERRIDES, build_trainer

STEP_COUNT = 3


def compute_gradient_norms(discriminator, images):
    images = images.detach().requires_grad_()
    (gradients,) = torch.autograd.grad(discriminator(images).sum(), images, create_graph=True)
    return gradients.flatten(1).norm(dim=1)


def compute_discriminator_loss(config, discriminator, real, fake):
    model = config.model.name
    real_logits = discriminator(real)
    fake_logits = discriminator(fake)
    if model in ("wgan", "wgan_gp"):
        loss = fake_logits - real_logits
    elif model == "rpgan":
        loss = F.softplus(fake_logits - real_logits)
    else:
        loss = F.softplus(-real_logits) + F.softplus(fake_logits)

    if model == "wgan_gp":
        epsilon = torch.rand(len(real), 1, 1, 1)
        norms = compute_gradient_norms(discriminator, epsilon * real + (1 - epsilon) * fake)
        loss = loss + config.penalty.weight * (norms - 1) ** 2
    if model in ("r1gan", "rpgan"):
        loss = loss + config.penalty.weight / 2 * compute_gradient_norms(discriminator, real) ** 2
    if model == "rpgan":
        loss = loss + config.penalty.weight / 2 * compute_gradient_norms(discriminator, fake) ** 2
    return loss.mean()


def compute_generator_loss(config, discriminator, real, fake):
    if config.model.name in ("wgan", "wgan_gp"):
        return -discriminator(fake).mean()
    if config.model.name == "rpgan":
        return F.softplus(discriminator(real) - discriminator(fake)).mean()
    return F.softplus(-discriminator(fake)).mean()


def copy_with_torch_layers(network):
    """Return a copy of `network` whose custom layers use the forward methods of torch's layers."""
    network = copy.deepcopy(network)
    for layer in network.modules():
        for torch_class in (nn.Conv2d, nn.ConvTranspose2d, nn.LeakyReLU, nn.Dropout):
            if isinstance(layer, torch_class):
                torch_forward = functools.partial(torch_class.forward, layer)
                layer.forward = getattr(layer, "forward_unfused", torch_forward)
    return network


def create_optimizer(network, optim_config):
    if optim_config.name == "adam":
        betas = (optim_config.beta1, optim_config.beta2)
        return torch.optim.Adam(network.parameters(), optim_config.lr, betas)
    return torch.optim.RMSprop(network.parameters(), optim_config.lr)


def run_reference_loop(config, generator, discriminator, real_batches):
    """Train for STEP_COUNT steps, and return each parameter's elementwise minimum |gradient|."""
    discriminator_update = create_optimizer(discriminator, config.optim), compute_discriminator_loss
    updates = [discriminator_update for _ in range(config.schedule.critic_steps)]
    updates.append((create_optimizer(generator, config.optim), compute_generator_loss))
    min_gradients = {}
    for step in range(STEP_COUNT):
        seed_device(torch.device("cpu"), config.seed, "step", step, 0)
        for optimizer, compute_loss in updates:
            if compute_loss is compute_discriminator_loss:
                real = next(real_batches).permute(0, 3, 1, 2) / 127.5 - 1
                real = F.interpolate(real, 16, mode="bilinear", antialias=True)
            fake = generator(torch.randn(8, config.net.latent))
            loss = compute_loss(config, discriminator, real, fake)
            optimizer.zero_grad()
            loss.backward()
            for parameter in optimizer.param_groups[0]["params"]:
                magnitude = parameter.grad.abs()
                min_gradients[parameter] = min_gradients.get(parameter, magnitude).minimum(
                    magnitude
                )
            optimizer.step()
            if config.model.name == "wgan":
                for parameter in discriminator.parameters():
                    parameter.data.clamp_(-config.penalty.limit, config.penalty.limit)
    return min_gradients


@pytest.mark.parametrize(
    "overrides",
    [
        "model=gan optim=adam net.dropout=0",
        "model=dcgan optim=adam",
        "model=wgan",
        "model=wgan_gp optim=adam",
        "model=rpgan optim=adam",
        "model=r1gan optim=adam",
    ],
)
def test_first_steps_match_reference_loop(overrides):
    config, trainer = build_trainer(TINY_OVERRIDES, "precision=fp32", overrides)
    networks = [trainer.method.generator, trainer.method.discriminator]
    reference_networks = [copy_with_torch_layers(network) for network in networks]
    real_batches = iter(trainer.loader.load_batches(0, 30)["real"])
    min_gradients = run_reference_loop(config, *reference_networks, real_batches)
    for _ in range(STEP_COUNT):
        trainer.train_step()

    for network, reference in zip(networks, reference_networks, strict=True):
        for actual, expected in zip(network.parameters(), reference.parameters(), strict=True):
            # Adam amplifies the rounding error of a gradient that should be zero to a full step.
            is_comparable = min_gradients[expected] > 1e-5
            assert is_comparable.any() or actual.ndim == 1
            assert ((actual - expected).abs() * is_comparable).mean() < 0.02 * config.optim.lr
        biases = [parameter for parameter in reference.parameters() if parameter.ndim == 1]
        assert any((min_gradients[bias] > 1e-6).any() for bias in biases)
