"""Tests of resuming, extending and branching a run."""

import math
import shutil
import signal
from pathlib import Path

import pytest

from gan_cli.runs.directory import RunDirectory
from gan_cli.utils.errors import ErrorCode
from tests.helpers import (
    TINY_OVERRIDES,
    has_logged_step,
    prepare_model_overrides,
    read_all_files,
    read_result,
    read_run_state,
    split_args,
    wait_until,
    write_images,
)
from tests.runs.forked_process import ForkedProcess
from tests.runs.helpers import create_run, list_checkpoint_steps, list_logged_steps, requires_posix

pytestmark = pytest.mark.usefixtures("fast_outputs")

FREQUENT_OUTPUTS = "steps=9 every.log=2 every.sample=3 every.eval=4 every.checkpoint=3"


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """Return an uninterrupted run with FREQUENT_OUTPUTS, which tests must not modify."""
    return create_run(tmp_path_factory.mktemp("reference") / "run", FREQUENT_OUTPUTS)


@pytest.fixture(scope="module")
def run_scored_once(tmp_path_factory):
    """Return the path of a run like `reference_run` that is scored only at its last step."""
    return create_run(tmp_path_factory.mktemp("once") / "run", FREQUENT_OUTPUTS, "every.eval=0")


@pytest.fixture(scope="module")
def interrupted_run(tmp_path_factory):
    """Return a run on image files, interrupted at step 5 of 9, which tests must not modify."""
    directory = tmp_path_factory.mktemp("interrupted")
    write_images(directory / "photos", 9)
    paths = [f"data.path={directory}/photos", f"data.cache={directory}/cache"]
    return create_run(directory / "run", "data=folder steps=9", paths, stop_step=5)


@pytest.mark.parametrize(
    "overrides",
    [
        "net=resnet optim=sgd schedule=cosine schedule.warmup=6 accumulate=2 data.mirror=true",
        "augment=ada augment.ramp=99 augment.target=0 net.d_norm=spectral ema.half_life=0",
    ],
)
def test_resumed_run_equals_uninterrupted_run(train_tiny, gan_train, at_step, overrides):
    train_tiny(FREQUENT_OUTPUTS, overrides, "out=reference")
    at_step(5)
    output = train_tiny(FREQUENT_OUTPUTS, overrides, "out=run", status=130).out
    assert "gan-train resume=run" in output
    assert read_result("run")["status"] == "interrupted"
    assert read_result("run")["step"] == 5
    Path("run").rename("moved")
    gan_train("resume=moved")
    assert read_run_state("moved") == read_run_state("reference")


def test_finished_run_is_extended_and_changes_are_logged(train_tiny, gan_train):
    run = RunDirectory(Path("outputs/run"))
    train_tiny("steps=4 schedule=linear schedule.decay_from=0 out=outputs/run")
    original_files = read_all_files(run.path)
    assert "steps=8" in gan_train("resume=latest").out
    assert read_all_files(run.path) == original_files

    output = gan_train("resume=latest steps=8 optim.lr=0.01 penalty=gp").out
    assert str(run.path) in output.splitlines()[0]
    assert "generator 0.005" in output
    assert "At step 4, optim.lr changes" in run.log_path.read_text()
    saved_config = run.read_config()
    assert saved_config["steps"] == 8
    assert saved_config["penalty"] == {"name": "gp", "weight": 10}
    assert saved_config["net"]["width"] == 4


def test_resume_auto_starts_resumes_and_then_skips(train_tiny, at_step):
    args = f"{FREQUENT_OUTPUTS} model=wgan_gp augment=auto optim=adam out=run resume=auto"
    args += " optim.d_lr=${optim.g_lr}"
    at_step(5)
    train_tiny(args, status=130)
    output = train_tiny(args).out
    assert "Resuming at step 5" in output
    assert "changes" not in output
    assert "is done" in train_tiny(args).out


@pytest.mark.parametrize(
    "override, expected_text",
    [
        ("net.width=8", "net.width"),
        ("net=mlp", "net cannot"),
        ("model=gan", "model cannot"),
        ("optim=sgd", "optim cannot"),
        ("data.size=32", "data.size"),
        ("data.fit=pad", "data.fit"),
        ("data.path=other", "not the data"),
        ("steps=3", "already at step 5"),
    ],
)
def test_incompatible_override_is_rejected_before_any_write(
    interrupted_run, gan_train, override, expected_text
):
    write_images(Path("other"), 9, seed=1)
    original_files = read_all_files(interrupted_run)
    assert expected_text in gan_train([f"resume={interrupted_run}"], override, status=2).err
    assert read_all_files(interrupted_run) == original_files


def test_resume_survives_moved_data_and_working_directory(train_tiny, gan_train, monkeypatch):
    write_images(Path("photos"), 9)
    train_tiny("data=folder data.path=photos steps=2 out=run")
    monkeypatch.chdir("run")
    gan_train("resume=. steps=3")
    Path("../photos").rename("../moved")
    gan_train("resume=checkpoints/step_0000003.pt steps=4 data.path=../moved")
    assert read_result(".")["step"] == 4


