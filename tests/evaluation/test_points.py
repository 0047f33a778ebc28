"""Tests of training, evaluating and using runs on point sets."""

import copy
import functools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from gan_cli.config.registry import list_builtin_choices
from gan_cli.runs.directory import RunDirectory
from gan_cli.sampling import latents
from tests.helpers import (
    MODELS,
    build_trainer,
    build_trainer_from_config,
    compose_config,
    read_result,
    read_run_state,
)

SMALL_OVERRIDES = "device=cpu net.width=8 batch_size=16"
POINT_SETS = ("gaussian", "ring", "grid", "swiss_roll")


@functools.cache
def compose_small_config(override):
    return compose_config("model=r1gan", SMALL_OVERRIDES, override)


@pytest.fixture
def fewer_points(monkeypatch):
    """Shrink the training set and the scored samples, for tests that do not check their values."""
    monkeypatch.setattr("gan_cli.data.mixtures.TRAIN_POINT_COUNT", 2000)
    monkeypatch.setattr("gan_cli.metrics.point_metrics.TRANSPORT_SAMPLE_COUNT", 100)
    for module in ("metrics.point_metrics", "evaluation.points"):
        monkeypatch.setattr(f"gan_cli.{module}.SAMPLE_COUNT", 2048)


@pytest.mark.parametrize("loss", list_builtin_choices("loss"))
def test_every_loss_trains_with_every_penalty(loss, fewer_points):
    for index, penalty in enumerate(list_builtin_choices("penalty")):
        # Hydra is slower than a step, so each choice is composed once and the sections are merged.
        raw_config = compose_small_config(f"data={POINT_SETS[index % len(POINT_SETS)]}") | {
            "loss": compose_small_config(f"loss={loss}")["loss"],
            "penalty": compose_small_config(f"penalty={penalty}")["penalty"],
        }
        config, trainer = build_trainer_from_config(copy.deepcopy(raw_config))
        assert (config.loss.name, config.penalty.name) == (loss, penalty)
        trainer.train_step()
        assert all(map(math.isfinite, trainer.collect_metrics().values()))


@pytest.mark.parametrize("model", MODELS)
def test_every_model_selects_mlp_without_dropout(model, fewer_points):
    config, trainer = build_trainer(f"model={model} data=ring")
    assert config.net.name == "mlp"
    assert config.batch_size == 256
    assert not trainer.use_bf16
    assert not any(getattr(layer, "p", 0) for layer in trainer.method.modules())


def test_gaussian_run_trains_samples_evaluates_and_exports(
    gan_train, gan_sample, gan_eval, gan_export, no_reports
):
    output = gan_train(
        "data=gaussian data.means=[-1] steps=300 optim.lr=3e-3 every.sample=150 every.eval=150",
        "device=cpu out=run",
    ).out
    assert "W1" in output
    run = RunDirectory(Path("run"))
    last_record = run.read_metrics()[-1]
    assert last_record["w1_floor"] < last_record["score"] < 0.15
    assert {"js", "js_estimate", "modes", "good", "push"} <= last_record.keys()
    assert run.list_steps("samples") == [0, 150, 300]

    gan_sample("run=run n=3000")
    points = np.loadtxt("points.csv", skiprows=1)
    assert points.mean() == pytest.approx(-1, abs=0.15)
    assert points.std() == pytest.approx(0.5, abs=0.15)
    assert "points.csv" in gan_sample("run=run out=grid.png", status=2).err

    gan_eval("run=run")
    (record_path,) = Path("run/eval").glob("*.json")
    best_score = read_result("run")["best_score"]
    assert json.loads(record_path.read_text())["w1"] == pytest.approx(best_score, abs=0.02)
    assert "no effect" in gan_eval("run=run n=100", status=2).err

    onnxruntime = pytest.importorskip("onnxruntime")  # it has no build for Python 3.15 yet
    gan_export("run=run")
    session = onnxruntime.InferenceSession("generator.onnx")
    (exported_points,) = session.run(["points"], {"z": latents(0, 5, 2).numpy()})
    torch.testing.assert_close(exported_points[:, 0], points[:5].astype("float32"))


@pytest.mark.parametrize(
    "overrides",
    ["model=wgan_gp data=ring net.d_norm=spectral", "model=cgan data=gaussian data.means=[0,3]"],
)
def test_plotting_and_resuming_do_not_change_training(
    gan_train, at_step, overrides, fewer_points, no_reports
):
    gan_train(SMALL_OVERRIDES, overrides, "steps=9 every.sample=3 out=uninterrupted")
    at_step(5)
    gan_train(SMALL_OVERRIDES, overrides, "steps=9 every.sample=3 out=resumed", status=130)
    gan_train("resume=resumed")
    assert read_run_state("resumed") == read_run_state("uninterrupted")

    gan_train(SMALL_OVERRIDES, overrides, "steps=9 every.sample=0 out=unplotted")
    assert read_result("unplotted")["score"] == read_result("uninterrupted")["score"]


@pytest.mark.parametrize(
    "overrides, expected_text",
    [
        ("data=ring net=dcgan", "net=mlp"),
        ("data=ring augment=ada", "augment=none"),
        ("data=ring data.mirror=true", "data.mirror has no effect"),
        ("data=ring data.size=32", "no effect"),
        ("data=grid data.means=[1]", "data=gaussian"),
        ("data=gaussian data.means=[]", "data.means"),
        ("data=gaussian data.std=0", "data.std"),
        ("data=swiss_roll model=cgan", "several modes"),
    ],
)
def test_unsupported_overrides_are_rejected(gan_train, overrides, expected_text):
    assert expected_text in gan_train(overrides, status=2).err
    assert not Path("outputs").exists()
