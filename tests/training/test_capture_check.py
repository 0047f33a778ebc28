"""Tests of when steps are captured as CUDA graphs, with a mock torch.cuda and no GPU."""

import contextlib
import random
import weakref
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

import gan_cli
from gan_cli.config import registry
from gan_cli.optimizers.base import PreconditionerUpdate
from gan_cli.training import builder, cuda_graphs
from gan_cli.training.capture_check import REQUIRED_COMPARISON_COUNT, CaptureCheck
from gan_cli.training.cuda_graphs import CUDAGraphStep, StepMetrics
from gan_cli.training.trainer import Trainer
from tests.helpers import TINY_OVERRIDES, build_trainer, read_run_state

PLAN = ((PreconditionerUpdate.NONE,),)
EIGENBASIS_PLAN = ((PreconditionerUpdate.EIGENBASIS,),)
STEP_COUNT = REQUIRED_COMPARISON_COUNT + 2  # with the warm-up step and the reference step


class CallbackModule(nn.Module):
    """Applies `function(module, inputs)`. The module has private Python and NumPy RNGs."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.python_rng = random.Random(0)
        self.numpy_rng = np.random.default_rng(0)
        self.call_count = 0

    def forward(self, inputs):
        return self.function(self, inputs)


def scale_after_many_calls(module, inputs):
    module.call_count += 1
    return inputs * (2 if module.call_count > 1000 else 1)


def run_check(module, device):
    check = CaptureCheck(module, torch.device(device))
    for _ in range(STEP_COUNT):
        assert not check.has_passed
        check.observe_step(PLAN, lambda: module(torch.ones(4, 3, device=device)))
    return check


@pytest.fixture
def mock_cuda(monkeypatch):
    """Replace torch.cuda in the cuda_graphs module, and return the mock."""
    cuda = mock.Mock()
    cuda.stream.return_value = contextlib.nullcontext()
    cuda.graph.return_value = contextlib.nullcontext()
    cuda.graph_pool_handle.side_effect = object
    monkeypatch.setattr(cuda_graphs, "torch", mock.Mock(cuda=cuda))
    return cuda


@pytest.mark.parametrize(
    "function, device, expected_reason",
    [
        (lambda module, x: x * module.python_rng.random(), "cpu", "Tensor.mul"),
        (lambda module, x: x.relu() if module.python_rng.random() < 0.5 else x, "cpu", "relu"),
        (lambda module, x: x[: module.python_rng.randrange(4)], "cpu", "slice"),
        (lambda module, x: x + torch.tensor(module.numpy_rng.random(3)), "cpu", "host data"),
        (lambda _, x: -x if random.random() < 1e-9 else x, "cpu", "random module"),
        (lambda _, x: -x if np.random.rand() < 1e-9 else x, "cpu", "numpy.random"),
        (lambda _, x: x if x.sum() > 0 else -x, "cpu", "__bool__"),
        (scale_after_many_calls, "cpu", "attribute call_count"),
        (lambda _, x: x + torch.randn(3).to(x.device), "meta", "host data"),
        (lambda _, x: -x if torch.rand(()) < 1e-9 else x, "meta", "host data"),
    ],
)
def test_python_side_variation_is_detected(function, device, expected_reason):
    check = run_check(CallbackModule(function), device)
    assert not check.has_passed
    assert expected_reason in check.failure_reason


def test_device_randomness_and_lazy_initialization_pass():
    module = nn.Sequential(
        nn.utils.spectral_norm(nn.Linear(3, 3)),
        nn.BatchNorm1d(3),
        nn.Dropout(),
        nn.LazyLinear(2),
        CallbackModule(lambda _, x: x + torch.randn_like(x) * torch.tensor(0.5)),
    )
    assert run_check(module, "cpu").has_passed


def test_capture_starts_after_check_has_passed(mock_cuda):
    _, trainer = build_trainer(TINY_OVERRIDES, "optim=soap schedule=constant augment=diffaugment")
    check = CaptureCheck(trainer.method, trainer.device)
    trainer._step_function = CUDAGraphStep(trainer._run_phases, check)
    while not check.has_passed:
        assert not check.failure_reason
        assert not mock_cuda.graph.called
        trainer.train_step()
    trainer.train_step()
    assert mock_cuda.graph.call_count == 1


def test_varying_user_networks_train_eagerly_with_equal_results(
    mock_cuda, monkeypatch, capsys, no_reports, no_evaluation
):
    def train_networks(output_directory):
        torch.manual_seed(0)
        scaling = CallbackModule(lambda module, x: x * module.python_rng.random())
        networks = {
            "generator": nn.Linear(4, 2),
            "discriminator": nn.Sequential(nn.Linear(2, 8), scaling, nn.Tanh(), nn.Linear(8, 1)),
        }
        gan_cli.train("data=ring", "steps=14", "device=cpu", out=output_directory, **networks)
        return capsys.readouterr().out

    def create_graphed_trainer(*args, **options):
        return Trainer(*args, **options | {"use_cuda_graphs": True})

    assert "CUDA graphs" not in train_networks("eager")
    monkeypatch.setattr(builder, "Trainer", create_graphed_trainer)
    assert train_networks("checked").count("without CUDA graphs, which is slower, because") == 1
    assert not mock_cuda.graph.called
    assert read_run_state("checked")["checkpoint"] == read_run_state("eager")["checkpoint"]


def test_only_user_code_is_checked(monkeypatch):
    monkeypatch.setattr(registry, "plugin_components", {})
    gan_cli.register("augment", "doubled")(lambda: lambda images: 2 * images)
    assert not builder._has_user_code(build_trainer(TINY_OVERRIDES)[0])
    assert builder._has_user_code(build_trainer(TINY_OVERRIDES, "augment=doubled")[0])


@pytest.mark.parametrize("free_bytes, should_release", [(1000, False), (100, True)])
def test_graphs_are_released_if_eager_step_would_not_fit(mock_cuda, free_bytes, should_release):
    live_graphs = weakref.WeakSet()
    graph_counts = []
    pools = []

    class Graph:
        def __init__(self):
            live_graphs.add(self)

        def replay(self):
            pass

    def capture_graph(graph, pool, stream):
        pools.append(pool)
        return contextlib.nullcontext()

    def run_step(plan, raw_batches):
        if plan == EIGENBASIS_PLAN:
            graph_counts.append(len(live_graphs))
        return StepMetrics([], torch.zeros(0))

    mock_cuda.CUDAGraph = Graph
    mock_cuda.graph = capture_graph
    mock_cuda.memory_reserved.return_value = 150
    mock_cuda.memory_allocated.return_value = 50
    mock_cuda.mem_get_info.return_value = (free_bytes, 2000)
    step = CUDAGraphStep(run_step)
    for plan in (PLAN, PLAN, EIGENBASIS_PLAN, PLAN):
        step(plan, {})
    assert graph_counts == [0 if should_release else 1]
    assert len(set(pools)) == len(pools) == (2 if should_release else 1)
