"""Tests that holdout membership and class identity follow content when the data changes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gan_cli.config.checks import validate_config
from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.data.content_split import select_holdout
from gan_cli.data.dataset import SampleDataset
from gan_cli.data.factory import restore_data_module
from gan_cli.data.identity import get_sample_ids
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD
from gan_cli.runs.checkpoint_manager import select_checkpoint
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.split_history import find_split_record, read_split_record
from tests.data.helpers import load_data_module
from tests.helpers import compose_config, write_images

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")

FOLDER = "model=dcgan data=folder data.path=photos data.size=16"
PAIRS = "model=pix2pix data.a=a data.b=b data.size=16"
UNPAIRED = "model=cyclegan data.a=a data.b=b data.size=16"


def get_images(dataset):
    """Return the set of the stored bytes of each sample in `dataset`."""
    return {dataset.storage[index].tobytes() for index in dataset.indices}


def get_holdout_images(data_module):
    if hasattr(data_module, "evaluation_pairs"):
        return get_images(data_module.evaluation_pairs.targets)
    return get_images(
        getattr(data_module, "domain_modules", {"a": data_module})["a"].holdout_dataset
    )


def reload_data(original, *args, record=None):
    """Return the data of the overrides `args`, as a run that was trained on `original` loads it."""
    config = validate_config(compose_config(*args)).data
    saved_info = DatasetInfo.from_dict(original.info.to_dict())
    return restore_data_module(config, saved_info, record or original.create_split_record())


def sort_into_subdirectories(directory):
    for index, path in enumerate(sorted(Path(directory).glob("*.png"))):
        (path.parent / str(index % 4)).mkdir(exist_ok=True)
        path.rename(path.parent / str(index % 4) / path.name)


@pytest.mark.parametrize("seed", range(10))
def test_no_sample_changes_sides_while_data_changes(seed):
    rng = np.random.default_rng(seed)
    record = EMPTY_SPLIT_RECORD
    trained_values = set()
    holdout_values = set()
    for _ in range(5):
        values = rng.integers(150, size=(rng.integers(60, 120), 1))
        dataset = SampleDataset(values, "", labels=rng.integers(3, size=len(values)))
        is_holdout = select_holdout([dataset], 0.2, len(values) // 5, record)
        trained_values.update(values[~is_holdout, 0])
        holdout_values.update(values[is_holdout, 0])
        assert is_holdout.any()
        assert not trained_values & holdout_values
        ids = get_sample_ids([dataset])[0]
        record = record.add_holdout_samples(ids[is_holdout], 0.2)
        record = record.add_training_samples(ids[~is_holdout])
        assert select_holdout([dataset], 0.2, len(values) // 5, record).tolist() == list(is_holdout)


@pytest.mark.parametrize("overrides", [f"{FOLDER} data.path=b", PAIRS])
def test_duplicates_are_on_one_side_whatever_their_encoding(overrides):
    for seed, domain in enumerate("ab"):
        for path in list(write_images(Path(domain), 20, seed=seed).iterdir()):
            shutil.copy(path, path.with_stem(f"copy{path.stem}"))
            Image.open(path).save(path.with_name(f"bitmap{path.stem}.bmp"))
    data_module = load_data_module(overrides, "data.holdout=0.2")
    assert data_module.sample_count == 48
    assert len(get_holdout_images(data_module) - get_images(data_module.train_dataset)) == 4


def test_pairs_that_share_only_an_empty_mask_are_not_duplicates():
    Path("b").mkdir()
    for path in write_images(Path("a"), 20).iterdir():
        Image.new("RGB", (20, 20)).save(Path("b", path.name))
    assert load_data_module(PAIRS).holdout_count == 2


def test_pairs_that_all_share_one_target_are_all_trained_on():
    write_images(Path("b"), 1, seed=1)
    for path in write_images(Path("a"), 3).glob("00[12].png"):
        shutil.copy("b/000.png", Path("b", path.name))
    data_module = load_data_module(PAIRS)
    assert (data_module.sample_count, data_module.holdout_count) == (3, 0)


@pytest.mark.parametrize(("unseen_count", "expected_counts"), [(0, (18, 2)), (3, (20, 3))])
def test_test_pairs_that_copy_training_pairs_are_not_held_out(unseen_count, expected_counts):
    for seed, domain in enumerate("ab"):
        write_images(Path(domain, "train"), 20, seed=seed)
        write_images(Path(domain, "test"), 20 + unseen_count, seed=seed)
    data_module = load_data_module(PAIRS)
    assert (data_module.sample_count, data_module.holdout_count) == expected_counts
    assert not get_holdout_images(data_module) & get_images(data_module.train_dataset)
    assert reload_data(data_module, PAIRS).info == data_module.info


def test_image_in_both_domains_is_on_one_side():
    write_images(Path("a"), 20)
    write_images(Path("b"), 40)
    data_module = load_data_module(UNPAIRED, "data.holdout=0.25")
    assert len(get_holdout_images(data_module) - get_images(data_module.domains["b"])) == 5
    assert reload_data(data_module, UNPAIRED, "data.holdout=0.25").info == data_module.info


def test_split_is_independent_of_subdirectories_and_size():
    write_images(Path("photos"), 40)
    original = load_data_module(FOLDER, "data.holdout=0.25")
    sort_into_subdirectories("photos")
    resized = load_data_module(FOLDER, "data.holdout=0.25 data.size=32")
    assert len(original.split_record.holdout_ids) == 10
    assert resized.split_record.holdout_ids.tolist() == original.split_record.holdout_ids.tolist()


def test_array_rows_stay_held_out_when_rows_are_added_and_shuffled():
    rows = np.random.default_rng(0).normal(size=(150, 2)).astype(np.float32)
    overrides = "data=array data.path=x.npy data.holdout=0.2"
    np.save("x.npy", rows[:100])
    original = load_data_module(overrides)
    np.save("x.npy", rows[::-1].astype(np.float64))
    holdout_rows = 149 - reload_data(original, overrides).holdout_dataset.indices
    assert len(holdout_rows) == 30
    assert set(holdout_rows[holdout_rows < 100]) == set(original.holdout_dataset.indices)


def test_lower_fraction_releases_samples_and_trained_samples_are_never_held_out():
    write_images(Path("photos/train"), 20)
    original = load_data_module(FOLDER, "data.holdout=0.5")
    assert reload_data(original, FOLDER, "data.holdout=0.1").sample_count == 18
    assert reload_data(original, FOLDER, "data.holdout=0.8").sample_count == 10
    Path("photos/train").rename("photos/test")
    write_images(Path("photos/train"), 5, seed=1)
    assert get_holdout_images(reload_data(original, FOLDER)) == get_holdout_images(original)


@pytest.mark.parametrize("overrides", [f"{FOLDER} data.path=a", PAIRS, UNPAIRED])
def test_stored_run_keeps_its_split_on_new_data(overrides):
    for seed, domain in enumerate("ab"):
        sort_into_subdirectories(write_images(Path(domain), 40, seed=seed))
    args = f"{overrides} data.holdout=0.25"
    original = load_data_module(args, "data.rules=2")
    run = RunDirectory(Path())
    run.write_file_digests(original.file_digests)
    record = find_split_record(run, compose_config(args, "data.rules=2")["data"], original.info)
    for seed, domain in enumerate("ab"):
        write_images(Path(domain, "new"), 1, seed=2 + seed)
    extended = reload_data(original, args, record=record)
    assert get_holdout_images(extended) == get_holdout_images(original)


@pytest.mark.parametrize(
    "new_names", [["cat", "dog", "ant"], ["puma", "bulldog", "ant"], ["dog", "cat", "fox"]]
)
def test_classes_keep_their_indices_when_renamed_and_extended(new_names):
    for seed, name in enumerate(["cat", "dog", "fox"]):
        write_images(Path("photos", name), 4, seed=seed)
    original = load_data_module(FOLDER)
    shutil.rmtree("photos")
    for seed, name in enumerate(new_names):
        write_images(Path("photos", name), 5 + seed, seed=seed)
    info = reload_data(original, FOLDER).info
    assert (info.classes, info.class_counts) == (new_names, [5, 6, 7])


def test_classes_of_another_array_are_matched_by_name():
    rng = np.random.default_rng(0)
    np.savez("x.npz", x=rng.normal(size=(9, 2)), y=np.repeat(["cat", "dog", "fox"], 3))
    original = load_data_module("data=array data.path=x.npz")
    np.savez("x.npz", x=rng.normal(size=(9, 2)), y=np.repeat(["ant", "cat", "dog"], 3))
    assert reload_data(original, "data=array data.path=x.npz").info.classes == ["cat", "dog", "ant"]


def test_new_data_and_init_inherit_the_split_and_the_classes(train_tiny):
    for seed, name in enumerate(["cat", "dog", "fox"]):
        write_images(Path("photos", name), 8, seed=seed)
    overrides = "model=cgan optim=adam data=folder data.path=photos data.holdout=0.25 steps=1"
    train_tiny(overrides, "out=first")
    Path("photos/fox").rename("photos/ant")
    write_images(Path("photos/cat/new"), 8, seed=3)
    train_tiny("resume=first new_data=true steps=2 out=second")
    train_tiny("resume=second steps=3")
    train_tiny(overrides, "init=first out=tuned")

    assert select_checkpoint(Path("second")).dataset_info.classes == ["cat", "dog", "ant"]
    first = read_split_record(RunDirectory(Path("first")))
    for name in ("second", "tuned"):
        record = read_split_record(RunDirectory(Path(name)))
        assert (len(record.trained_ids), len(record.holdout_ids)) == (24, 8)
        assert set(record.holdout_ids) > set(first.holdout_ids)
        assert set(record.trained_ids) > set(first.trained_ids)


def test_gan_eval_never_reports_training_images_as_held_out(
    train_tiny, gan_eval, small_dinov2_overrides
):
    write_images(Path("photos"), 20)
    train_tiny(FOLDER, "optim=adam steps=1 out=run")
    args = f"run=run n=10 data.holdout=0.2 {small_dinov2_overrides}"
    assert "was trained on all" in gan_eval(args, status=2).err

    write_images(Path("photos"), 60)
    gan_eval(args)
    evaluation = json.loads(next(Path("run/eval").glob("*.json")).read_text())
    assert (evaluation["held_out"], evaluation["real_count"]) == (True, 8)
