"""Tests of init= and progressive training, across image sizes and sets of classes."""

from pathlib import Path

import pytest
import torch

import gan_cli
from gan_cli.training.builder import load_data_module
from gan_cli.training.environment import resolve_config
from tests.helpers import (
    compose_config,
    prepare_backbone_overrides,
    prepare_model_overrides,
    read_result,
    read_run_state,
    write_images,
)

pytestmark = pytest.mark.usefixtures("no_reports")

# With this learning rate, the saved weights equal the initial ones.
FROZEN_RUN = "steps=1 optim.lr=1e-12 batch_size=4 device=cpu"


def load_best_checkpoint(run_path):
    return torch.load(f"{run_path}/checkpoints/best.pt")


@pytest.mark.parametrize("model", ["projected", "dcgan", "r1gan net=resnet"])
def test_init_at_larger_size_keeps_coarse_layers_and_logs_new_ones(gan_train, no_evaluation, model):
    overrides = prepare_model_overrides(model)
    gan_train(FROZEN_RUN, overrides, "net.width=8 data.size=16 out=small")
    overrides = overrides.replace("backbone.size=32", "backbone.size=64")
    output = gan_train(FROZEN_RUN, overrides, "init=small data.size=32 seed=1 out=large").out
    assert "% of the weights. New: " in output

    small_matrices = [
        weight for weight in load_best_checkpoint("small")["ema"].values() if weight.ndim > 1
    ]
    large_weights = load_best_checkpoint("large")["ema"].values()
    for expected in small_matrices[:-1]:  # all but the output layer
        assert any(
            actual.shape == expected.shape and torch.allclose(actual, expected)
            for actual in large_weights
        )
    assert gan_cli.load("large").sample(1).shape == (1, 1, 32, 32)


def test_progressive_run_resumes_exactly_from_either_stage(gan_train, at_step, no_evaluation):
    overrides = (
        "net=style net.width=4 batch_size=4 device=cpu data.size=32 grow_from=16 steps=4 "
        "schedule=constant"
    )
    assert "first at 16 px" in gan_train(overrides, "out=uninterrupted").out
    first_stage_seconds = read_result("uninterrupted/smaller")["seconds"]
    assert read_result("uninterrupted")["seconds"] > first_stage_seconds > 0

    at_step(2)
    at_step(1)
    assert "resume=run\n" in gan_train(overrides, "out=run", status=130).out
    assert "Resuming at step 2" in gan_train("resume=run", status=130).out
    assert "first at" not in gan_train("resume=run").out
    assert read_run_state("run")["checkpoint"] == read_run_state("uninterrupted")["checkpoint"]
    assert "smaller than" in gan_train("data.size=32 grow_from=32", status=2).err


@pytest.mark.parametrize(
    ("overrides", "expected_size"),
    [
        ("data.size=384x256", "96x64"),
        ("data.size=128", None),
        ("data.size=256 grow_from=null", None),
    ],
)
def test_auto_grow_from_applies_only_to_large_photos(overrides, expected_size):
    write_images(Path("photos"), 2)
    raw_config = compose_config("data=folder data.path=photos", overrides)
    config = resolve_config(raw_config, load_data_module(raw_config).info, has_gpu=False)
    assert config.grow_from == expected_size


def test_init_keeps_embedding_of_shared_class(gan_train, no_evaluation):
    for seed, directory in enumerate(["old/cats", "old/dogs", "new/ants", "new/bees", "new/dogs"]):
        write_images(Path(directory), 2, seed=seed)
    overrides = f"{FROZEN_RUN} model=cgan data=folder data.size=16"
    assert "cats (2), dogs (2)" in gan_train(overrides, "data.path=old net.width=4 out=source").out
    gan_train(overrides, "data.path=new init=source seed=1 out=target")
    source_state = load_best_checkpoint("source")["method"]
    target_state = load_best_checkpoint("target")["method"]
    for key in ("generator.embed.weight", "discriminator.embed.weight"):
        assert len(target_state[key]) == 3
        assert torch.allclose(source_state[key][1], target_state[key][2])


def test_conditional_run_initialized_from_unconditional_has_same_samples(gan_train, no_evaluation):
    overrides = f"{FROZEN_RUN} data.size=16 net=style {prepare_backbone_overrides()}"
    gan_train(overrides, "net.width=4 out=unconditional")
    gan_train(overrides, "model=cgan init=unconditional seed=1 out=conditional")
    expected = gan_cli.load("unconditional").sample(3)
    torch.testing.assert_close(gan_cli.load("conditional").sample(3), expected, atol=1e-4, rtol=0)
