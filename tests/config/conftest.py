"""Fixtures for the config tests."""

import pytest

from gan_cli.config import plugins, registry


@pytest.fixture(autouse=True)
def _isolate_plugin_registry(monkeypatch):
    """Discard the components that a test registers, and clear the cache of imported plug-ins."""
    monkeypatch.setattr(registry, "plugin_components", {})
    yield
    plugins.import_plugin.cache_clear()
