"""Tests that invalid sweeps, group files and registrations are rejected with a message."""

from pathlib import Path

import pytest

from gan_cli import register
from gan_cli.utils.errors import UserError


@pytest.mark.parametrize("expression", ["range(1000000000)", "shuffle(range(1000000000))"])
def test_oversized_sweep_is_rejected_before_expansion(gan_train, expression):
    assert "at most 2,000" in gan_train(["-m", f"seed={expression}"], status=2).err


def test_group_file_without_name_is_rejected(gan_train):
    Path("configs/net").mkdir(parents=True)
    Path("configs/net/wide.yaml").write_text("width: 4\n")
    assert "has no name" in gan_train("--config-dir configs net=wide", status=2).err


def test_unknown_group_error_lists_valid_groups():
    with pytest.raises(UserError, match="loss, penalty, net"):
        register("dataset")
