"""Fixtures for the tests of gan_cli.training."""

import pytest

from tests.runs.helpers import patch_slow_outputs


@pytest.fixture
def fast_outputs():
    """Apply `patch_slow_outputs` for the duration of the test."""
    with patch_slow_outputs():
        yield
