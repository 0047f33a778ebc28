"""Tests of the comparison between a saved config and that of its continuation."""

import pytest

from gan_cli.config.changes import (
    check_resume_compatibility,
    diff_configs,
    inherit_auto_values,
    reset_inferred_values,
    update_change_history,
)
from gan_cli.utils.errors import UserError
from tests.config.helpers import PHOTO_INFO, parse_values, resolve_on_cpu
from tests.helpers import COMPOSER, compose_config


@pytest.fixture(scope="module")
def saved_config():
    raw_config = compose_config("data=folder data.path=/photos data.range=[0,4095] data.rules=1")
    return resolve_on_cpu(raw_config, PHOTO_INFO).to_raw()


def amend_config(saved_config, args):
    return COMPOSER.amend_config(saved_config, parse_values(args))


def test_auto_inherits_saved_values(saved_config):
    raw_config = amend_config(saved_config, "optim=auto augment=auto batch_size=auto ~steps")
    assert diff_configs(saved_config, inherit_auto_values(raw_config, saved_config)) == {}


def test_new_data_path_resets_inferred_values(saved_config):
    raw_config = reset_inferred_values(amend_config(saved_config, "data.path=/new"), saved_config)
    assert (raw_config["data"]["range"], raw_config["data"]["rules"]) == ("auto", 3)


@pytest.mark.parametrize("key", ["net.width", "net.latent", "data.size", "backbone.size"])
def test_resume_rejects_change_of_fixed_key(saved_config, key):
    with pytest.raises(UserError, match=f"{key} cannot change"):
        check_resume_compatibility(saved_config, amend_config(saved_config, f"{key}=40"))


def test_inferred_value_can_change_only_with_new_data(saved_config):
    raw_config = amend_config(saved_config, "data.range=[0,1023]")
    check_resume_compatibility(saved_config, raw_config, new_data=True)
    with pytest.raises(UserError, match=r"data\.range cannot change"):
        check_resume_compatibility(saved_config, raw_config)


def test_change_history_records_only_training_keys(saved_config):
    raw_config = amend_config(saved_config, "seed=1 every.log=3 data.path=/moved")
    history = [{"step": 5}, {"step": 10}]
    assert update_change_history(history, 10, saved_config, raw_config) == [
        {"step": 5},
        {"step": 10, "key": "seed", "before": 0, "after": 1},
    ]
