"""End-to-end tests of gan-train on a single run."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from gan_cli.training.trainer import Trainer
from tests.helpers import TINY_OVERRIDES, read_result, read_run_state, write_images

without_evaluation = pytest.mark.usefixtures("no_evaluation", "no_reports")


def test_run_writes_its_directory_and_prints_resume_command(train_tiny):
    output = train_tiny("model=wgan_gp steps=4 every.log=2").out
    (run_path,) = Path("outputs").iterdir()
    assert {path.relative_to(run_path).as_posix() for path in run_path.rglob("[!.]*.*")} == {
        "config.yaml",
        "metrics.jsonl",
        "result.json",
        "train.log",
        "report.html",
        "split.npz",
        "checkpoints/step_0000004.pt",
        "checkpoints/best.pt",
        "generators/step_0000004.pt",
        "samples/step_0000000.png",
        "samples/step_0000004.png",
        "samples/real.png",
    }
    metrics_lines = (run_path / "metrics.jsonl").read_text().splitlines()
    first_record, last_record = map(json.loads, metrics_lines)
    assert (first_record["step"], last_record["step"]) == (2, 4)
    expected_gap = first_record["d_real"] - first_record["d_fake"]
    assert first_record["critic_gap"] == pytest.approx(expected_gap, abs=1e-5)
    result = read_result(run_path)
    assert (result["status"], result["step"], result["score"]) == ("done", 4, last_record["score"])
    assert torch.load(run_path / "checkpoints/best.pt", weights_only=True)["format"] == 3
    assert str(run_path / "samples" / "step_0000004.png") in output
    assert "steps=8" in output
    assert torch.__version__ in (run_path / "train.log").read_text()


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        ("stpes=5", "Did you mean steps?"),
        ("+stpes=5", "Did you mean steps?"),
        ("lr=1e-3", "optim.lr"),
        ("optim.rl=1", "optim.lr"),
        ("model=wgan-gp", "Did you mean wgan_gp?"),
        ("modle=gan", "Did you mean model?"),
        ("loss.name=hinge", "loss=NAME"),
        ("--steps=5", "Did you mean steps=5?"),
        ("steps", "key=value"),
        ("--config", "--config-dir"),
        ("data=~/photos", "data=folder data.path=~/photos"),
        ("run=a", "resume"),
        ("steps=0", "steps=0"),
        ("steps=-3", "greater than 0"),
        ("steps=1.5", "integer"),
        ("steps=true", "true or false"),
        ("minutes=inf", "minutes=inf"),
        ("optim.lr=nan", "optim.lr=nan"),
        ("penalty.weight=-1", "penalty.weight=-1"),
        ("penalty.weight=null", "penalty.weight"),
        ("-m hydra/sweeper=optuna data.path=photos steps=1,2", "or data=folder"),
        ("batch_size=0", "batch_size=0"),
        ("batch_size=9 accumulate=2", "multiple of 2"),
        ("seed=auto", "seed=auto"),
        ("threads=0", "threads=0"),
        ("data.size=1025", "1024"),
        ("every=3", "every"),
        ("device=gpu", "cuda:N"),
        ("device=cuda:99", "not available"),
        ("data=folder", "data.path="),
        ("data=folder data.path=nowhere", "nowhere is missing"),
        ("data=folder data.path=. data.background=plaid", "data.background"),
        ("data.path=photos", "or data=folder"),
        ("penalty=none penalty.weight=3", "penalty=gp"),
        ("optim=sgd optim.beta1=0.5", "optim=adam"),
        ("model=wgan_gp net.d_norm=batch", "batch norm"),
        ("seed=0,1", "-m"),
        ("hydra/launcher=joblib", "-m"),
        ("resume=nowhere", "nowhere does not exist"),
        ("resume=latest", "no run"),
        ("resume=auto", "out="),
        ("init=nowhere", "nowhere does not exist"),
        ("plugins=[nowhere.py]", "nowhere.py"),
        ("-m seed=0,1 optim.lr=1e-3,-1", "optim.lr=-1"),
        ("-m seed=0,1 data.path=photos", "or data=folder"),
        ("-m optim.lr=interval(0,1)", "optuna"),
    ],
)
def test_invalid_arguments_log_one_line_and_write_nothing(gan_train, args, expected_message):
    errors = gan_train(args, status=2).err
    assert expected_message in errors
    assert len(errors.splitlines()) == 1
    assert not list(Path().iterdir())


@without_evaluation
def test_output_directory_must_be_new_or_empty(train_tiny):
    Path("empty").mkdir()
    train_tiny("steps=1 out=empty")
    assert "resume=empty" in train_tiny("steps=1 out=empty", status=2).err
    assert "not empty" in train_tiny("steps=1 out=empty/samples", status=2).err
    assert "not a directory" in train_tiny("steps=1 out=empty/train.log/run", status=2).err


@without_evaluation
def test_launches_in_same_second_get_separate_directories(train_tiny, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda *args: "timestamp")
    train_tiny("steps=1")
    train_tiny("steps=1")
    assert len(list(Path("outputs").iterdir())) == 2


@without_evaluation
def test_first_duration_limit_ends_the_run(train_tiny):
    write_images(Path("photos"), 30)
    train_tiny("data=folder data.path=photos epochs=2 steps=50 minutes=9 out=epochs")
    assert read_result("epochs")["step"] == 8  # 60 images in batches of 8
    train_tiny("steps=1e6 minutes=0.002 out=minutes")
    assert read_result("minutes")["seconds"] >= 0.12
    assert read_result("minutes")["status"] == "done"


@without_evaluation
@pytest.mark.parametrize(
    "name", ["my photos", "写真", "a,b", "[1] (x)=y", "2024_01", "it's ${x}", "true"]
)
def test_paths_with_special_characters_are_used_verbatim(
    train_tiny, gan_train, gan_sample, monkeypatch, name
):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    write_images(Path("data", name), 3)
    escaped_name = name.replace("$", r"\$")
    train_tiny("model=gan data=folder steps=1", [f"data.path=~/data/{name}", f"out={escaped_name}"])
    gan_train("steps=2", [f"resume={name}"])
    gan_sample("n=1", [f"run={name}", f"out=data/{name}"])
    assert read_result(name)["step"] == 2
    assert Path("data", name, "seed0_000000.png").exists()


def test_saved_config_reproduces_the_run(train_tiny, gan_train, no_reports):
    train_tiny("model=wgan_gp seed=3 steps=3 out=original")
    gan_train("--config-dir original --config-name config out=repeated")
    assert read_run_state("original") == read_run_state("repeated")


@without_evaluation
def test_init_loads_weights_of_another_run(train_tiny, gan_train):
    train_tiny("steps=3 out=source")
    gan_train("init=source data.size=16 device=cpu seed=1 optim.lr=1e-9 steps=1 out=target")
    source = torch.load("source/checkpoints/best.pt")
    target = torch.load("target/checkpoints/best.pt")
    for name, tensor in source["ema"].items():
        if name.endswith(("weight", "bias")):
            torch.testing.assert_close(target["ema"][name], tensor)
    head_name = "discriminator.head.weight"
    torch.testing.assert_close(target["method"][head_name], source["method"][head_name])
    assert "net.width=4" in train_tiny("init=source net.width=8", status=2).err


@without_evaluation
def test_cpu_only_torch_with_nvidia_gpu_logs_warning(gan_train, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    assert "CPU-only build" in gan_train(TINY_OVERRIDES, "steps=1").out


@without_evaluation
def test_out_of_memory_error_names_batch_size(train_tiny, monkeypatch):
    def allocate_too_much(*args, **kwargs):
        torch.empty(2**60, dtype=torch.uint8)

    monkeypatch.setattr(Trainer, "update_phase", allocate_too_much)
    assert "batch_size" in train_tiny("steps=1", status=1).err


@without_evaluation
def test_tensorboard_receives_scalars_and_grids(train_tiny):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train_tiny("steps=2 tensorboard=true out=run")
    events = EventAccumulator("run/tensorboard").Reload()
    assert events.Scalars("score")[-1].value == pytest.approx(read_result("run")["score"])
    assert events.Images("samples")[-1].step == 2
