"""Tests of training with plug-ins. test_installed.py runs the plug-ins that the docs show."""

import json
from pathlib import Path

import pytest
import torch

import gan_cli
from gan_cli.config import plugins, registry
from gan_cli.methods import GAN
from gan_cli.runs.directory import RunDirectory
from tests.config.helpers import write_files
from tests.helpers import TINY_OVERRIDES

pytestmark = pytest.mark.usefixtures("no_reports")

BASE_OVERRIDES = ("batch_size=8", "device=cpu", "schedule=constant", "every.sample=0")
LOSS_SOURCE = """
from gan_cli.objectives import Loss

def build_constant_loss(value=1.0):
    return Loss(lambda real, fake: 0 * real + value, lambda fake: -fake)
"""


@pytest.mark.usefixtures("no_evaluation")
@pytest.mark.parametrize("name", ["AdamW", "NAdam", "Adagrad", "Rprop", "ASGD", "Adafactor"])
def test_torch_optimizer_resumes_exactly(name):
    gan_cli.register("optim", "custom")(getattr(torch.optim, name))
    args = ("data=gaussian", "optim=custom", "optim.lr=1e-3", *BASE_OVERRIDES)
    gan_cli.train(*args, steps=4, out="uninterrupted")
    gan_cli.train(*args, steps=2, out="resumed")
    gan_cli.train(resume="resumed", steps=4)
    expected = torch.load("uninterrupted/checkpoints/step_0000004.pt")
    actual = torch.load("resumed/checkpoints/step_0000004.pt")
    torch.testing.assert_close(actual["method"], expected["method"], rtol=0, atol=0)
    assert expected["optimizers"]["generator"]["param_groups"][0]["lr"] == 1e-3


@pytest.mark.usefixtures("no_evaluation")
def test_plugin_options_can_reuse_builtin_option_names(gan_train):
    received_options = []

    @gan_cli.register("data", "blobs")
    def build_blobs(path=3, size="large", range=(1, 2)):
        received_options.append((path, size, list(range)))
        return torch.randn(16, 2)

    @gan_cli.register("model", "pooled")
    class PooledGAN(GAN):
        def __init__(self, parts, pool="max", cycle=False):
            super().__init__(parts)
            received_options.append((pool, cycle))

    args = "data=blobs data.path=4 data.size=tiny model=pooled model.pool=avg model.cycle=true"
    gan_train(args, BASE_OVERRIDES, "steps=1 out=run")
    gan_train("resume=run steps=2")
    data_options = (4, "tiny", [1, 2])
    model_options = ("avg", True)
    new_run_calls = [data_options, model_options, model_options]
    assert received_options == [*new_run_calls, data_options, model_options]


@pytest.mark.usefixtures("no_evaluation")
def test_backbone_and_augmentation_are_used_but_not_saved(gan_train):
    @gan_cli.register("backbone", "edges")
    def build_edge_filters(count=3):
        return torch.nn.Conv2d(1, count, 3, stride=2)

    @gan_cli.register("augment", "noise")
    def build_noise(std=0.1):
        return lambda images: images + std * torch.randn_like(images)

    for std in (0, 1):
        args = f"backbone=edges backbone.count=5 augment=noise augment.std={std}"
        gan_train(TINY_OVERRIDES, BASE_OVERRIDES, args, f"steps=1 out=run{std}")
    gan_train("resume=run0 steps=2")
    clean_metrics = RunDirectory(Path("run0")).read_metrics()[0]
    noisy_metrics = RunDirectory(Path("run1")).read_metrics()[0]
    assert clean_metrics["d_real"] != noisy_metrics["d_real"]
    state_dict = torch.load("run0/checkpoints/best.pt")["method"]
    assert state_dict["heads.0.gain"].shape == (5, 1, 1)
    assert not any("backbone" in key for key in state_dict)


def test_plugin_data_can_be_evaluated(gan_train, gan_eval):
    gan_cli.register("data", "cloud")(lambda: torch.randn(32, 3))
    gan_train("data=cloud steps=1 out=run", BASE_OVERRIDES)
    gan_eval("run=run device=cpu")
    result_path = next(Path("run/eval").glob("*.json"))
    assert json.loads(result_path.read_text())["score"] > 0


@pytest.mark.parametrize(
    ("group", "component", "expected_message"),
    [
        ("augment", lambda images: images[..., 1:], "preserve the shape"),
        ("augment", torch.Tensor.detach, "the gradient"),
        ("backbone", torch.nn.Conv2d(3, 4, 3), "cannot process these images"),
        ("backbone", torch.nn.Flatten(), "feature maps"),
    ],
)
def test_invalid_component_is_rejected_before_training(
    gan_train, group, component, expected_message
):
    gan_cli.register(group, "custom")(lambda: component)
    assert expected_message in gan_train(TINY_OVERRIDES, f"{group}=custom", status=2).err


@pytest.mark.usefixtures("no_evaluation")
def test_resume_imports_target_only_on_request(gan_train):
    loss_config = "_target_: custom_losses.build_constant_loss\nvalue: 7\n"
    write_files({"custom_losses.py": LOSS_SOURCE, "conf/loss/constant.yaml": loss_config})
    gan_train("--config-dir conf loss=constant data=gaussian steps=1 out=run", BASE_OVERRIDES)
    assert RunDirectory(Path("run")).read_metrics()[0]["d_loss"] == 7

    # Restore the state of a new process.
    registry.plugin_components.clear()
    plugins.import_plugin.cache_clear()
    message = gan_train("resume=run steps=2", status=2).err
    suggested_override = message[message.index("plugins=") :].split()[0].strip("'.")
    gan_train("resume=run steps=2", suggested_override)
