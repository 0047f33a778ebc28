"""Tests of the Trainer's step: phases, gradient accumulation, precision, schedules and EMA."""

import copy
import functools
import math

import pytest
import torch

from gan_cli.config.registry import list_builtin_choices
from gan_cli.sampling import Sampler, latents
from gan_cli.utils.errors import TrainingError, UserError
from tests.helpers import (
    MODELS,
    TINY_OVERRIDES,
    MetaOnlyMode,
    build_trainer,
    build_trainer_from_config,
    compose_config,
    compute_gradients,
    get_first_batch,
    prepare_model_overrides,
)

FP32_OVERRIDES = f"{TINY_OVERRIDES} precision=fp32"


def flatten_parameters(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


@functools.cache
def compose_tiny_config(*args):
    return compose_config(FP32_OVERRIDES, *args)


def select_components(**choices):
    """Return a tiny fp32 raw config with a component for each group in `choices`.

    Each choice is composed once, because Hydra takes longer than a step for each combination.
    """
    sections = {
        group: compose_tiny_config(f"{group}={name}")[group] for group, name in choices.items()
    }
    return copy.deepcopy(compose_tiny_config() | sections)


def compute_phase_gradients(*args):
    """Return the gradient of each phase on the first batch of a trainer with overrides `args`."""
    _, trainer = build_trainer(*args)
    return [compute_gradients(trainer, phase, get_first_batch(trainer)) for phase in trainer.phases]


@pytest.mark.parametrize(
    "overrides, step_count, critic_update_count",
    [
        ("model=gan", 4, 12),
        ("model=gan schedule.critic_steps=1", 4, 4),
        ("model=wgan schedule.critic_steps=2 schedule.critic_boost=3", 27, 25 * 3 + 2 * 2),
    ],
)
def test_each_update_is_counted(overrides, step_count, critic_update_count):
    _, trainer = build_trainer(TINY_OVERRIDES, overrides)
    for _ in range(step_count):
        trainer.train_step()
    update_counts = {
        name: int(optimizer.state[0]["step"]) for name, optimizer in trainer.optimizers.items()
    }
    assert update_counts == {"discriminator": critic_update_count, "generator": step_count}
    assert trainer.batch_count == critic_update_count


@pytest.mark.parametrize("model", MODELS)
def test_phase_updates_only_its_parameters(model):
    _, trainer = build_trainer(TINY_OVERRIDES, f"model={model}")
    networks = {name: getattr(trainer.method, name) for name in ("generator", "discriminator")}
    for phase in trainer.phases:
        old_weights = {name: flatten_parameters(network) for name, network in networks.items()}
        trainer.update_phase(phase, get_first_batch(trainer))
        for name, network in networks.items():
            is_updated = not flatten_parameters(network).equal(old_weights[name])
            assert is_updated == (name == phase.name)
        assert all(parameter.grad is None for parameter in trainer.method.parameters())


@pytest.mark.parametrize("penalty", ["gp", "lp", "dragan", "r1", "r1_r2"])
def test_gradient_penalty_excludes_batch_norm(penalty):
    config, _ = build_trainer(TINY_OVERRIDES, f"model=dcgan penalty={penalty}")
    assert config.net.d_norm == "none"
    with pytest.raises(UserError, match="batch norm"):
        build_trainer(TINY_OVERRIDES, f"model=dcgan penalty={penalty} net.d_norm=batch")


@pytest.mark.parametrize("loss", list_builtin_choices("loss"))
def test_loss_trains_with_every_penalty_and_augmentation(loss):
    loss_index = list_builtin_choices("loss").index(loss)
    for penalty_index, penalty in enumerate(list_builtin_choices("penalty")):
        # Across all losses, each penalty is combined with each augmentation and each net.
        case_index = penalty_index + loss_index
        augment = ("diffaugment", "ada")[case_index % 2]
        net = ("mlp", "dcgan", "resnet", "patch")[case_index // 2 % 4]
        raw_config = select_components(loss=loss, penalty=penalty, augment=augment, net=net)
        _, trainer = build_trainer_from_config(raw_config)
        old_weights = flatten_parameters(trainer.method)
        trainer.train_step()
        assert all(map(math.isfinite, trainer.collect_metrics().values()))
        assert not flatten_parameters(trainer.method).equal(old_weights)


@pytest.mark.parametrize(
    "overrides",
    [
        "net=resnet augment=ada data.mirror=true accumulate=2 penalty=dragan optim=sgd",
        "augment=diffaugment penalty=r1 net.d_norm=spectral",
    ],
)
def test_step_stays_on_device_without_host_sync(overrides):
    # Reading the value of a meta tensor raises an error.
    _, trainer = build_trainer(TINY_OVERRIDES, "optim=adam", overrides, device="meta")
    trainer.train_step()
    with MetaOnlyMode():
        trainer.train_step(0.9)
    assert trainer.step == 2


def test_accumulated_gradient_equals_full_batch_gradient(monkeypatch):
    monkeypatch.setattr(torch, "randn", lambda *shape, device: torch.ones(shape))
    torch.testing.assert_close(
        compute_phase_gradients(FP32_OVERRIDES, "net.g_norm=none accumulate=4"),
        compute_phase_gradients(FP32_OVERRIDES, "net.g_norm=none accumulate=1"),
    )


@pytest.mark.parametrize("penalty", ["lp", "dragan"])
def test_bf16_gradients_are_close_to_fp32(penalty):
    bf16_gradients = compute_phase_gradients(f"net=resnet penalty={penalty} precision=bf16")
    fp32_gradients = compute_phase_gradients(f"net=resnet penalty={penalty} precision=fp32")
    for actual, expected in zip(bf16_gradients, fp32_gradients, strict=True):
        assert 0 < (actual - expected).norm() < 0.15 * expected.norm()


def test_schedule_scales_learning_rate_of_each_network():
    overrides = "optim.lr=0.1 optim.d_lr=0.4 schedule=linear schedule.decay_from=0"
    _, trainer = build_trainer(TINY_OVERRIDES, overrides)
    trainer.train_step(0.75)
    learning_rates = {
        name: optimizer.learning_rate for name, optimizer in trainer.optimizers.items()
    }
    assert learning_rates == pytest.approx({"generator": 0.025, "discriminator": 0.1})


def test_ema_has_configured_half_life():
    _, trainer = build_trainer(TINY_OVERRIDES, "ema.half_life=80")
    old_weights = flatten_parameters(trainer.ema.generator)
    for parameter in trainer.method.generator.parameters():
        parameter.data += 1
    trainer.ema.update_decay(step=10_000)
    for _ in range(10):  # each update stands for a batch of 8 images
        trainer.ema.update_parameters()
    torch.testing.assert_close(flatten_parameters(trainer.ema.generator), old_weights + 0.5)


def test_sampler_recomputes_batch_norm_statistics_of_ema_generator():
    _, trainer = build_trainer(TINY_OVERRIDES, "model=dcgan")
    generator = trainer.ema.get_generator()
    generator.body[0].weight *= 30
    sampler = Sampler(generator, trainer.method.shapes)
    actual = next(sampler.generate_batches(0, 512, batch_size=512))
    expected = generator.train()(latents(0, 512, generator.latent))
    assert (actual - expected).std() < 0.1 * expected.std()


def test_validate_state_detects_overflowed_optimizer_moment():
    _, trainer = build_trainer(TINY_OVERRIDES)
    trainer.train_step()
    trainer.validate_state()
    trainer.optimizers["generator"].state[0]["exp_avg_sq"][0] = math.inf
    with pytest.raises(TrainingError, match=r"generator optimizer's exp_avg_sq.*step 1"):
        trainer.validate_state()


def test_adaptive_augmentation_is_independent_per_domain():
    overrides = f"{prepare_model_overrides('cyclegan')} augment=ada net.d_norm=none"
    _, trainer = build_trainer(TINY_OVERRIDES, overrides)
    domains = trainer.method.discriminator
    domains["a"].discriminator[-1].bias.data.fill_(50)
    domains["b"].discriminator[-1].bias.data.fill_(-50)
    for _ in range(4):
        trainer.train_step()
    probabilities = [float(domains[domain].augment.probability) for domain in "ab"]
    assert probabilities == pytest.approx([4 * 8 / 500_000, 0])
