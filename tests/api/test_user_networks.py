"""Tests of gan_cli.train and gan_cli.load with the user's own networks."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import gan_cli
from tests.api.helpers import SHORT_RUN_ARGS, ViewDiscriminator, create_images, create_networks
from tests.helpers import read_result

without_evaluation = pytest.mark.usefixtures("no_evaluation", "no_reports")


def test_networks_are_trained_in_place_and_required_to_reopen_the_run():
    images = create_images(channels=3)
    networks = create_networks(channels=3)
    initial_weight = networks["generator"][0].weight.clone()
    run = gan_cli.train(*SHORT_RUN_ARGS, data=images, out="run", **networks)
    assert not torch.equal(initial_weight, networks["generator"][0].weight)
    assert (run.path / "report.html").exists()
    assert run.score > 0

    with pytest.raises(gan_cli.UserError, match="Python object"):
        gan_cli.train(resume="run", steps=4, data=images)
    with pytest.raises(gan_cli.UserError, match="not the data"):
        gan_cli.train(resume="run", steps=4, data=images / 2, **create_networks(channels=3))
    with pytest.raises(gan_cli.UserError, match="generator="):
        gan_cli.load("run")


@without_evaluation
@pytest.mark.parametrize("args", [(), ("model=wgan_gp",), ("loss=hinge", "precision=bf16")])
def test_new_instances_resume_and_load_exactly(args):
    images = create_images(channels=3)
    args = (*args, "schedule=constant", "batch_size=8", "device=cpu")
    run = gan_cli.train(*args, data=images, steps=4, out="full", **create_networks(channels=3))
    gan_cli.train(*args, data=images, steps=2, out="resumed", **create_networks(channels=3))
    gan_cli.train(resume="resumed", steps=4, data=images, **create_networks(channels=3, seed=9))
    expected_checkpoint = torch.load("full/checkpoints/step_0000004.pt")
    actual_checkpoint = torch.load("resumed/checkpoints/step_0000004.pt")
    for key in ("method", "ema", "optimizers"):
        torch.testing.assert_close(actual_checkpoint[key], expected_checkpoint[key], rtol=0, atol=0)

    generator = create_networks(channels=3, seed=7)["generator"]
    initial_state = copy.deepcopy(generator.state_dict())
    assert torch.equal(gan_cli.load("full", generator=generator).sample(3), run.sample(3))
    torch.testing.assert_close(generator.state_dict(), initial_state, rtol=0, atol=0)


@without_evaluation
@pytest.mark.parametrize("output_activation", [nn.Tanh, nn.Sigmoid])
def test_bounded_generator_covers_data_range(output_activation):
    networks = create_networks(output_activation=output_activation)
    networks["generator"][3].weight.data *= 1000  # saturates the activation
    samples = gan_cli.train(*SHORT_RUN_ARGS, data=100 + 50 * create_images(), **networks).sample(8)
    assert samples.min() == pytest.approx(100, abs=0.2)
    assert samples.max() == pytest.approx(150, abs=0.2)


@without_evaluation
def test_generator_with_relu_output_reaches_data_minimum():
    torch.manual_seed(0)
    run = gan_cli.train(
        *SHORT_RUN_ARGS,
        data=torch.arange(11.0),
        generator=nn.Sequential(nn.Linear(2, 1), nn.ReLU()),
        discriminator=nn.Linear(1, 1),
    )
    assert run.sample(500).min() == pytest.approx(0, abs=1e-4)


@without_evaluation
def test_transposed_convolution_receives_latents_as_feature_map():
    networks = create_networks()
    networks["generator"] = nn.Sequential(nn.ConvTranspose2d(6, 1, 8), nn.Tanh())
    run = gan_cli.train(*SHORT_RUN_ARGS, data=create_images(), **networks)
    assert run.sample(3).shape == (3, 1, 8, 8)
    with pytest.raises(gan_cli.UserError, match="do not match"):
        gan_cli.load(run.path, generator=nn.Linear(6, 64))


@without_evaluation
def test_conditional_networks_receive_labels():
    class ConditionalLinear(nn.Module):
        def __init__(self, in_features, out_features):
            super().__init__()
            self.linear = nn.Linear(in_features, out_features)
            self.embedding = nn.Embedding(2, out_features)

        def forward(self, inputs, labels):
            return self.linear(inputs) + self.embedding(labels)

    run = gan_cli.train(
        "model=cgan",
        *SHORT_RUN_ARGS,
        data=torch.randn(16, 3),
        labels=["on", "off"] * 8,
        generator=ConditionalLinear(4, 3),
        discriminator=ConditionalLinear(3, 1),
    )
    assert not torch.equal(run.sample(2, label="on"), run.sample(2, label="off"))


@pytest.mark.parametrize(
    ("invalid_arguments", "expected_message"),
    [
        ({"discriminator": None}, "both"),
        ({"generator": nn.Linear}, "instance of nn.Module"),
        ({"generator": nn.Linear(5, 7)}, r"shape \[7\]"),
        ({"discriminator": nn.Linear(7, 1)}, "discriminator cannot take"),
        ({"discriminator": nn.Sequential(ViewDiscriminator(1), nn.Sigmoid())}, "sigmoid"),
        ({"data": DataLoader(TensorDataset(create_images()))}, "its .dataset"),
        ({"data": [np.zeros((8, 8)), np.zeros((9, 9))]}, "same shape"),
        ({"labels": [0, 1]}, "labels' shape"),
        ({"discriminator": nn.Sequential(nn.Flatten(), nn.Linear(64, 2))}, "one logit"),
        ({"generator": nn.Linear(5, 64).double()}, "float32"),
        ({"net": "dcgan"}, "no effect"),
    ],
)
def test_invalid_arguments_are_rejected_and_write_nothing(invalid_arguments, expected_message):
    arguments = {"data": create_images()} | create_networks() | invalid_arguments
    with pytest.raises(gan_cli.UserError, match=expected_message):
        gan_cli.train(*SHORT_RUN_ARGS, **arguments)
    assert not list(Path().iterdir())


def test_each_sweep_job_starts_from_initial_weights(no_reports):
    images = create_images()
    sweep = gan_cli.train("-m", "seed=0,1", *SHORT_RUN_ARGS, data=images, **create_networks())
    single_run = gan_cli.train("seed=1", *SHORT_RUN_ARGS, data=images, **create_networks())
    scores = [read_result(sweep.path / str(index))["score"] for index in range(2)]
    assert scores[1] == single_run.score
    assert sweep.score == min(scores)
