"""Tests that a run resumes on renamed images, and on other images only with new_data."""

import shlex
from pathlib import Path

import pytest

from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.runs.data_changes import describe_dataset_change
from tests.helpers import read_all_files, read_result, read_run_state, write_images
from tests.runs.helpers import load_last_checkpoint

pytestmark = pytest.mark.usefixtures("fast_outputs", "no_reports")

PETS_OVERRIDES = "data=folder data.path=pets steps=4"


@pytest.fixture(autouse=True)
def _write_pets():
    write_images(Path("pets/cats"), 4)
    write_images(Path("pets/dogs"), 5, seed=1)


def create_info(file_digests):
    return DatasetInfo(
        modality=Modality.IMAGES,
        fingerprint="".join(sorted(file_digests.values())),
        sample_count=len(file_digests),
        sample_shape=(3, 8, 8),
    )


@pytest.mark.parametrize(
    "current_digests, expected",
    [
        ({"x": "1", "b": "2", "c": "2"}, None),
        ({"a": "9", "b": "2", "c": "2"}, "1 file changed (a)"),
        ({"b": "2", "c": "2", "d": "9"}, "1 file added (d); 1 file removed (a)"),
        ({"a": "1", "b": "2", "c": "2", "d": "1"}, "1 file moved or copied (a to d)"),
        ({"a": "1", "b": "2"}, "1 file removed (c)"),
    ],
)
def test_file_changes_are_classified(current_digests, expected):
    saved_digests = {"a": "1", "b": "2", "c": "2"}
    description = describe_dataset_change(
        create_info(saved_digests),
        create_info(current_digests),
        saved_digests=saved_digests,
        current_digests=current_digests,
        compare_labels=False,
    )
    assert description == expected


def test_renaming_files_and_classes_does_not_affect_resume(train_tiny, gan_train, at_step):
    train_tiny(PETS_OVERRIDES, "model=cgan out=reference")
    at_step(2)
    train_tiny(PETS_OVERRIDES, "model=cgan out=run", status=130)
    Path("pets/cats/000.png").rename("pets/cats/last.png")
    Path("pets/cats").rename("pets/tabbies")
    assert "tabbies (4), dogs (5)" in gan_train("resume=run").out
    actual_state = read_run_state("run")
    expected_state = read_run_state("reference")
    assert actual_state["metrics"] == expected_state["metrics"]
    assert actual_state["grids"] == expected_state["grids"]


def test_label_change_is_rejected_only_for_conditional_model(train_tiny, gan_train):
    for model in ("cgan", "r1gan"):
        train_tiny(PETS_OVERRIDES, f"model={model} out={model}")
    Path("pets/cats/003.png").rename("pets/dogs/0.png")  # this preserves the order of the files
    gan_train("resume=r1gan steps=5")
    assert "cats/003.png to dogs/0.png" in gan_train("resume=cgan steps=5", status=2).err


@pytest.mark.parametrize("is_finished", [False, True])
def test_data_change_error_suggests_working_command(train_tiny, gan_train, at_step, is_finished):
    args = f"{PETS_OVERRIDES} out=run resume=auto"
    if not is_finished:
        at_step(2)
    train_tiny(args, status=0 if is_finished else 130)
    original_files = read_all_files("run")
    original_result = read_result("run")
    Path("pets/dogs/004.png").unlink()
    write_images(Path("pets/cats"), 1, seed=7)
    write_images(Path("pets/new"), 1, seed=8)

    error = train_tiny(args, status=2).err
    for change in ("changed (cats/000.png)", "added (new/000.png)", "removed (dogs/004.png)"):
        assert change in error
    suggested_args = shlex.split(error.splitlines()[-1])[1:]
    assert f"Branching at step {original_result['step']}" in gan_train(suggested_args).out
    (branch_path,) = Path("outputs").iterdir()
    assert read_result(branch_path)["judge"] != original_result["judge"]
    assert read_all_files("run") == original_files
    assert load_last_checkpoint(branch_path).step == (8 if is_finished else 4)
    gan_train("resume=latest steps=9")


def test_finished_run_and_sweep_reject_changed_data(train_tiny, gan_train):
    train_tiny(PETS_OVERRIDES, "out=run")
    assert "data.path=" in gan_train("out=run resume=auto data.path=pets/cats", status=2).err
    train_tiny("-m seed=0", PETS_OVERRIDES, "out=sweep")
    Path("pets/dogs/004.png").unlink()
    assert "004.png" in gan_train("resume=sweep", status=2).err
    Path("pets").rename("moved")
    assert "is done" in gan_train("resume=run").out
