"""Tests of DINOv2 with the published weights, which are downloaded if they are not cached."""

import os
import sys

import pytest
import torch

from tests.helpers import start_process

pytestmark = pytest.mark.pretrained
ONLINE_ENVIRONMENT = {"HF_HOME": os.environ["USERS_HF_HOME"], "HF_HUB_OFFLINE": "0"}

# The hub client reads its environment on import, so the features are computed in a subprocess.
EXTRACTION_SCRIPT = """
import torch
from gan_cli.metrics.dinov2 import get_dinov2

torch.save(get_dinov2(64, torch.device("cpu"))(torch.load("images.pt")), "features.pt")
"""
# Every 32nd value of `pooler_output` from transformers' Dinov2Model for facebook/dinov2-small,
# given the image of `create_test_image` after `Dinov2.preprocess`.
EXPECTED_FEATURES = [
    [-2.8118, -0.2877, -2.0738, 0.5889, 0.4031, 0.1666],
    [1.5771, -1.2655, 1.3844, -6.0062, 2.2822, 1.6239],
]


def create_test_image():
    coordinates = torch.linspace(-1, 1, 64)
    y, x = torch.meshgrid(coordinates, coordinates, indexing="ij")
    return torch.stack([torch.sin(9 * x), torch.cos(7 * y), x * y])


def test_features_match_reference_implementation():
    torch.save(create_test_image()[None], "images.pt")
    process = start_process(
        ["-c", EXTRACTION_SCRIPT], program=[sys.executable], env=os.environ | ONLINE_ENVIRONMENT
    )
    output, _ = process.communicate()
    assert process.returncode == 0, output
    features = torch.load("features.pt")[0, ::32]
    expected = torch.tensor(EXPECTED_FEATURES).flatten()
    torch.testing.assert_close(features, expected, atol=1e-3, rtol=1e-3)
