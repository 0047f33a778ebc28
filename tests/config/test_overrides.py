"""Tests of the parsing of `key=value` arguments."""

from pathlib import Path

import pytest

from gan_cli.config.overrides import (
    MAX_SWEEP_JOBS,
    RESET_TO_DEFAULT,
    parse_overrides,
    parse_path_list,
    parse_single_values,
)
from gan_cli.utils.errors import UserError
from tests.helpers import compose_config


@pytest.mark.parametrize(
    ("arg", "expected_values"),
    [
        ("++steps=7", {"steps": 7}),
        ("optim={lr:1,beta1:0.5}", {"optim.lr": 1, "optim.beta1": 0.5}),
        ("~batch_size", {"batch_size": RESET_TO_DEFAULT}),
        ("~penalty", {"penalty": "none"}),
        ("~net", {"net": "auto"}),
        ("data.path=~/写真[1]", {"data.path": "~/写真[1]"}),
        ("out=2024_01", {"out": "2024_01"}),
        ("out='a,b'", {"out": "a,b"}),
        ("init=null", {"init": None}),
    ],
)
def test_parse_overrides_returns_values(arg, expected_values):
    assert parse_overrides([arg]).get_fixed_values() == expected_values


def test_parse_overrides_separates_sweeps_and_hydra_args():
    overrides = parse_overrides(
        ["seed=1,2", "optim.lr=interval(0,1)", "steps=3", "hydra.verbose=1"]
    )
    assert overrides.sweep_expressions == {"seed": "1,2", "optim.lr": "interval(0,1)"}
    assert overrides.hydra_args == ["hydra.verbose=1"]
    assert overrides.get_fixed_values() == {"steps": 3}
    assert overrides.get_first_job_values() == {"seed": 1, "steps": 3}


def test_large_range_is_not_materialized():
    overrides = parse_overrides(["seed=shuffle(range(0,1000000000))"])
    assert len(overrides.values["seed"]) == MAX_SWEEP_JOBS + 1


def test_commas_split_paths_unless_path_exists():
    assert parse_overrides(["data.path=a,b"]).values == {"data.path": ["a", "b"]}
    assert parse_path_list("[a,b]") == ["a", "b"]
    Path("a,b").mkdir()
    assert parse_overrides(["data.path=a,b"]).get_fixed_values() == {"data.path": "a,b"}
    assert parse_path_list("[a,b]") == ["a,b"]


@pytest.mark.parametrize(
    ("arg", "expected_message"),
    [
        ("steps", "key=value"),
        ("--steps=3", "Did you mean steps=3"),
        ("--multirn", "--multirun"),
        ("steps=", "no value"),
        ("steps=1 seed=2", "separate argument"),
        ("data=~/photos", "data.path=~/photos"),
        ("~loss", "cannot be removed"),
    ],
)
def test_parse_overrides_rejects_malformed_argument(arg, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_overrides([arg])


def test_parse_single_values_resolves_paths_and_rejects_sweeps():
    assert parse_single_values(["seed=3", "out=s${seed}"]) == {"seed": 3, "out": "s3"}
    with pytest.raises(UserError, match="only gan-train"):
        parse_single_values(["seed=1,2"])


@pytest.mark.parametrize("text", ["0.1", "'0.1'", "1e-1", "'1e-1'", "'.1'", "${oc.env:FRACTION}"])
def test_holdout_fraction_ignores_quotes(monkeypatch, text):
    monkeypatch.setenv("FRACTION", "0.1")
    assert compose_config(f"data.holdout={text}")["data"]["holdout"] == 0.1


@pytest.mark.parametrize("text", ["2024", "'2024'"])
def test_holdout_outside_unit_interval_must_be_existing_path(text):
    with pytest.raises(UserError, match="less than 1"):
        compose_config(f"data.holdout={text}")
    Path("2024").mkdir()
    assert compose_config(f"data.holdout={text}")["data"]["holdout"] == str(Path.cwd() / "2024")


def test_holdout_fractions_are_swept_as_numbers():
    assert parse_overrides(["data.holdout=0,0.2"]).values == {"data.holdout": [0, 0.2]}
