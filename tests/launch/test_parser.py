"""Tests of parse_command, which turns gan-train's arguments into a typed command."""

from pathlib import Path

import pytest

from gan_cli.launch.commands import PrintCompletion, PrintConfig, PrintHydraInfo
from gan_cli.launch.parser import parse_command
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.job import TrainJob
from gan_cli.sweeps.job import SweepJob
from gan_cli.utils.errors import UserError
from tests.helpers import compose_config, split_args

USER_EXPERIMENT = """\
# @package _global_
defaults:
  - override /model: wgan_gp
  - override /optim: sgd
minutes: 3
optim:
  lr: 1e-3
  d_lr: ${optim.lr}
"""


def parse_args(*args, default_overrides=None):
    return parse_command(split_args(*args), default_overrides)


def write_saved_run(name, overrides):
    """Write the files by which a run directory is recognized, and return its absolute path."""
    Path(name, "checkpoints").mkdir(parents=True)
    RunDirectory(Path(name)).write_config(compose_config(overrides))
    return Path(name).absolute()


def write_experiment(text):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/custom.yaml").write_text(f"# @package _global_\n{text}\n")


@pytest.mark.parametrize(
    ("args", "expected_type"),
    [
        ("out=run", TrainJob),
        ("-m seed=0,1 out=sweep", SweepJob),
        ("--cfg job", PrintConfig),
        ("--info defaults", PrintHydraInfo),
        ("-sc install=bash", PrintCompletion),
    ],
)
def test_parsing_writes_and_prints_nothing(capsys, args, expected_type):
    assert isinstance(parse_args(args), expected_type)
    assert not list(Path().iterdir())
    assert capsys.readouterr().out == ""


def test_output_directory_resolves_interpolations():
    job = parse_args("model=dcgan seed=3 out=runs/${model.name}_${seed}")
    assert job.output_directory == Path("runs/dcgan_3").absolute()
    assert job.resume_path is None


def test_sweep_output_splits_at_first_varying_segment():
    job = parse_args("-m model=dcgan seed=0,1 out=runs/${model.name}/seed${seed} objective=d_loss")
    assert job.output_directory == Path("runs/dcgan").absolute()
    assert job.job_directory_pattern == "seed${seed}"
    assert job.objective == "d_loss"


def test_default_overrides_rank_below_arguments_and_saved_config():
    default_overrides = {"seed": 5, "batch_size": 4}
    raw_config = parse_args("seed=1", default_overrides=default_overrides).raw_config
    assert (raw_config["seed"], raw_config["batch_size"]) == (1, 4)
    write_saved_run("run", "seed=2")
    assert parse_args("resume=run", default_overrides=default_overrides).raw_config["seed"] == 2


def test_resume_amends_saved_config():
    run_path = write_saved_run("run", "seed=2 steps=5")
    job = parse_args("resume=run steps=9 new_data=true")
    assert (job.resume_path, job.output_directory, job.allow_new_data) == (run_path, None, True)
    assert (job.raw_config["seed"], job.raw_config["steps"]) == (2, 9)
    with pytest.raises(UserError, match="init=RUN"):
        parse_args("resume=run steps=9,10")


def test_auto_resume_depends_on_contents_of_output_directory():
    assert parse_args("resume=auto out=run").resume_path is None
    run_path = write_saved_run("run", "seed=2")
    assert parse_args("resume=auto out=run").resume_path == run_path
    Path("sweep").mkdir()
    Path("sweep/sweep.json").touch()
    job = parse_args("resume=auto out=sweep")
    assert isinstance(job, SweepJob)
    assert job.resume_path == Path("sweep").absolute()


def test_experiment_can_request_a_sweep():
    write_experiment("hydra: {mode: MULTIRUN, sweeper: {params: {seed: '0,1', steps: '1,2'}}}")
    overrides = parse_args("--config-dir conf experiment=custom steps=3").overrides
    assert (overrides.values["seed"], overrides.values["steps"]) == ([0, 1], [3])
    assert list(overrides.sweep_expressions) == ["seed"]
    assert isinstance(parse_args("--config-dir conf experiment=custom --run"), TrainJob)


@pytest.mark.parametrize(
    ("args", "expected_sections"),
    [
        ("--cfg job", (False, True)),
        ("--cfg hydra", (True, False)),
        ("--cfg all", (True, True)),
        ("--cfg all --package optim", (False, True)),
        ("--cfg all --package hydra.run", (True, False)),
    ],
)
def test_cfg_flag_selects_hydra_and_job_configs(args, expected_sections):
    command = parse_args(args)
    assert (command.hydra_config is not None, command.job_config is not None) == expected_sections


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        ("--resolve", "requires --cfg"),
        ("--package optim", "requires --cfg"),
        ("--run --multirun", "mutually exclusive"),
        ("-m prune=true,false", "cannot be swept"),
        ("-m seed=0,1 --cfg job", "this is a sweep"),
        ("-m seed=0,1 hydra.run.dir=run", "no effect on a sweep"),
        ("-m seed=0,1 out=${seed}", "one directory"),
        ("out=first hydra.run.dir=second", "both set"),
        ("new_data=true", "resume=RUN"),
        ("new_data=3", "true or false"),
    ],
)
def test_invalid_launch_arguments_are_rejected(args, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_args(args)


def test_sweep_is_rejected_under_torchrun(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match="hydra/launcher="):
        parse_args("-m seed=0,1")


@pytest.mark.parametrize(
    ("encoding", "newline", "header"), [("utf-8", "\n", "---\n# 花\n"), ("utf-8-sig", "\r\n", "")]
)
def test_user_experiment_is_composed(encoding, newline, header):
    experiment_path = Path("我的 conf/experiment/custom.yaml")
    experiment_path.parent.mkdir(parents=True)
    experiment_path.write_text(header + USER_EXPERIMENT, encoding, newline=newline)
    raw_config = parse_args(["--config-dir", "我的 conf"], "experiment=custom").raw_config
    assert raw_config["loss"]["name"] == "wasserstein"
    assert raw_config["minutes"] == 3
    assert raw_config["optim"]["d_lr"] == 1e-3


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("stpes: 3", "Did you mean steps?"),
        ("net: {widht: 3}", "net.width"),
        ("data: {path: photos}", "data=folder"),
        ("model: gan", "override /model: gan"),
        ("", "is empty"),
        ("optim:", "no keys"),
        ("steps: [", "cannot be composed"),
        ("steps: ${nothing}", "nothing"),
    ],
)
def test_invalid_user_experiment_is_rejected(text, expected_message):
    write_experiment(text)
    with pytest.raises(UserError) as error_info:
        parse_args("--config-dir conf experiment=custom")
    assert expected_message in str(error_info.value)
