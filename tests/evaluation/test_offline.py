"""Tests of gan-eval, with the real loading code and small or random weights."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from gan_cli.metrics import feature_extractors
from gan_cli.reporting.comparison import BASELINE_LABEL
from tests.helpers import prepare_model_overrides, write_images

# These tests need trained runs, but not the scores from their training.
pytestmark = pytest.mark.usefixtures("no_evaluation")


def read_record(directory):
    (path,) = Path(directory).glob("*.json")
    return json.loads(path.read_text())


def test_record_describes_evaluation(train_tiny, gan_eval, small_dinov2_overrides):
    train_tiny("model=r1gan steps=2 out=run")
    output = gan_eval("run=run n=40 seed=3 full=true", small_dinov2_overrides).out
    assert "Too few images for FID" in output
    assert output.index("KID") < output.index("FID")
    record = read_record("run/eval")
    expected = {
        "extractor": "dinov2",
        "fake_count": 40,
        "real_count": 40,
        "seed": 3,
        "step": 2,
        "fid": None,
    }
    assert {key: record[key] for key in expected} == expected
    assert "224" in record["resizing"]
    assert record["kid"] > 0


def test_comparison_shows_mean_std_and_baseline(train_tiny, gan_eval, small_dinov2_overrides):
    train_tiny("-m model=r1gan loss=hinge,wasserstein seed=0,1 steps=1 out=sweep")
    output = gan_eval("run=sweep n=20", small_dinov2_overrides).out
    records = [read_record(f"sweep/{index}/eval") for index in range(4)]
    hinge_kids = [record["kid"] for record in records[:2]]
    hinge_row = next(line for line in output.splitlines() if line.startswith("loss=hinge"))
    assert f"{np.mean(hinge_kids):.4g} ± {np.std(hinge_kids, ddof=1):.2g}" in hinge_row
    assert f"{records[0]['floor']['kid']:.4g}" in output.partition(BASELINE_LABEL)[2]
    assert "loss=wasserstein" in next(Path("sweep/eval").glob("*.html")).read_text()
    report = Path("sweep/0/report.html").read_text()
    assert f"{hinge_kids[0]:.3g}" in report.partition("Results of gan-eval")[2]

    output = gan_eval("run=[sweep/0,sweep/1] n=20", small_dinov2_overrides).out
    assert re.search("sweep/0, sweep/1 +2 ", output)


def test_translation_is_scored_against_target_domain(train_tiny, gan_eval, small_dinov2_overrides):
    train_tiny(prepare_model_overrides("cyclegan"), "steps=1 out=run")
    gan_eval("run=run direction=a_to_b", small_dinov2_overrides)
    gan_eval("run=run direction=a_to_b real=b out=explicit", small_dinov2_overrides)
    for directory in ("run/eval", "explicit"):
        record = read_record(directory)
        assert record["fake_count"] == 9
        assert record["real_count"] == 11
        assert record["direction"] == "a_to_b"


def test_feature_cache_depends_on_images_and_weights(gan_eval, small_dinov2_overrides, tmp_path):
    write_images(Path("real"), 8)
    write_images(Path("fake"), 8, seed=1)

    def compute_kid(output_directory):
        gan_eval(f"fake=fake real=real out={output_directory}", small_dinov2_overrides)
        return read_record(output_directory)["kid"]

    def get_cache_inodes():
        return {path: path.stat().st_ino for path in tmp_path.rglob("features/*")}

    expected_kid = compute_kid("cold")
    cache_inodes = get_cache_inodes()
    (cache_path,) = cache_inodes
    assert compute_kid("warm") == expected_kid
    assert get_cache_inodes() == cache_inodes

    cache_path.write_bytes(b"corrupt")
    assert compute_kid("corrupt") == expected_kid

    write_images(Path("real"), 1, seed=2)
    compute_kid("new_images")
    assert len(get_cache_inodes()) == 2

    weights = load_file("dino/model.safetensors")
    save_file({name: 2 * weight for name, weight in weights.items()}, "dino/model.safetensors")
    compute_kid("new_weights")
    assert len(get_cache_inodes()) == 3


def test_neighbor_grid_shows_originals_of_copies(gan_eval, small_dinov2_overrides):
    write_images(Path("real"), 30)
    write_images(Path("copies"), 12)
    gan_eval("fake=copies real=real out=scores", small_dinov2_overrides)
    record = read_record("scores")
    assert record["precision"] == 1
    assert record["copies"] == 1
    grid = np.array(Image.open(next(Path("scores").glob("*.png"))))
    samples, pixel_neighbors, feature_neighbors = np.split(grid[2:], 3)
    assert (samples == pixel_neighbors).all()
    assert (samples == feature_neighbors).all()


def test_dinov2_weights_come_from_hub_cache_when_offline(gan_eval, hub_cache):
    write_images(Path("real"), 4)
    gan_eval("fake=real real=real device=cpu out=scores")
    assert read_record("scores")["weights"] == "facebook/dinov2-small"


def test_missing_dinov2_weights_are_explained(gan_eval):
    write_images(Path("real"), 4)
    assert "weights=" in gan_eval("fake=real real=real device=cpu", status=2).err
    error = gan_eval("fake=real real=real device=cpu weights=real", status=2).err
    assert "model.safetensors" in error


def test_inception_loads_only_file_with_expected_hash(gan_eval, monkeypatch):
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    with monkeypatch.context() as patch:  # build the network without loading weights
        patch.setattr(torch, "load", lambda *args, **kwargs: None)
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *args: None)
        model = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], "none")
    torch.save(model.state_dict(), "inception.pth")
    write_images(Path("real"), 4)
    overrides = "fake=real real=real features=inception weights=inception.pth out=scores"
    assert "SHA-256" in gan_eval(overrides, status=2).err

    digest = hashlib.sha256(Path("inception.pth").read_bytes()).hexdigest()
    monkeypatch.setattr(feature_extractors, "INCEPTION_SHA256", digest)
    gan_eval(overrides)
    assert read_record("scores")["extractor"] == "inception"


@pytest.mark.parametrize(
    "overrides, expected_text",
    [
        ("n=9", "run= and fake="),
        ("fake=a", "real=DIR"),
        ("fake=a real=b", "/b"),
        ("run=a features=vgg", "dinov2"),
    ],
)
def test_invalid_arguments_write_nothing(gan_eval, overrides, expected_text):
    assert expected_text in gan_eval(overrides, status=2).err
    assert not list(Path().iterdir())
