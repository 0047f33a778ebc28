"""Tests of weight transfer with init= and grow_from=."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import gan_cli
from gan_cli.runs.checkpoint import create_export_metadata, load_checkpoint, save_checkpoint
from gan_cli.training.builder import load_data_module
from gan_cli.training.loop import LoopResult
from gan_cli.training.weight_transfer import Conditioning, match_weights
from tests.helpers import (
    TINY_OVERRIDES,
    build_trainer,
    prepare_model_overrides,
)
from tests.runs.helpers import load_last_checkpoint


def write_export(*args):
    """Export a randomly perturbed generator to source.safetensors, and return the generator."""
    config, trainer = build_trainer(*args)
    generator = trainer.method.generator
    rng = torch.Generator().manual_seed(0)
    for tensor in generator.state_dict().values():
        if tensor.is_floating_point():
            tensor.add_(0.1 * torch.rand(tensor.shape, generator=rng))
    metadata = create_export_metadata(config.to_raw(), load_data_module(config.to_raw()).info, 1)
    weights = {key: tensor.contiguous() for key, tensor in generator.state_dict().items()}
    safetensors.torch.save_file(weights, "source.safetensors", metadata)
    return generator.eval()


@pytest.fixture
def start_run(gan_train, monkeypatch):
    """Return a function that calls gan-train up to the first step, and returns the method."""

    def build_initial_method(*args):
        methods = []
        monkeypatch.setattr(
            "gan_cli.training.run._train_with_outputs",
            lambda run, job, setup, get_stop_signal: (
                methods.append(setup.trainer.method) or LoopResult("done")
            ),
        )
        gan_train("device=cpu data.size=16 seed=1", *args)
        return methods[0]

    return build_initial_method


@pytest.mark.parametrize(
    "model, net_overrides",
    [
        ("r1gan", ""),
        ("dcgan", ""),
        ("infogan", ""),
        ("cgan", "net=style"),
        ("r1gan", "net=resnet net.g_norm=layer"),
        ("biggan", ""),
        ("pix2pix", ""),
        ("cyclegan", ""),
        ("xgan", ""),
    ],
)
def test_init_from_export_restores_every_tensor(start_run, model, net_overrides):
    overrides = f"{prepare_model_overrides(model)} {net_overrides}"
    source = write_export(TINY_OVERRIDES, overrides)
    method = start_run(overrides, "init=source.safetensors")
    torch.testing.assert_close(method.generator.state_dict(), source.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "source_model, target_model, source_columns, target_columns",
    [
        ("r1gan model.clusters=10", "cgan", slice(0, 8), slice(0, 8)),
        ("r1gan model.clusters=8", "cgan", slice(0, 8), slice(0, 8)),  # equal input lengths
        ("cgan", "r1gan model.clusters=10", slice(0, 8), slice(0, 8)),
        ("infogan", "cgan", slice(12, 20), slice(0, 8)),
        ("dcgan", "infogan", slice(0, 8), slice(12, 20)),
        ("dcgan", "cgan", slice(0, 8), slice(0, 8)),  # R1 requires another net.d_norm
    ],
)
def test_init_across_models_restores_every_tensor(
    start_run, source_model, target_model, source_columns, target_columns
):
    source = write_export(TINY_OVERRIDES, f"model={source_model} net.latent=8")
    target = start_run(f"model={target_model} init=source.safetensors").generator
    expected = getattr(source, "net", source).body.state_dict()
    actual = getattr(target, "net", target).body.state_dict()
    input_weight = torch.zeros_like(actual["0.weight"])
    input_weight[:, target_columns] = expected["0.weight"][:, source_columns]
    torch.testing.assert_close(actual, expected | {"0.weight": input_weight}, rtol=0, atol=0)


def test_layers_with_equal_shapes_are_matched_by_path_in_any_key_order():
    source_state = {f"generator.{index}.weight": torch.full([2], index) for index in range(12)}
    target_state = source_state | {"generator.0.weight": torch.zeros(3)}
    matched = match_weights(dict(sorted(source_state.items(), reverse=True)), target_state)
    del source_state["generator.0.weight"]
    torch.testing.assert_close(matched, source_state)


@pytest.mark.parametrize("net", ["dcgan", "resnet"])
def test_grow_from_keeps_every_inner_layer(train_tiny, fast_outputs, monkeypatch, net):
    monkeypatch.setattr("gan_cli.training.warm_start.DISTILLATION_STEPS", 1)
    train_tiny(f"net={net} data.size=32 grow_from=16 steps=1 optim.lr=1e-12 out=run")
    stage_state = load_last_checkpoint("run/smaller").ema_state
    final_state = load_last_checkpoint("run").ema_state
    inner_keys = [key for key, weight in stage_state.items() if weight.ndim > 1][:-1]
    for key in inner_keys:
        torch.testing.assert_close(final_state[key], stage_state[key])
    assert final_state[inner_keys[0]].shape[0] == 16 * 4 * 4  # net.width applies to the final size


def test_warm_start_that_keeps_almost_nothing_is_rejected(gan_train):
    write_export(TINY_OVERRIDES, "model=dcgan")
    error = gan_train("model=dcgan init=source.safetensors data.size=32 net.width=7", status=2).err
    assert "would keep only 0.0% of the generator's weights" in error
    error = gan_train("net=mlp net.g_layers=0 data.size=32 grow_from=16", status=2).err
    assert "grow_from=16 would keep only 0.0%" in error
    assert not Path("outputs").exists()


def test_layers_are_matched_by_shape_despite_shifted_indices():
    source_state = {"generator.0.weight": torch.ones(4), "generator.1.weight": torch.ones(2)}
    target_state = {
        "generator.0.weight": torch.zeros(4),
        "generator.1.weight": torch.zeros(3),
        "generator.2.weight": torch.zeros(2),
    }
    matched = match_weights(source_state, target_state)
    assert list(matched) == ["generator.0.weight", "generator.2.weight"]


def test_embedding_rows_follow_class_names():
    key = "generator.embed.weight"
    matched = match_weights(
        {key: torch.tensor([[1.0], [2.0]])},
        {key: torch.zeros(3, 1)},
        Conditioning(classes=["cat", "dog"]),
        Conditioning(classes=["ant", "dog", "cat"]),
    )
    assert matched[key].flatten().tolist() == [0, 2, 1]


def test_init_resets_adaptive_augmentation_and_image_pools(train_tiny, no_evaluation, no_reports):
    args = f"{prepare_model_overrides('cyclegan')} augment=ada augment.target=0 augment.ramp=100"
    train_tiny(args, "steps=2 out=source")
    checkpoint_path = Path("source/checkpoints/step_0000002.pt")
    checkpoint = load_checkpoint(checkpoint_path)
    source_state = checkpoint.training_state.method_state
    source_state["discriminator.a.augment.probability"].fill_(0.7)
    assert source_state["pools.a.filled"].sum() > 8
    save_checkpoint(checkpoint, checkpoint_path)

    train_tiny(args, f"init={checkpoint_path} steps=1 out=run")
    method_state = load_last_checkpoint("run").training_state.method_state
    assert method_state["discriminator.a.augment.probability"] == 0
    assert method_state["pools.a.filled"].sum() == 8


def test_export_supports_sampling_and_init_but_not_resume(
    train_tiny, gan_train, gan_sample, gan_export, fast_outputs
):
    train_tiny("model=cgan steps=2 out=run")
    gan_export("run=run out=model.safetensors")
    for source in ("run", "model.safetensors"):
        gan_sample(f"run={source} n=3 label=7 out={source}.png")
    assert np.array_equal(Image.open("run.png"), Image.open("model.safetensors.png"))
    gan_train("model=cgan data.size=16 init=model.safetensors optim.g_lr=1e-12 steps=1 out=tuned")
    torch.testing.assert_close(
        dict(gan_cli.load("tuned").generator.named_parameters()),
        dict(gan_cli.load("run").generator.named_parameters()),
    )
    assert "only a generator" in gan_train("resume=model.safetensors", status=2).err
