"""Tests that require an NVIDIA GPU."""

import random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gan_cli
from gan_cli.data import loaders
from gan_cli.training import cuda_graphs
from tests.helpers import (
    ALL_MODELS,
    TINY_OVERRIDES,
    build_trainer,
    compute_gradients,
    get_first_batch,
    prepare_model_overrides,
    read_result,
    read_run_state,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires an NVIDIA GPU")

DETERMINISTIC_OVERRIDES = (
    f"{TINY_OVERRIDES} device=cuda deterministic=true "
    "steps=12 every.log=1 every.sample=4 every.eval=6"
)
VARIANTS = [
    "cuda_graphs=false",
    "precision=bf16",
    *(f"model={model}" for model in ALL_MODELS),
    "model=wgan schedule.critic_boost=7 steps=30",
    "optim=soap net=patch",
    "optim=soap schedule.critic_steps=3 steps=40",
    "optim=sgd schedule=cosine schedule.warmup=3",
    "net=resnet augment=ada augment.ramp=100 data.mirror=true accumulate=2",
    "model=wgan_gp augment=diffaugment net.d_norm=layer precision=fp32",
    "loss=hinge penalty=none net.d_norm=spectral",
]


@pytest.mark.parametrize("variant", VARIANTS)
def test_graphed_eager_and_resumed_runs_are_bitwise_equal(gan_train, at_step, monkeypatch, variant):
    if variant.startswith("model="):
        variant = prepare_model_overrides(variant.removeprefix("model="))
    gan_train(DETERMINISTIC_OVERRIDES, variant, "out=graphed")
    with monkeypatch.context() as patch:  # the same capturable optimizers, without the capture
        patch.setattr("gan_cli.training.trainer.CUDAGraphStep", lambda function, _: function)
        gan_train(DETERMINISTIC_OVERRIDES, variant, "out=eager")
    at_step(5)
    gan_train(DETERMINISTIC_OVERRIDES, variant, "out=resumed", status=130)
    gan_train("resume=resumed")
    assert read_run_state("graphed") == read_run_state("eager") == read_run_state("resumed")


def test_releasing_graphs_for_eager_steps_keeps_results(gan_train, monkeypatch):
    overrides = f"{DETERMINISTIC_OVERRIDES} optim=soap steps=30".replace("steps=12 ", "")
    gan_train(overrides, "out=kept")
    monkeypatch.setattr(cuda_graphs, "_has_memory_for_eager_step", lambda: False)
    gan_train(overrides, "out=released")
    assert read_run_state("released") == read_run_state("kept")


def test_eager_soap_step_reuses_memory_of_graph_pool(monkeypatch):
    monkeypatch.setattr(cuda_graphs, "_has_memory_for_eager_step", lambda: False)
    overrides = "optim=soap net=dcgan net.width=64 data.size=64 batch_size=2048"
    _, trainer = build_trainer(overrides, device="cuda")
    for _ in range(23):
        trainer.train_step()
    graphed_bytes = torch.cuda.memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    for _ in range(4):  # update 24 refreshes the eigenbases
        trainer.train_step()
    assert torch.cuda.max_memory_reserved() < 1.5 * graphed_bytes


@pytest.mark.parametrize("noise_scale", [0, 1])
def test_user_networks_are_captured_unless_steps_differ(capsys, noise_scale):
    class ScaledLinear(torch.nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs) * (1 + noise_scale * rng.random())

    rng = random.Random(0)
    networks = {"generator": ScaledLinear(4, 2), "discriminator": torch.nn.Linear(2, 1)}
    gan_cli.train("data=ring", "steps=30", "device=cuda", **networks)
    assert ("without CUDA graphs" in capsys.readouterr().out) == bool(noise_scale)


def test_run_resumes_on_other_device(gan_train, gan_sample):
    assert "cuda:0" in gan_train(TINY_OVERRIDES, "steps=4 out=run").out
    gan_train("resume=run steps=8 device=cpu")
    gan_train("resume=run steps=12 device=cuda")
    gan_sample("run=run n=3 device=cuda")
    assert read_result("run")["step"] == 12


def test_host_storage_trains_like_device_storage(gan_train, monkeypatch):
    gan_train(DETERMINISTIC_OVERRIDES, "out=device")
    monkeypatch.setattr(loaders, "MAX_CUDA_MEMORY_FRACTION", 0)
    gan_train(DETERMINISTIC_OVERRIDES, "out=host")
    assert read_run_state("host") == read_run_state("device")


class CpuRandomMode(TorchDispatchMode):
    """Generates the random numbers of CUDA operations on the CPU, so that both devices agree."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = operation(*args, **kwargs)
        if operation.overloadpacket.__name__.startswith("rand") and result.is_cuda:
            cpu_args = [arg.cpu() if torch.is_tensor(arg) else arg for arg in args]
            result.copy_(operation(*cpu_args, **kwargs | {"device": torch.device("cpu")}))
        return result


@pytest.mark.parametrize("precision, tolerance", [("fp32", 0.05), ("bf16", 0.25)])
@pytest.mark.parametrize("model", ALL_MODELS)
def test_cuda_gradients_are_close_to_cpu(model, precision, tolerance):
    overrides = prepare_model_overrides(model, 32)
    if model == "gan":
        overrides += " net.dropout=0"
    _, cuda_trainer = build_trainer(overrides, f"precision={precision}", device="cuda")
    _, cpu_trainer = build_trainer(overrides, "precision=fp32")
    for cuda_phase, cpu_phase in zip(cuda_trainer.phases, cpu_trainer.phases, strict=True):
        with CpuRandomMode():
            actual = compute_gradients(cuda_trainer, cuda_phase, get_first_batch(cuda_trainer))
        expected = compute_gradients(cpu_trainer, cpu_phase, get_first_batch(cpu_trainer))
        assert (actual.cpu() - expected).norm() < tolerance * expected.norm()


def test_out_of_memory_error_names_batch_size(gan_train):
    overrides = "device=cuda data.size=256 batch_size=16384 net.width=256 steps=1"
    assert "batch_size" in gan_train(overrides, status=1).err


def test_missing_gpu_is_rejected(gan_train):
    assert "the last GPU" in gan_train("device=cuda:99", status=2).err
