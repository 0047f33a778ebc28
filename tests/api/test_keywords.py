"""Tests of None as a keyword of gan_cli.train, and of user networks when nothing is trained."""

from unittest import mock

import pytest
import torch
from torch import nn

import gan_cli
from gan_cli.config.raw_config import flatten_config

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")


def compose_call_config(*args, **keywords):
    """Return the flat raw config of the job that `gan_cli.train` would run."""
    with mock.patch("gan_cli.training.run.run_training") as run_training:
        gan_cli.train(*args, **keywords)
    return flatten_config(run_training.call_args.args[0].raw_config)


def test_none_means_null_where_null_is_valid():
    expected = compose_call_config("grow_from=null", "optim.g_lr=null")
    assert expected["grow_from"] is None
    assert compose_call_config(grow_from=None, optim={"g_lr": None}) == expected


def test_none_is_ignored_where_null_is_invalid():
    keys = ["seed", "model", "experiment", "out", "resume", "prune", "data.path", "optim.lr"]
    expected = compose_call_config("steps=3")
    assert compose_call_config("steps=3", steps=None, **dict.fromkeys(keys)) == expected


def create_networks(seed):
    torch.manual_seed(seed)
    generator = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
    return nn.ModuleDict({"generator": generator, "discriminator": nn.Linear(3, 1)})


@pytest.mark.parametrize("args", [(), ("-m", "seed=0,1")])
def test_finished_run_loads_its_weights_into_new_networks(args):
    data = torch.rand(16, 3, generator=torch.Generator().manual_seed(0))
    keywords = {"data": data, "steps": 2, "batch_size": 8, "device": "cpu", "out": "run"}
    trained_networks = create_networks(seed=0)
    gan_cli.train(*args, **keywords, **trained_networks, resume="auto")
    new_networks = create_networks(seed=1)
    gan_cli.train(*args, **keywords, **new_networks, resume="auto")
    actual_state = new_networks.state_dict()
    torch.testing.assert_close(actual_state, trained_networks.state_dict(), rtol=0, atol=0)
    assert actual_state["generator.1.num_batches_tracked"] > 0
