"""Tests of the features that every model supports, on each built-in model."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from gan_cli.images.conversion import normalize_pixels, quantize_images
from gan_cli.loading import load_generator
from gan_cli.metrics.descriptions import get_metric_description
from gan_cli.sampling import latents
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.utils.size import Size
from tests.helpers import (
    ALL_MODELS,
    TINY_OVERRIDES,
    MetaOnlyMode,
    build_trainer,
    compute_gradients,
    get_first_batch,
    prepare_model_overrides,
    read_pixels,
    read_run_state,
)

FREQUENT_OUTPUTS = "steps=6 every.log=2 every.sample=3 every.checkpoint=2"

parametrize_models = pytest.mark.parametrize("model", ALL_MODELS)


def create_export_inputs(is_translation):
    """Return the inputs, by name, of the first three images that gan-sample writes for ./run."""
    if is_translation:
        pixels = np.stack([Image.open(path) for path in sorted(Path("a").iterdir())[:3]])
        return {"input": normalize_pixels(torch.tensor(pixels), Size(16, 16)).contiguous().numpy()}
    return {"z": latents(0, 3, load_generator("run").latent).numpy(), "labels": np.arange(3)}


def run_onnx_model(path, inputs):
    onnxruntime = pytest.importorskip("onnxruntime")  # it has no build for the newest Python
    session = onnxruntime.InferenceSession(path)
    (outputs,) = session.run(None, {node.name: inputs[node.name] for node in session.get_inputs()})
    return torch.tensor(outputs)


@parametrize_models
def test_sweep_resume_report_sample_evaluate_and_export(
    train_tiny, gan_train, gan_sample, gan_eval, gan_export, small_dinov2_overrides, at_step, model
):
    overrides = f"{prepare_model_overrides(model)} {FREQUENT_OUTPUTS}"
    train_tiny("-m", overrides, "out=sweep")
    (job,) = SweepDirectory(Path("sweep")).read_jobs()
    assert job.score > 0
    report = job.run.report_path.read_text("utf-8")
    assert "Samples at step 6" in report
    assert "<code>d_loss" in report
    logged_names = {name for record in job.run.read_metrics() for name in record}
    assert [name for name in logged_names if not get_metric_description(name).explanation] == []

    at_step(3)
    train_tiny(overrides, "out=run", status=130)
    gan_train("resume=run")
    assert read_run_state("run") == read_run_state(job.run.path)

    is_translation = Path("a").exists()
    direction = "direction=a_to_b" if is_translation else ""
    gan_sample("run=run device=cpu", direction, "input=a" if is_translation else "n=3")
    assert "KID" in gan_eval("run=run n=8", small_dinov2_overrides, direction).out
    gan_export("run=run", direction)
    exported_images = run_onnx_model("generator.onnx", create_export_inputs(is_translation))
    sampled_pixels = [read_pixels(path) for path in sorted(Path("pictures").glob("*.png"))[:3]]
    assert np.abs(quantize_images(exported_images).astype(int) - sampled_pixels).max() <= 1


@parametrize_models
def test_step_stays_on_device_without_host_sync(model):
    overrides = f"{prepare_model_overrides(model)} optim=adam augment=ada"
    _, trainer = build_trainer(TINY_OVERRIDES, overrides, device="meta")
    trainer.train_step()
    with MetaOnlyMode():
        trainer.train_step(0.9)
    assert trainer.step == 2


@parametrize_models
def test_bf16_gradients_are_close_to_fp32(model):
    overrides = prepare_model_overrides(model, size=28)
    _, bf16_trainer = build_trainer(overrides, "precision=bf16")
    _, fp32_trainer = build_trainer(overrides, "precision=fp32")
    if model == "xgan":  # its initial outputs are constant, and instance norm amplifies rounding
        for _ in range(10):
            fp32_trainer.train_step()
        bf16_trainer.method.load_state_dict(fp32_trainer.method.state_dict())
    # A backbone adds thirteen rounded layers between the generator and the discriminator.
    tolerance = 0.3 if fp32_trainer.backbone_fingerprint else 0.15
    for bf16_phase, fp32_phase in zip(bf16_trainer.phases, fp32_trainer.phases, strict=True):
        actual = compute_gradients(bf16_trainer, bf16_phase, get_first_batch(bf16_trainer))
        expected = compute_gradients(fp32_trainer, fp32_phase, get_first_batch(fp32_trainer))
        assert 0 < (actual - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("model", ["infogan", "biggan", "cyclegan", "xgan", "pix2pix", "projected"])
def test_model_trains_with_other_losses_and_penalties(model):
    penalty_by_loss = {"relativistic": "r1_r2", "wasserstein": "gp", "f_kl": "r1", "hinge": "clip"}
    if model == "biggan":  # its spectral norm excludes weight clipping
        del penalty_by_loss["hinge"]
    overrides = f"{TINY_OVERRIDES} {prepare_model_overrides(model)} accumulate=2"
    for loss, penalty in penalty_by_loss.items():
        _, trainer = build_trainer(overrides, f"loss={loss} penalty={penalty}")
        trainer.train_step()
        metrics = trainer.collect_metrics()
        assert all(map(math.isfinite, metrics.values()))
        assert (metrics.get("penalty", 0) > 0) == (penalty != "clip")


@pytest.mark.parametrize("model", ["cyclegan", "xgan"])
def test_photo_translation_uses_backbone_through_resume_and_export(
    gan_train, gan_export, at_step, hub_cache, no_reports, model
):
    overrides = prepare_model_overrides(model, size=40)
    overrides += " net.width=4 batch_size=2 steps=2 judge=patches device=cpu"
    assert "backbone=resnet18" in gan_train(overrides, "out=reference").out
    assert "backbone=none" in gan_train(overrides, "data.size=32 out=small").out
    at_step(1)
    gan_train(overrides, "out=run", status=130)
    gan_train("resume=run")
    assert read_run_state("run") == read_run_state("reference")
    gan_export("run=run direction=b_to_a out=generator.pt2")
    images = torch.rand(3, 3, 40, 40)
    exported_images = torch.export.load("generator.pt2").module()(images)
    torch.testing.assert_close(exported_images, load_generator("run")(images, "a"))
