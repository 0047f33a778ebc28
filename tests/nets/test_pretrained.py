"""Tests of training with the published weights, which are downloaded if they are not cached."""

import os
from pathlib import Path

import pytest
from PIL import Image

from gan_cli.data.standard_datasets import load_mnist_5k
from gan_cli.runs.directory import RunDirectory
from gan_cli.utils.size import Size
from tests.helpers import read_result, start_process

pytestmark = pytest.mark.pretrained
ONLINE_ENVIRONMENT = {"HF_HOME": os.environ["USERS_HF_HOME"], "HF_HUB_OFFLINE": "0"}


def test_training_with_pretrained_backbone_lowers_dinov2_score():
    for index, pixels in enumerate(load_mnist_5k(Size(28, 28)).storage[::50, ..., 0]):
        Image.fromarray(pixels).save(f"{index}.png")
    process = start_process(
        "data=folder data.path=. data.size=32 data.channels=3 device=cpu out=run",
        "batch_size=8 steps=90 every.eval=30",
        env=os.environ | ONLINE_ENVIRONMENT,
    )
    output, _ = process.communicate()
    assert process.returncode == 0, output
    assert "backbone=resnet18" in output
    records = RunDirectory(Path("run")).read_metrics()
    first_score = next(record["score"] for record in records if "score" in record)
    result = read_result("run")
    assert result["judge"].startswith("dinov2")
    assert result["score"] < 0.8 * first_score
