"""Tests of training with two processes, over gloo on the loopback interface."""

import signal
import sys
from pathlib import Path

import pytest
import torch

from tests.helpers import (
    TINY_OVERRIDES,
    compose_config,
    find_free_port,
    has_logged_step,
    prepare_model_overrides,
    read_result,
    read_run_state,
    split_args,
    start_process,
    wait_until,
)
from tests.runs.forked_process import ForkedProcess
from tests.runs.helpers import create_run, list_checkpoint_steps, requires_posix
from tests.training.rank_worker import train_with_and_without_resume

pytestmark = requires_posix

TORCHRUN_COMMAND = [sys.executable, "-m", "torch.distributed.run"]
OVERRIDES = f"{TINY_OVERRIDES} device=cpu precision=fp32 net.g_norm=none"

# The fakes of this model depend only on the real samples, so any world size generates the same.
PLUGIN_SOURCE = """
import atexit
import os

import torch

from gan_cli import register
from gan_cli.methods import GAN


@register("model", "MODEL_NAME")
class RecordingGAN(GAN):
    def __init__(self, parts):
        super().__init__(parts)
        self.d_losses = []
        if "RANK" in os.environ:
            path = f"rank{os.environ['RANK']}.pt"
            atexit.register(lambda: torch.save((self.state_dict(), self.d_losses), path))

    def generate(self, batch):
        return self.generator(batch["real"].flatten(1)[:, 100 : 100 + self.shapes.latent])

    def after_discriminator(self, terms):
        super().after_discriminator(terms)
        self.d_losses.append(terms["d_loss"].item())
"""


def start_ranks(args, **options):
    """Start two ranks with the environment that torchrun sets, but without its supervision."""
    environment = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(find_free_port()),
        "WORLD_SIZE": "2",
    }
    return [
        ForkedProcess(
            args, extra_environment=environment | {"RANK": rank, "LOCAL_RANK": rank}, **options
        )
        for rank in ("0", "1")
    ]


def start_torchrun(node_count, *args):
    """Start one torchrun launcher per node, with two ranks in total."""
    launcher_args = (
        f"--nnodes {node_count} --nproc-per-node {2 // node_count} "
        f"--master-addr 127.0.0.1 --master-port {find_free_port()}"
    )
    return [
        start_process(
            launcher_args, f"--node-rank {node_rank} -m gan_cli", *args, program=TORCHRUN_COMMAND
        )
        for node_rank in range(node_count)
    ]


def collect_output(processes, timeout=None):
    return "".join(process.communicate(timeout=timeout)[0] for process in processes)


@pytest.mark.parametrize("node_count", [1, 2])
def test_two_ranks_match_single_process(gan_train, fast_outputs, node_count):
    model = f"recording{node_count}"
    Path("lab.py").write_text(PLUGIN_SOURCE.replace("MODEL_NAME", model))
    args = f"{OVERRIDES} plugins=[lab.py] model={model} optim=sgd optim.lr=0.1 steps=3"
    launchers = start_torchrun(node_count, args)
    output = collect_output(launchers)
    assert all(launcher.returncode == 0 for launcher in launchers), output
    assert output.count("2 processes") == 1
    (run_path,) = Path("outputs").iterdir()
    rank0_weights, rank0_losses = torch.load("rank0.pt")
    rank1_weights, rank1_losses = torch.load("rank1.pt")
    torch.testing.assert_close(rank0_weights, rank1_weights, rtol=0, atol=0)
    assert rank0_losses == rank1_losses

    gan_train(args, "out=single")  # with plain SGD, equal weights imply equal gradients
    torch.testing.assert_close(rank0_weights, torch.load("single/checkpoints/best.pt")["method"])
    gan_train(f"resume={run_path} steps=4 plugins=[lab.py]")
    assert read_result(run_path)["step"] == 4


def test_signal_to_one_rank_stops_both_after_resuming_single_process_run():
    create_run(Path("run"), "model=dcgan augment=ada steps=2 every.log=1")
    ranks = start_ranks(["resume=run", "steps=1e6"])
    wait_until(lambda: has_logged_step("run", 5), ranks[0])
    ranks[1].send_signal(signal.SIGTERM)
    assert [rank.wait(60) for rank in ranks] == [143, 143]
    assert read_result("run")["status"] == "interrupted"
    assert list_checkpoint_steps("run")[-1] == read_result("run")["step"]


def test_dead_rank_ends_job_with_message():
    ranks = start_ranks(split_args(OVERRIDES, "steps=1e6 every.log=1 out=run"))
    wait_until(lambda: has_logged_step("run"), ranks[0])
    ranks[1].kill()
    output = collect_output(ranks, timeout=60)
    assert "has died" in output
    assert "Traceback" not in output
    assert ranks[0].returncode == 1


def test_user_error_ends_every_rank_with_one_message():
    ranks = start_ranks(split_args(OVERRIDES, "batch_size=7"))
    assert collect_output(ranks, timeout=60).count("multiple of 2") == 1
    assert [rank.returncode for rank in ranks] == [2, 2]
    assert not Path("outputs").exists()


def test_two_ranks_resume_every_method_exactly():
    models = [
        "biggan",
        "infogan",
        "cyclegan model.pool=3",
        "xgan",
        "pix2pix",
        "projected data.holdout=0.95",
    ]
    overrides = f"{TINY_OVERRIDES} device=cpu schedule=constant every.sample=0"
    raw_configs = [compose_config(overrides, prepare_model_overrides(model)) for model in models]
    ranks = start_ranks(raw_configs, function=train_with_and_without_resume)
    output = collect_output(ranks)
    assert [rank.returncode for rank in ranks] == [0, 0], output
    for index, model in enumerate(models):
        expected = read_run_state(f"reference{index}")["checkpoint"]
        assert read_run_state(f"resumed{index}")["checkpoint"] == expected, model
