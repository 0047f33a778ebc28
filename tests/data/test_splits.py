"""Tests of splitting off or loading the holdout set, and of its use in a run."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from gan_cli.data.dataset import SampleDataset
from gan_cli.data.splits import remove_duplicates, split_holdout
from gan_cli.data.standard_datasets import load_mnist_5k
from gan_cli.runs.directory import RunDirectory
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size
from tests.data.helpers import load_data_module
from tests.helpers import read_run_state, write_images

pytestmark = pytest.mark.usefixtures("no_reports")

FOLDER_OVERRIDES = "model=r1gan data=folder data.path=photos steps=1"


@pytest.mark.parametrize("fraction", [1e-6, 0.1, 0.5, 0.998])
def test_split_partitions_dataset_and_trains_on_every_class(fraction):
    digits = load_mnist_5k(Size(28, 28))
    train, holdout = split_holdout(digits, fraction)
    assert len(holdout) == max(1, round(fraction * 5000))
    assert sorted([*train.indices, *holdout.indices]) == list(range(5000))
    assert len(np.unique(digits.labels[train.indices])) == 10


def test_remove_duplicates_drops_copies_of_training_samples():
    train = SampleDataset(np.array([[1.0], [2.0]]), "train")
    holdout = SampleDataset(np.array([[3.0], [2.0], [4.0]]), "holdout")
    assert remove_duplicates(holdout, train).indices.tolist() == [0, 2]
    assert remove_duplicates(dataclasses.replace(holdout, storage=train.storage), train) is None


def test_renamed_class_keeps_its_index_in_train_and_holdout_sets():
    write_images(Path("photos/cats"), 4, seed=0)
    write_images(Path("photos/dogs"), 6, seed=1)
    original = load_data_module(FOLDER_OVERRIDES, "data.holdout=0.4")
    Path("photos/cats").rename("photos/kittens")
    renamed = load_data_module(FOLDER_OVERRIDES, "data.holdout=0.4")
    assert renamed.info.classes == ["dogs", "kittens"]

    renamed.align_classes(original.info)
    assert renamed.info.classes == ["kittens", "dogs"]
    assert renamed.info.class_counts == original.info.class_counts
    assert renamed.holdout_dataset.class_counts == original.holdout_dataset.class_counts


@pytest.mark.parametrize(
    ("image_counts", "override", "train_count", "holdout_count"),
    [
        ({"photos": 20}, "data.holdout=0.25", 15, 5),
        ({"photos": 8, "unseen": 6}, "data.holdout=unseen", 8, 6),
        ({"photos/train": 9, "photos/test": 7}, "", 9, 7),
    ],
)
def test_holdout_set_is_logged_and_used_by_gan_eval(
    train_tiny, gan_eval, small_dinov2_overrides, image_counts, override, train_count, holdout_count
):
    for seed, (directory, count) in enumerate(image_counts.items()):
        write_images(Path(directory), count, seed=seed)
    assert f": {train_count} images" in train_tiny(FOLDER_OVERRIDES, override, "out=run").out
    (metrics,) = RunDirectory(Path("run")).read_metrics()
    assert metrics["d_train"] != metrics["d_holdout"]

    gan_eval("run=run n=30", small_dinov2_overrides)
    evaluation = json.loads(next(Path("run/eval").glob("*.json")).read_text())
    assert evaluation["held_out"]
    assert evaluation["real_count"] == holdout_count


def test_holdout_logits_do_not_affect_training(train_tiny):
    write_images(Path("photos"), 8)
    write_images(Path("unseen"), 4, seed=1)
    overrides = "model=dcgan data=folder data.path=photos steps=3 every.eval=1"
    train_tiny(overrides, "out=without")
    train_tiny(overrides, "data.holdout=unseen out=with")
    assert read_run_state("with")["checkpoint"] == read_run_state("without")["checkpoint"]


@pytest.mark.parametrize(
    ("holdout", "expected_message"),
    [("photos", "also in the training set"), ("absent", "missing"), ("0.99", "8 of 8 samples")],
)
def test_invalid_holdout_raises_with_cause(holdout, expected_message):
    write_images(Path("photos"), 8)
    with pytest.raises(UserError, match=expected_message):
        load_data_module(FOLDER_OVERRIDES, f"data.holdout={holdout}")


def test_quoted_holdout_fraction_is_parsed_as_number(gan_train):
    Path("custom.yaml").write_text('data: {holdout: "0.1"}')
    assert "holdout: 0.1\n" in gan_train("--config-name custom --cfg job").out
