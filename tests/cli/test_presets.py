"""Tests of the values that gan-train's presets and experiments resolve to."""

from dataclasses import replace

import pytest

from gan_cli.config.dataset_info import Modality
from gan_cli.config.field_types import Trait
from gan_cli.training.builder import load_data_module
from gan_cli.training.environment import resolve_config
from tests.helpers import compose_config


@pytest.fixture(scope="module")
def digits_info():
    return load_data_module(compose_config("data.size=16")).info


def resolve_overrides(args, dataset_info):
    return resolve_config(compose_config(args), dataset_info, has_gpu=False)


@pytest.mark.parametrize(
    ("name", "loss", "penalty", "critic_steps", "epochs"),
    [
        ("mlp_gan_mnist", "non_saturating", {"name": "none"}, 3, 3 * 200),
        ("mlp_wgan_gp_mnist", "wasserstein", {"name": "gp", "weight": 10}, 1, 500),
    ],
)
def test_experiment_matches_tutorial(digits_info, name, loss, penalty, critic_steps, epochs):
    assert compose_config(f"experiment={name}")["data"]["name"] == "mnist"
    config = resolve_overrides(f"experiment={name} data=mnist_5k", digits_info)
    assert config.loss.name == loss
    assert dict(config.penalty) == penalty
    assert (config.schedule.name, config.schedule.critic_steps) == ("constant", critic_steps)
    assert (config.epochs, config.batch_size, config.ema.half_life) == (epochs, 100, 0)
    assert (config.net.name, config.net.latent, config.net.width) == ("mlp", 100, 256)
    assert (config.optim.lr, config.optim.beta1, config.optim.beta2) == (2e-4, 0.9, 0.999)


def test_explicit_duration_replaces_that_of_the_preset():
    raw_config = compose_config("experiment=mlp_gan_mnist steps=1e4")
    assert (raw_config["steps"], raw_config["epochs"]) == (10_000, None)


def test_preset_values_apply_only_to_their_component(digits_info):
    assert resolve_overrides("model=wgan_gp optim=sgd", digits_info).optim.lr == 1e-2
    config = resolve_overrides("experiment=mlp_gan_mnist data=mnist_5k optim=sgd", digits_info)
    assert config.optim.name == "sgd"
    assert resolve_overrides("model=gan schedule=cosine", digits_info).schedule.critic_steps == 3


@pytest.mark.parametrize(
    ("image_count", "expected_name", "expected_unpaired_name"),
    [(299, "diffaugment", "diffaugment"), (300, "ada", "diffaugment"), (5000, "none", "none")],
)
def test_augmentation_depends_on_image_count(
    digits_info, image_count, expected_name, expected_unpaired_name
):
    info = replace(digits_info, sample_count=image_count, sample_shape=(3, 16, 16))
    assert resolve_overrides("", info).augment.name == expected_name
    unpaired_info = replace(
        info,
        modality=Modality.UNPAIRED_IMAGES,
        capabilities=frozenset({Trait.IMAGES, Trait.TWO_DOMAINS}),
        sample_count=9999,
        min_domain_sample_count=image_count,
    )
    unpaired_config = resolve_overrides("model=cyclegan data.a=a data.b=b", unpaired_info)
    assert unpaired_config.augment.name == expected_unpaired_name
