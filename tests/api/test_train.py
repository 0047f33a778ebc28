"""Tests of gan_cli.train and gan_cli.load on data that is passed from Python."""

import logging
import os
import random
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, TensorDataset

import gan_cli
from tests.api.helpers import SHORT_RUN_ARGS, create_images, create_networks
from tests.helpers import TINY_OVERRIDES, read_pixels, read_result, read_run_state, write_images

without_evaluation = pytest.mark.usefixtures("no_evaluation", "no_reports")


def test_train_matches_the_command(train_tiny, gan_sample, no_reports):
    train_tiny("model=wgan_gp steps=3 out=cli")
    run = gan_cli.train("model=wgan_gp", *TINY_OVERRIDES.split(), steps=3, device="cpu", out="api")
    assert run.path == Path("api").absolute()
    assert run.score == read_result("cli")["score"]
    assert read_run_state(run.path) == read_run_state("cli")

    gan_sample("run=cli n=2 device=cpu")
    written_image = read_pixels("pictures/seed0_000001.png")[..., 0] / 127.5 - 1
    sampled_image = gan_cli.load("api").sample(2)[1, 0].numpy()
    assert np.abs(sampled_image - written_image).max() < 0.005


def test_user_error_has_the_command_message_and_writes_nothing(gan_train):
    with pytest.raises(gan_cli.UserError) as error_info:
        gan_cli.train("optim.lrr=1")
    assert gan_train("optim.lrr=1", status=2).err.strip() == f"Error: {error_info.value}"
    assert not list(Path().iterdir())


def test_commands_suggested_in_errors_work(gan_eval, no_reports):
    data = np.random.default_rng(0).random((16, 3))
    np.save("data.npy", data)
    gan_cli.train(*SHORT_RUN_ARGS, data=data, optim={"lr": 1e-3}, out="run")
    assert "data=array data.path=" in gan_eval("run=run", status=2).err
    assert "Score" in gan_eval("run=run data=array data.path=data.npy device=cpu").out

    with pytest.raises(gan_cli.UserError) as error_info:
        gan_cli.train(resume="run", steps=3, data=data + 1)
    suggested_call = str(error_info.value).splitlines()[-1].replace("...", "data + 1")
    assert eval(suggested_call).metrics[-1]["step"] == 3


@without_evaluation
def test_all_containers_of_same_data_give_same_run():
    images = create_images()
    labels = torch.arange(len(images)) % 2
    np.savez("labeled.npz", x=images.numpy(), y=labels.numpy())
    items = [
        {"image": image, "label": int(label)} for image, label in zip(images, labels, strict=True)
    ]
    args = ("model=cgan", "net.width=4", *SHORT_RUN_ARGS)
    expected_samples = gan_cli.train(*args, data=images, labels=labels).sample(2)
    containers = [(images.numpy(), labels.tolist()), TensorDataset(images, labels), items]
    for data in [*containers, "labeled.npz"]:
        assert torch.equal(gan_cli.train(*args, data=data).sample(2), expected_samples)


@without_evaluation
def test_dataset_with_random_transforms_resumes():
    class NoisyDataset(Dataset):
        def __len__(self):
            return 16

        def __getitem__(self, index):
            return torch.randn(3) + np.random.rand() + random.random()

    gan_cli.train(*SHORT_RUN_ARGS, data=NoisyDataset(), out="run")
    assert gan_cli.train(resume="run", steps=3, data=NoisyDataset()).metrics[-1]["step"] == 3


@without_evaluation
def test_data_accepts_directory_path():
    directory = write_images(Path("my photos, 2024"), 6)
    args = ("model=dcgan", *TINY_OVERRIDES.split(), "steps=1", "device=cpu")
    assert gan_cli.train(*args, data=directory).sample(2).shape == (2, 3, 16, 16)


def get_global_state(networks):
    """Return the process-wide state, and the modes of `networks`, that a call must restore."""
    logger = logging.getLogger("gan_cli")
    environment = dict(os.environ)
    # torch sets this variable when it first imports its compiler, which deterministic=true causes.
    environment.pop("TORCHINDUCTOR_CACHE_DIR", None)
    return {
        "torch_rng": torch.get_rng_state().tolist(),
        "numpy_rng": np.random.get_state()[1].tolist(),
        "python_rng": random.getstate(),
        "thread_count": torch.get_num_threads(),
        "grad_enabled": torch.is_grad_enabled(),
        "default_dtype": torch.get_default_dtype(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "cudnn_benchmark": torch.backends.cudnn.benchmark,
        "logger": (list(logger.handlers), logger.level, logger.propagate),
        "root_handlers": list(logging.root.handlers),
        "signal_handlers": (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)),
        "environment": environment,
        "working_directory": Path.cwd(),
        "training_modes": [network.training for network in networks.values()],
    }


def test_train_restores_global_state(at_step):
    networks = create_networks()
    networks["discriminator"].eval()
    images = create_images()
    with torch.no_grad():
        initial_state = get_global_state(networks)
        args = (*SHORT_RUN_ARGS, "threads=2", "deterministic=true")
        gan_cli.train(*args, data=images, **networks).sample(1)
        assert get_global_state(networks) == initial_state

        at_step(1)
        with pytest.raises(KeyboardInterrupt):
            gan_cli.train(*SHORT_RUN_ARGS, data=images, out="interrupted", **networks)
        assert get_global_state(networks) == initial_state
    assert read_result("interrupted")["status"] == "interrupted"
