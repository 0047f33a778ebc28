"""Tests of the reuse and eviction of entries in the tensor disk cache."""

import os

import torch

from gan_cli.utils import tensor_cache
from gan_cli.utils.cache import get_cache_directory


def load_value(key, computed_value):
    """Return the value cached for `key`, which is `computed_value` after a cache miss."""
    tensors = tensor_cache.load_or_compute_tensors(
        "test", key, lambda: {"values": torch.full([100], computed_value)}
    )
    return tensors["values"][0].item()


def test_entry_is_reused_until_it_is_corrupt():
    assert load_value("aa", 1) == 1
    assert load_value("aa", 2) == 1
    (get_cache_directory() / "test/aa.safetensors").write_bytes(b"truncated")
    assert load_value("aa", 3) == 3


def test_least_recently_used_entry_is_evicted(monkeypatch):
    monkeypatch.setattr(tensor_cache, "MAX_NAMESPACE_BYTES", 2000)  # two entries
    for timestamp, key in enumerate(["aa", "bb"]):
        load_value(key, 1)
        os.utime(get_cache_directory() / f"test/{key}.safetensors", (timestamp, timestamp))
    load_value("aa", 2)
    load_value("cc", 2)
    assert load_value("aa", 3) == 1
    assert load_value("bb", 3) == 3
