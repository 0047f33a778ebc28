"""Tests of training and exporting on images of any width and height."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from gan_cli.data.dataset import ImageDataset
from gan_cli.metrics.frechet import FrechetScorer
from gan_cli.utils.size import Size
from tests.helpers import (
    ALL_MODELS,
    build_trainer,
    prepare_model_overrides,
    read_result,
    write_images,
)


@pytest.mark.parametrize("model", ALL_MODELS)
def test_model_trains_samples_and_exports_odd_nonsquare_size(
    gan_train, gan_sample, gan_export, no_reports, model
):
    model_overrides = prepare_model_overrides(model)
    is_translation = Path("a").exists()
    gan_train(
        "net.width=4 batch_size=4 device=cpu", model_overrides, "data.size=37x18 steps=1 out=run"
    )
    assert read_result("run")["score"] > 0
    if not is_translation:
        gan_sample("run=run n=1 device=cpu")
        assert Image.open("pictures/seed0_000000.png").size == (37, 18)
    direction = "direction=a_to_b" if is_translation else ""
    assert "18, 37]" in gan_export("run=run out=g.pt2", direction).out


@pytest.mark.parametrize("size", ["1024", "1024x16", "17x1000", "513x385"])
@pytest.mark.parametrize("model", ["r1gan", "biggan", "projected", "cyclegan"])
def test_train_step_has_consistent_shapes_at_extreme_sizes(model, size):
    write_images(Path("photos/x"), 1)
    write_images(Path("photos/y"), 1, seed=1)
    data_overrides = "data=folder data.path=photos"
    if model == "cyclegan":
        data_overrides = "data.a=photos/x data.b=photos/y"
    _, trainer = build_trainer(
        f"model={model} {data_overrides} data.size={size}",
        "batch_size=2 optim=adam backbone=none net.width=4",
        device="meta",
    )
    trainer.train_step()
    assert trainer.method.shapes.picture == Size.from_config(size)


def test_scorer_loads_large_images_in_small_chunks(monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 255, (1024, 1024, 1), "u1")
    dataset = ImageDataset(np.broadcast_to(pixels, (40, 1024, 1024, 1)), "", size=Size(1024, 1024))
    chunk_sizes = []
    load_samples = ImageDataset.load_samples

    def record_and_load(dataset, indices):
        chunk_sizes.append(len(indices))
        return load_samples(dataset, indices)

    monkeypatch.setattr(ImageDataset, "load_samples", record_and_load)
    FrechetScorer(dataset, torch.device("cpu"))
    assert max(chunk_sizes) == 4
