"""Tests of the YAML that --cfg prints."""

from pathlib import Path

import yaml


def test_cfg_job_prints_user_primary_config(gan_train):
    Path("config.yaml").write_text("defaults:\n  - override /model: gan\nsteps: 7\n")
    output = gan_train("--config-dir . --config-name config loss=hinge optim.lr=1e-5 --cfg job").out
    config = yaml.safe_load(output)
    assert (config["net"]["name"], config["loss"]["name"], config["steps"]) == ("mlp", "hinge", 7)
    assert config["optim"]["lr"] == 1e-5
    assert "tuned" not in config


def test_package_flag_selects_a_section_or_value(gan_train):
    assert yaml.safe_load(gan_train("loss=hinge --cfg job --package loss").out) == {"name": "hinge"}
    assert gan_train("seed=3 --cfg job --package seed").out == "3\n"
    assert "Did you mean optim?" in gan_train("--cfg job --package optin", status=2).err