def test_older_checkpoint_or_other_output_creates_branch(run_scored_once, gan_train):
    shutil.copytree(run_scored_once, "run")
    original_files = read_all_files("run")
    gan_train("resume=run/checkpoints/step_0000006.pt")
    gan_train("resume=run out=longer steps=10")
    assert read_all_files("run") == original_files
    (branch_path,) = Path("outputs").iterdir()
    assert read_run_state(branch_path) == read_run_state("run")
    assert read_result("longer")["step"] == 10


@pytest.mark.parametrize("corruption", ["truncated", "overwritten"])
def test_corrupt_checkpoint_is_reported_and_skipped(run_scored_once, gan_train, corruption):
    shutil.copytree(run_scored_once, "run")
    checkpoint_path = Path("run/checkpoints/step_0000009.pt")
    content = bytearray(checkpoint_path.read_bytes())
    if corruption == "truncated":
        del content[999:]
    else:
        midpoint = len(content) // 2
        content[midpoint : midpoint + 200] = b"\x55" * 200
    checkpoint_path.write_bytes(content)
    Path("run/checkpoints/best.pt").write_bytes(content)
    output = gan_train("resume=run").out
    assert "step_0000009.pt is corrupt" in output
    assert "best.pt is corrupt" in output
    assert "Resuming at step 6" in output
    assert Path("run/checkpoints/step_0000009.damaged").read_bytes() == content
    assert read_run_state("run") == read_run_state(run_scored_once)


@pytest.mark.parametrize("file_name", ["step_0000006.pt", "copy.pt"])
def test_named_checkpoint_branches_when_best_is_newer(run_scored_once, gan_train, file_name):
    shutil.copytree(run_scored_once, "run")
    Path("run/checkpoints/step_0000009.pt").unlink()
    shutil.copy("run/checkpoints/step_0000006.pt", "run/checkpoints/copy.pt")
    original_files = read_all_files("run")
    output = gan_train(f"resume=run/checkpoints/{file_name} optim.lr=1e-4").out
    assert "Branching at step 6" in output
    assert read_all_files("run") == original_files
    (branch_path,) = Path("outputs").iterdir()
    (change,) = RunDirectory(branch_path).read_changes()
    assert (change.step, change.key, change.after) == (6, "optim.lr", 1e-4)


@pytest.mark.parametrize(
    "override", ["steps=1", "data.path=other", "net.width=8", "grow_from=null"]
)
def test_rejected_resume_of_first_stage_writes_nothing(train_tiny, gan_train, at_step, override):
    write_images(Path("photos"), 9)
    write_images(Path("other"), 9, seed=1)
    at_step(2)
    args = "model=dcgan data=folder data.path=photos data.size=32 grow_from=16 steps=4 out=run"
    train_tiny(args, status=130)
    original_files = read_all_files("run")
    assert "smaller" not in gan_train("resume=run", override, status=2).err
    assert read_all_files("run") == original_files


def test_best_checkpoint_alone_is_resumable(run_scored_once, gan_train):
    shutil.copytree(run_scored_once, "run")
    for path in Path("run/checkpoints").glob("step_*"):
        path.unlink()
    gan_train("resume=run")
    assert read_run_state("run") == read_run_state(run_scored_once)


def test_run_without_checkpoints_is_not_overwritten(run_scored_once, gan_train):
    shutil.copytree(run_scored_once, "run", ignore=shutil.ignore_patterns("*.pt"))
    original_files = read_all_files("run")
    assert "are missing" in gan_train("resume=run", status=2).err
    assert read_all_files("run") == original_files


def test_non_finite_loss_fails_run_and_preserves_last_checkpoint(
    reference_run, train_tiny, gan_train, at_step
):
    at_step(5, lambda trainer: trainer.method.discriminator.head.weight.data.fill_(math.nan))
    error = train_tiny(FREQUENT_OUTPUTS, "out=run", status=1).err
    assert "d_loss became nan at step 6" in error
    assert "optim.lr" in error
    assert read_result("run")["status"] == "failed"
    assert read_result("run")["error_code"] == ErrorCode.NON_FINITE
    assert list_checkpoint_steps("run") == [3]
    gan_train("resume=run")
    assert read_run_state("run") == read_run_state(reference_run)


def test_cyclegan_resumes_exactly_after_crash_following_best_checkpoint(
    train_tiny, gan_train, at_step
):
    args = f"{prepare_model_overrides('cyclegan')} steps=4 every.eval=2"
    train_tiny(args, "out=reference")
    at_step(3, lambda trainer: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train_tiny(args, "out=run")
    assert "Resuming at step 2" in gan_train("resume=run").out
    assert read_run_state("run") == read_run_state("reference")


@requires_posix
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_running_job_is_locked_and_resumes_after_signal(gan_train, signal_name):
    signal_number = getattr(signal, signal_name)
    process = ForkedProcess(split_args(TINY_OVERRIDES, "device=cpu steps=1e6 every.log=1 out=run"))
    wait_until(lambda: has_logged_step("run"), process)
    assert "in use" in gan_train("resume=run", status=2).err
    process.send_signal(signal_number)
    output = process.communicate()[0]
    step = read_result("run")["step"]
    if signal_name != "SIGKILL":
        assert process.returncode == 128 + signal_number
        assert "resume=run" in output
        assert list_checkpoint_steps("run")[-1] == step
    gan_train(f"resume=run steps={step + 2}")
    assert list_logged_steps("run") == list(range(1, step + 3))
