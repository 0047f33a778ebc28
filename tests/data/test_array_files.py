"""Tests of data=array with unusual dtypes, inferred labels, and files that change during a run."""

import json

import numpy as np
import pytest

from gan_cli.config.components.data import ArrayDataOptions
from gan_cli.data import file_snapshot
from gan_cli.data.modules.arrays import build_array, create_array_module
from gan_cli.data.npy import LabeledArray
from gan_cli.utils.errors import UserError

VECTORS = np.random.default_rng(0).normal(size=(2000, 3))


def load_array_module(path, **options):
    return build_array(ArrayDataOptions(path=path, **options))


@pytest.mark.parametrize("shape", [(2000, 3), (60, 10, 10)])
def test_longdouble_is_read_as_float64(shape):
    np.save("long.npy", VECTORS.reshape(shape).astype(np.longdouble))
    np.save("double.npy", VECTORS.reshape(shape))
    actual, expected = (load_array_module(path).info for path in ("long.npy", "double.npy"))
    assert json.dumps(actual.to_dict()) == json.dumps(expected.to_dict())


@pytest.mark.parametrize("max_in_memory_bytes", [0, 2**20])
@pytest.mark.parametrize("source", ["x.npy", "x.npz", "memmap"])
def test_rewriting_the_file_does_not_change_the_samples(monkeypatch, max_in_memory_bytes, source):
    monkeypatch.setattr(file_snapshot, "MAX_IN_MEMORY_BYTES", max_in_memory_bytes)
    np.save("x.npy", VECTORS)
    np.savez("x.npz", VECTORS)
    if source == "memmap":
        data_module = create_array_module(LabeledArray(np.asarray(np.load("x.npy", "r"))))
    else:
        data_module = load_array_module(source)
    expected = data_module.get_real_samples(2000)
    np.save("x.npy", -VECTORS)
    np.savez("x.npz", -VECTORS)
    assert data_module.get_real_samples(2000).equal(expected)


def test_rewriting_a_file_that_is_too_large_to_copy_raises(monkeypatch):
    monkeypatch.setattr(file_snapshot, "MAX_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(file_snapshot, "MAX_FREE_SPACE_FRACTION", 0)
    np.save("x.npy", VECTORS)
    data_module = load_array_module("x.npy")
    data_module.get_real_samples(1)
    np.save("x.npy", VECTORS[:-1])
    with pytest.raises(UserError, match=r"x\.npy was rewritten"):
        data_module.get_real_samples(1)


def test_byte_labels_are_decoded_as_utf8():
    np.savez("x.npz", x=VECTORS, y=np.array(["café".encode(), "猫".encode(), b"\xff", b"a"] * 500))
    assert load_array_module("x.npz").info.classes == ["\\xff", "a", "café", "猫"]


@pytest.mark.parametrize(
    ("columns", "options", "expected_class_count"),
    [
        ({"id": 2000}, {}, 0),
        ({"patient_id": 20}, {}, 0),
        ({"arr_1": 2000}, {}, 0),
        ({"arr_1": 3}, {}, 3),
        ({"class_id": 3}, {}, 3),
        ({"id": 2000, "species": 3}, {}, 3),
        ({"patient_id": 20}, {"labels_key": "patient_id"}, 20),
        ({"id": 2000}, {"rules": 2}, 2000),
    ],
)
def test_identifier_column_is_not_taken_for_classes(columns, options, expected_class_count):
    values = {name: np.arange(2000) % value_count for name, value_count in columns.items()}
    np.savez("x.npz", x=VECTORS, **values)
    assert len(load_array_module("x.npz", **options).info.classes) == expected_class_count
