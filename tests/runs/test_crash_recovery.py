"""Tests that kills at random times do not change the final training state."""

import pytest

from tests.runs.forked_process import ForkedProcess
from tests.runs.kill_harness import SCENARIOS, run_kill_scenario


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_random_kills_do_not_change_final_state(scenario, tmp_path):
    report = run_kill_scenario(
        scenario, kill_count=2, steps=45, seed=1, directory=tmp_path, start_process=ForkedProcess
    )
    assert report.passed, report
