"""Tests of starting and resuming grid sweeps with the default launcher."""

import json
import math
import shutil
from pathlib import Path

import pytest

from gan_cli.sweeps.directory import resolve_run_path
from gan_cli.sweeps.ranking import rank_jobs
from tests.helpers import read_all_files, read_run_state, write_images
from tests.sweeps.helpers import read_jobs, read_summary_column

pytestmark = pytest.mark.usefixtures("weight_based_score")
without_reports = pytest.mark.usefixtures("no_reports")

SWEEP_EXPERIMENT = """\
# @package _global_
steps: 4
hydra:
  mode: MULTIRUN
  sweeper:
    params: {seed: 'range(3)'}
"""


def test_job_equals_single_run_and_table_groups_seeds(train_tiny):
    output = train_tiny("model=gan,wgan_gp -m seed=0,1 penalty.weight=3 steps=3 out=sweep").out
    train_tiny("model=wgan_gp seed=1 penalty.weight=3 steps=3 out=single")
    assert read_run_state("sweep/3") == read_run_state("single")
    assert read_summary_column("model") == ["gan", "gan", "wgan_gp", "wgan_gp"]
    assert read_summary_column("seed") == ["0", "1", "0", "1"]
    assert read_summary_column("penalty.weight") == ["", "", "3", "3"]
    scores = [float(score) for score in read_summary_column("score")]
    best_mean = min(sum(scores[:2]), sum(scores[2:])) / 2
    first_row = output[output.index("rank ") :].splitlines()[1].split()
    assert float(first_row[1]) == pytest.approx(best_mean, rel=1e-3)
    assert first_row[3] == "2/2"


def test_failed_jobs_are_reported_and_do_not_stop_the_sweep(train_tiny, at_step):
    at_step(1, lambda trainer: trainer.method.discriminator.head.weight.data.fill_(math.nan))
    errors = train_tiny("-m net.d_norm=none,batch,layer steps=2 out=sweep", status=1).err
    assert read_summary_column("status") == ["failed", "failed", "done"]
    assert "Job 0 (net.d_norm=none): d_loss became nan" in errors
    assert "Job 1 (net.d_norm=batch): A gradient penalty" in errors
    assert [path.name for path in Path("sweep").glob("*.refused.txt")] == ["1.refused.txt"]


@without_reports
def test_sweep_is_deleted_if_no_job_can_start(train_tiny):
    assert "device=cuda:99" in train_tiny("-m seed=0,1 device=cuda:99 out=sweep", status=2).err
    assert not Path("sweep").exists()


@without_reports
def test_interrupted_sweep_resumes_without_user_config_files(train_tiny, gan_train, at_step):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/custom.yaml").write_text(SWEEP_EXPERIMENT)
    train_tiny("--config-dir conf experiment=custom out=uninterrupted")
    at_step(4, lambda trainer: None)  # skips job 0
    at_step(2)
    output = train_tiny("--config-dir conf experiment=custom out=sweep", status=130).out
    assert "resume=sweep" in output
    assert read_summary_column("status") == ["done", "interrupted", "pending"]

    shutil.rmtree("conf")
    Path("outputs").mkdir()
    Path("sweep").rename("outputs/moved")
    finished_files = read_all_files("outputs/moved/0")
    gan_train("resume=latest")
    assert read_all_files("outputs/moved/0") == finished_files
    for index in range(3):
        assert read_run_state(f"outputs/moved/{index}") == read_run_state(f"uninterrupted/{index}")


@without_reports
def test_sweep_can_be_repeated_or_extended_but_keeps_its_axes(train_tiny, gan_train):
    args = "-m model=rpgan,dcgan steps=2 out=sweep resume=auto"
    train_tiny(args)
    assert "2 of 2 jobs are done" in train_tiny(args).out
    gan_train("resume=sweep steps=3")
    assert read_summary_column("step") == ["3", "3"]
    assert "cannot change" in gan_train("resume=sweep model=dcgan", status=2).err
    assert "net.width" in gan_train("resume=sweep net.width=9", status=2).err


def test_jobs_on_different_data_are_ranked_separately(train_tiny):
    write_images(Path("a"), 4)
    write_images(Path("b"), 4, seed=1)
    output = train_tiny("-m data=folder data.path=a,b seed=0,1 steps=1 out=sweep").out
    assert output.count("(judge ") == 2
    assert [len(groups) for groups in rank_jobs(read_jobs()).values()] == [1, 1]


@without_reports
@pytest.mark.parametrize(("objective", "select_best"), [("d_loss", min), ("-d_loss", max)])
def test_objective_selects_best_job(train_tiny, objective, select_best):
    train_tiny(f"-m loss=hinge,least_squares steps=1 objective={objective} out=sweep")
    best_job = select_best(read_jobs(), key=lambda job: job.run.read_metrics()[-1]["d_loss"])
    assert resolve_run_path(Path("sweep")) == best_job.run.path


@without_reports
def test_saved_launcher_args_cannot_execute_code(train_tiny, gan_train):
    train_tiny("-m seed=0 steps=1 out=sweep")
    plan = json.loads(Path("sweep/sweep.json").read_text())
    plan["launcher"] = ["hydra.launcher._target_=os.mkdir", "+hydra.launcher.path=executed"]
    Path("sweep/sweep.json").write_text(json.dumps(plan))
    gan_train("resume=sweep steps=2")
    assert read_summary_column("status") == ["done"]
    assert not Path("executed").exists()


@without_reports
def test_repeated_command_keeps_axis_that_an_override_would_reset(train_tiny):
    for step_count in (1, 2):
        train_tiny(
            f"-m optim.lr=1e-3 optim.d_lr=1e-4,4e-3 steps={step_count} out=sweep resume=auto"
        )
    assert [job.run.read_config()["optim"]["d_lr"] for job in read_jobs()] == [1e-4, 4e-3]


@without_reports
def test_interrupted_extension_applies_to_jobs_not_yet_restarted(train_tiny, gan_train, at_step):
    train_tiny("-m seed=0,1 steps=1 out=sweep")
    at_step(2)
    gan_train("resume=sweep steps=3", status=130)
    gan_train("resume=sweep")
    assert read_summary_column("step") == ["3", "3"]


@without_reports
def test_jobs_are_grouped_by_their_actual_learning_rate(train_tiny, gan_train, at_step):
    at_step(2, lambda trainer: None)  # skips job 0
    at_step(1)
    train_tiny("-m seed=0,1,2 optim.lr=1e-4 steps=2 out=sweep", status=130)
    output = gan_train("resume=sweep optim.lr=1e-2").out
    assert read_summary_column("optim.lr") == ["0.0001", "0.0001 then 0.01 from step 1", "0.01"]
    assert output.count(" 1/1 ") == 3


@without_reports
def test_summary_omits_learning_rate_that_no_job_used(train_tiny, gan_train):
    train_tiny("-m seed=0,1 optim.lr=1e-4 steps=1 out=sweep")
    for args in ("resume=sweep optim.lr=1e-2", "resume=sweep/0 steps=2", "resume=sweep"):
        gan_train(args)
        assert read_summary_column("optim.lr") == ["0.0001", "0.0001"]


def test_resuming_one_job_updates_the_sweep(train_tiny, gan_train):
    train_tiny("-m seed=0,1 steps=1 out=sweep")
    for args in ("resume=sweep/1 steps=3", "resume=sweep"):
        gan_train(args)
        assert read_summary_column("steps") == ["1", "3"]
        assert read_summary_column("step") == ["1", "3"]
        assert "steps=3" in Path("sweep/report.html").read_text()
