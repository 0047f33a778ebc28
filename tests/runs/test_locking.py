"""Tests of run directory ownership, with replaced directories and simultaneous launches."""

import shutil
from pathlib import Path

import pytest

from gan_cli.runs.locking import acquire_output_directory
from tests.helpers import read_all_files
from tests.runs.helpers import create_run, requires_posix


def read_relative_files(directory):
    files = read_all_files(directory)
    return {path.relative_to(directory): content for path, content in files.items()}


@requires_posix
@pytest.mark.parametrize("log_interval", [1, 0])
def test_run_writes_nothing_to_replaced_directory(train_tiny, at_step, fast_outputs, log_interval):
    create_run(Path("other"), "steps=2 seed=1")
    expected_files = read_relative_files("other")

    def replace_directory(trainer):
        shutil.rmtree("run")
        Path("other").rename("run")

    at_step(1, replace_directory)
    assert "replaced" in train_tiny(f"steps=3 every.log={log_interval} out=run", status=1).err
    assert read_relative_files("run") == expected_files


def test_simultaneous_launches_get_distinct_directories(monkeypatch):
    monkeypatch.setattr("gan_cli.runs.locking.time.strftime", lambda *args: "timestamp")
    with (
        acquire_output_directory(None, "a/b") as first_path,
        acquire_output_directory(None, "a/b") as second_path,
    ):
        assert [first_path.name, second_path.name] == ["timestamp_a-b", "timestamp_a-b_2"]
