"""Tests of path redaction, and that shareable files contain no image pool or home path."""

from pathlib import Path

import pytest

from gan_cli.runs.checkpoint import load_checkpoint
from gan_cli.runs.redaction import redact_paths, restore_paths
from tests.helpers import prepare_backbone_overrides, write_images


def test_redaction_keeps_base_names_and_is_reversible():
    raw_config = {
        "data": {"path": "/srv/photos", "url": "https://user:key@example.invalid", "holdout": 0.1},
        "init": str(Path.home()),
        "plugins": ["/srv/lab.py"],
    }
    redacted_config = redact_paths(raw_config)
    assert redacted_config == {
        "data": {"path": "photos", "url": None, "holdout": 0.1},
        "init": "~",
        "plugins": ["lab.py"],
    }
    assert restore_paths(redacted_config, raw_config) == raw_config


@pytest.mark.parametrize(
    "overrides, export_args",
    [
        ("model=cyclegan data.a=photos data.b=photos", "direction=a_to_b"),
        ("model=projected data=folder data.path=photos", ""),
    ],
    ids=["cyclegan", "projected"],
)
def test_shared_files_contain_no_image_pool_or_home_path(
    train_tiny, gan_train, gan_export, no_evaluation, monkeypatch, overrides, export_args
):
    home = str(Path.cwd())
    monkeypatch.setenv("HOME", home)
    write_images(Path("photos"), 3)
    train_tiny(overrides, prepare_backbone_overrides(), "data.cache=cache steps=2 out=run")
    gan_export("run=run out=generator.safetensors")
    gan_export("run=run out=generator.pt2", export_args)
    best_path = Path("run/checkpoints/best.pt")
    shared_paths = [best_path, Path("run/generators/step_0000002.pt"), Path("run/report.html")]
    for path in [*shared_paths, Path("generator.safetensors"), Path("generator.pt2")]:
        assert home.encode() not in path.read_bytes(), path
    assert "~/photos" in Path("run/report.html").read_text()
    method_state = load_checkpoint(best_path).training_state.method_state
    assert not any("pools" in key for key in method_state)
    # The paths are restored from the run's config.yaml.
    assert "Resuming" in gan_train(f"resume={best_path} steps=3").out
