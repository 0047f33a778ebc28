"""Fixtures for the tests of gan_cli.data."""

import logging

import pytest

from gan_cli.utils.log import logger


@pytest.fixture
def captured_log(caplog, monkeypatch):
    """Return `caplog`, set up to receive gan-train's log messages from INFO upward."""
    monkeypatch.setattr(logger, "propagate", True)
    caplog.set_level(logging.INFO, logger=logger.name)
    return caplog
