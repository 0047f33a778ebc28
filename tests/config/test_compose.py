"""Tests of composing a raw config from YAML files, a saved config and overrides."""

import re
from pathlib import Path

import pytest
import yaml

from gan_cli.config.checks import validate_config
from gan_cli.config.compose import Composer, find_saved_config
from gan_cli.config.raw_config import drop_tuned_rules
from gan_cli.config.suggestions import NoEffectError
from gan_cli.utils.errors import UserError
from tests.config.helpers import compose_from_files, parse_values, write_files
from tests.helpers import COMPOSER, DEFAULT_CONFIG, compose_config


def test_overrides_set_add_and_remove_keys():
    write_files({"custom.yaml": "seed: 4\nbatch_size: 12\n"})
    args = "++steps=7 +accumulate=2 ~batch_size ~penalty"
    config = compose_from_files(args, config_name="custom")
    assert (config["seed"], config["steps"], config["accumulate"]) == (4, 7, 2)
    assert (config["batch_size"], config["penalty"]["name"]) == ("auto", "none")


def test_interpolation_reads_builtin_and_custom_keys():
    config = compose_config(
        "+rate=0.003 optim.g_lr=${rate} optim.d_lr=${optim.g_lr} seed=5 steps=${seed}"
    )
    assert (config["optim"]["g_lr"], config["optim"]["d_lr"], config["steps"]) == (0.003, 0.003, 5)


def test_mandatory_value_requires_override():
    write_files({"custom.yaml": "trial: ???\nseed: ${trial}\n"})
    composer = Composer(config_name="custom")
    with pytest.raises(UserError, match="trial"):
        composer.compose_config({})
    assert composer.compose_config({"trial": 3})["seed"] == 3


def test_custom_groups_work_with_and_without_default():
    write_files(
        {
            "conf/custom.yaml": "defaults: [budget: small, _self_]\nsteps: ${budget.steps}\n",
            "conf/budget/small.yaml": "steps: 10\n",
            "conf/budget/large.yaml": "defaults: [small]\nsteps: 1000\n",
            "conf/site/lab.yaml": "# @package _global_\nthreads: 3\n",
        }
    )
    composer = Composer("conf", "custom")
    assert composer.compose_config({})["steps"] == 10
    assert composer.compose_config({"budget.steps": 11})["steps"] == 11
    config = composer.compose_config(parse_values("budget=large +site=lab"))
    assert (config["steps"], config["threads"]) == (1000, 3)


def test_experiment_selects_file_that_extends_builtin_component():
    write_files(
        {
            "conf/penalty/strong.yaml": "defaults: [gp]\nweight: 50\n",
            "conf/experiment/x.yaml": "# @package _global_\ndefaults: [override /penalty: strong]",
        }
    )
    config = compose_from_files("+experiment=x", config_dir="conf")
    assert config["penalty"] == {"name": "gp", "weight": 50}


def test_no_break_space_in_yaml_file_is_reported():
    write_files({"custom.yaml": "data:\n  size:\xa032\n"})
    with pytest.raises(UserError, match="no-break space"):
        compose_from_files(config_name="custom")


@pytest.mark.parametrize(
    ("value", "expected_path"), [("${oc.env:LAB}/x", "lab/x"), ("${seed}", "${seed}")]
)
def test_path_is_interpolated_unless_it_exists(monkeypatch, value, expected_path):
    monkeypatch.setenv("LAB", "lab")
    Path("${seed}").mkdir()
    config = compose_config(f"data=folder data.path={value}")
    assert config["data"]["path"] == str(Path(expected_path).absolute())


def test_data_source_selects_default_model():
    assert compose_config("data=folder data.path=x")["model"]["name"] == "projected"
    config = compose_config("data=folder data.path=x penalty.weight=3")
    assert config["penalty"] == {"name": "r1", "weight": 3}


def test_override_supersedes_related_keys():
    saved_config = compose_config("epochs=3 optim.g_lr=0.1")
    config = COMPOSER.amend_config(saved_config, parse_values("steps=5 optim.lr=0.2"))
    assert (config["epochs"], config["optim"]["g_lr"]) == (None, None)


def test_amend_config_replaces_component_and_retains_common_keys():
    saved_config = compose_config("schedule.warmup=7 schedule.decay_from=0.9")
    config = COMPOSER.amend_config(saved_config, {"schedule": "cosine"})
    assert (config["schedule"]["warmup"], config["schedule"]["decay_from"]) == (7, 0)


def test_amend_config_rejects_other_model():
    with pytest.raises(UserError, match="model cannot change from r1gan to wgan"):
        COMPOSER.amend_config(DEFAULT_CONFIG, {"model": "wgan"})


def test_find_saved_config_returns_only_complete_config():
    saved_config = drop_tuned_rules(DEFAULT_CONFIG)
    write_files({"complete.yaml": yaml.safe_dump(saved_config), "partial.yaml": "seed: 1\n"})
    assert find_saved_config(None, "complete") == saved_config
    assert find_saved_config(None, "partial") is None


def test_validate_config_round_trips():
    assert validate_config(DEFAULT_CONFIG).to_raw() == drop_tuned_rules(DEFAULT_CONFIG)


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        ("optim@other=adam", "another package"),
        ("+unused=1", "${...}"),
        ("model=stylegan2", "model=projected"),
        ("data.train=x", "data.path"),
        ("n_critic=5", "schedule.critic_steps"),
        ("lambda_gp=10", "penalty.weight"),
        ("z_dim=8", "net.latent"),
        ("lr=1", "optim.lr"),
        ("image_size=64", "data.size"),
        ("data.zebra=1", "See --help"),
        ("stpes=1", "Did you mean steps?"),
        ("steps=true", "true or false"),
        ("net.width=true", "true or false"),
        ("optim.lr=nan", "optim.lr=nan"),
        ("data.size=8", "from 16 to 1024"),
        ("data=folder", "data.path=PATH"),
        ("data=ring net=dcgan", "net=dcgan requires images"),
        ("data=ring judge=dinov2", "judge=auto"),
        ("penalty=clip net.d_norm=spectral", "spectral norm"),
        ("optim.lr=1 optim.g_lr=1 optim.d_lr=1", "optim.lr has no effect"),
    ],
)
def test_invalid_override_is_rejected(args, expected_message):
    with pytest.raises(UserError, match=re.escape(expected_message)):
        compose_config(args)


@pytest.mark.parametrize(
    ("args", "key"),
    [("penalty.limit=1", "penalty.limit"), ("data=ring data.mirror=1", "data.mirror")],
)
def test_ineffective_override_reports_its_key(args, key):
    with pytest.raises(NoEffectError) as error_info:
        compose_config(args)
    assert error_info.value.key == key
