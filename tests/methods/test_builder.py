"""Tests of building Methods from configs, and the contract between a Method and the trainer."""

from pathlib import Path

import pytest
import torch
from torch import nn

from gan_cli.config.epochs import CriticSchedule
from tests.helpers import (
    ALL_MODELS,
    TINY_OVERRIDES,
    build_trainer,
    get_first_batch,
    prepare_model_overrides,
)


@pytest.mark.parametrize("model", ALL_MODELS)
def test_each_parameter_belongs_to_exactly_one_phase(model):
    _, trainer = build_trainer(TINY_OVERRIDES, prepare_model_overrides(model))
    phase_ids = [id(parameter) for phase in trainer.phases for parameter in phase.parameters]
    assert sorted(phase_ids) == sorted(map(id, trainer.method.parameters()))


def test_adversarial_loss_uses_discriminator_assigned_after_construction():
    _, trainer = build_trainer("data=ring net.width=4 penalty=none")
    discriminator = nn.Linear(2, 1)
    trainer.method.discriminator = discriminator
    batch = get_first_batch(trainer)
    _, statistics = trainer.method.discriminator_losses(batch)
    torch.testing.assert_close(statistics["d_real"], discriminator(batch["real"]).mean())


def test_critic_schedule_boosts_first_25_steps_and_every_500th():
    count_critic_steps = CriticSchedule(5, boosted_steps=100).count_updates
    steps = [0, 24, 25, 499, 500, 501]
    assert [count_critic_steps(step) for step in steps] == [100, 100, 5, 5, 100, 5]
    assert CriticSchedule(5).count_updates(0) == 5


@pytest.mark.parametrize(
    "overrides, expected_text",
    [
        ("model=cyclegan", "data.a=PATH"),
        ("model=cyclegan data=mnist_5k", "data=two_folders"),
        ("data=two_folders data.a=a data.b=b", "model=cyclegan"),
        ("model=cyclegan data.a=a data.b=b net=dcgan", "net=cyclegan"),
        ("model=xgan data.a=a data.b=b net=cyclegan", "net=xgan"),
        ("model=xgan data.a=a data.b=b net.latent=3", "no effect"),
        ("net=cyclegan", "net=auto"),
        ("model=xgan data=folder data.path=a", "data=two_folders"),
        ("net=mlp net.g_norm=batch accumulate=8", "batch_size"),
        ("model.cycle=1", "model=cyclegan"),
        ("model=infogan model.categorical=[100,101]", "combinations"),
        ("model=infogan model.categorical=[] model.continuous=0", "needs a code"),
        ("model=biggan penalty=clip", "spectral norm"),
        ("model=dcgan model.conditional=true", "Add model=biggan or model=cgan, or"),
        ("model=biggan data=folder data.path=a", "needs labels"),
    ],
)
def test_incompatible_config_is_rejected_without_output(train_tiny, overrides, expected_text):
    prepare_model_overrides("cyclegan")
    assert expected_text in train_tiny(overrides, status=2).err
    assert not Path("outputs").exists()
