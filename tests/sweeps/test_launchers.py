"""Tests of sweeps that run through the joblib and submitit launchers."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest
import submitit

from gan_cli.sweeps import cluster
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.sweeps.worker import WorkerTask
from gan_cli.utils.errors import DirectoryLostError
from tests.helpers import (
    TINY_OVERRIDES,
    has_logged_step,
    read_all_files,
    read_run_state,
    start_process,
    wait_until,
)
from tests.sweeps.helpers import read_summary_column

requires_posix = pytest.mark.skipif(os.name != "posix", reason="The test sends POSIX signals.")

pytestmark = pytest.mark.unpatched


@requires_posix
def test_joblib_jobs_share_cores_stop_on_signal_and_resume(train_tiny):
    args = "model=dcgan device=cpu steps=150 every.log=1 every.eval=0 every.sample=0"
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    process = start_process(
        TINY_OVERRIDES,
        args,
        "-m seed=0,1,2 out=sweep hydra/launcher=joblib hydra.launcher.n_jobs=2",
        env=environment,
    )
    wait_until(lambda: has_logged_step("sweep/0") and has_logged_step("sweep/1"), process)
    process.terminate()
    output, _ = process.communicate()
    assert process.returncode == 143, output
    assert f"({max(1, os.cpu_count() // 2)} thread" in output
    assert "interrupted" in read_summary_column("status")
    assert "running" not in read_summary_column("status")

    output, _ = start_process("resume=sweep").communicate()
    assert "[job 2]" in output
    assert read_summary_column("status") == ["done"] * 3
    if os.cpu_count() < 4:  # otherwise the workers had more threads than this process
        train_tiny(args, "seed=1 out=single")
        assert read_run_state("sweep/1") == read_run_state("single")


@requires_posix
def test_requeued_submitit_job_resumes_exactly(train_tiny):
    args = "model=dcgan device=cpu steps=100 every.log=1 every.eval=0 every.sample=0"
    process = start_process(
        TINY_OVERRIDES, args, "-m seed=0 hydra/launcher=submitit_local out=sweep"
    )
    wait_until(lambda: has_logged_step("sweep/0"), process)
    descendants = psutil.Process(process.pid).children(recursive=True)
    (worker,) = [child for child in descendants if "submitit.core._submit" in child.cmdline()]
    worker.send_signal(signal.SIGUSR2)  # Slurm sends this signal before a job's time limit
    output, _ = process.communicate()
    assert process.returncode == 0, output
    assert "Resuming at step" in Path("sweep/0/train.log").read_text()
    train_tiny(args, "out=single")
    assert read_run_state("sweep/0") == read_run_state("single")


@requires_posix
def test_dead_submitit_worker_fails_only_its_own_job(train_tiny, monkeypatch):
    marker_path = Path("death_detected").absolute()
    running_result = {"status": "running", "step": 1, "seconds": 1.0, "judge": "patches"}
    running_result |= {"score": None, "best_score": None, "best_step": None, "measures": {}}
    submit_jobs = cluster.submit_jobs
    get_exception = submitit.Job.exception

    def submit_jobs_with_failure(task, job_indices, **options):
        def run_or_die(job_index):
            """Kill job 0's worker, and delay job 1 until the launcher has detected that."""
            if job_index == 0:
                (task.sweep.path / "0").mkdir()
                (task.sweep.path / "0/result.json").write_text(json.dumps(running_result))
                os.kill(os.getpid(), signal.SIGKILL)
            deadline = time.monotonic() + 60
            while not marker_path.exists():
                assert time.monotonic() < deadline
                time.sleep(0.05)
            task(job_index)

        return submit_jobs(run_or_die, job_indices, **options)

    def get_exception_and_notify(job):
        job._results_timeout_s = 1  # by default, submitit waits 15 s for a dead worker's result
        error = get_exception(job)
        marker_path.touch()
        return error

    monkeypatch.setattr(cluster, "submit_jobs", submit_jobs_with_failure)
    monkeypatch.setattr(submitit.Job, "exception", get_exception_and_notify)
    errors = train_tiny(
        "-m model=dcgan seed=0,1 steps=1 hydra/launcher=submitit_local out=sweep", status=1
    ).err
    assert read_summary_column("status") == ["failed", "done"]
    assert "Job 0 (seed=0): The worker exited without a result" in errors


@requires_posix
def test_worker_does_not_write_to_sweep_that_replaced_its_directory(
    train_tiny, at_step, no_evaluation
):
    for name in ("sweep", "other"):
        train_tiny(f"-m seed=0 steps=2 out={name}")
    expected_files = read_all_files("other")
    shutil.rmtree("sweep/0")
    sweep = SweepDirectory(Path("sweep").absolute())
    task = WorkerTask(sweep=sweep, sweep_id=sweep.get_or_create_id(), launcher_pid=os.getpid())

    def replace_directory(trainer):
        shutil.rmtree("sweep")
        Path("other").rename("sweep")

    at_step(1, replace_directory)
    with pytest.raises(DirectoryLostError):
        task(0)
    Path("sweep").rename("other")
    assert read_all_files("other") == expected_files


@pytest.mark.usefixtures("no_evaluation", "no_reports")
def test_resume_restores_safe_slurm_options_and_requires_the_others(
    train_tiny, gan_train, monkeypatch
):
    submitted_options = []

    def run_first_job_only(task, job_indices, *, launcher_options, **options):
        submitted_options.append(launcher_options)
        task(job_indices[0])
        return dict.fromkeys(job_indices[1:], "canceled")

    monkeypatch.setattr(cluster, "submit_jobs", run_first_job_only)
    safe_options = {"constraint": "a100|h100", "exclude": "gpu[01-04]", "mem_per_gpu": "16G"}
    safe_args = [f"hydra.launcher.{name}='{value}'" for name, value in safe_options.items()]
    unsafe_args = ["hydra.launcher.setup=['module load cuda']"]
    sweep_args = "-m seed=0,1 steps=1 hydra/launcher=submitit_slurm out=sweep"
    train_tiny(sweep_args, safe_args, unsafe_args, status=1)
    assert "hydra.launcher.setup" in gan_train("resume=sweep", status=2).err
    gan_train("resume=sweep", unsafe_args)
    assert submitted_options[1] == submitted_options[0]
    assert safe_options.items() <= submitted_options[1].items()


@pytest.mark.parametrize(
    ("launcher_options", "device", "expected_gpu_count"),
    [
        ({}, "cuda", 1),
        ({"partition": "gpu"}, "auto", 1),
        ({"partition": "gpu"}, "cpu", None),
        ({"partition": "cpu"}, "auto", None),
        ({"gres": "gpu:2"}, "cuda", None),
    ],
)
def test_slurm_job_requests_gpu_when_needed(
    monkeypatch, launcher_options, device, expected_gpu_count
):
    monkeypatch.setattr(cluster, "_is_gpu_partition", lambda partition: partition == "gpu")
    gpu_options = cluster.get_gpu_options("slurm", launcher_options, {device})
    assert gpu_options.get("gpus_per_node") == expected_gpu_count


def test_local_workers_get_all_visible_gpus(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    expected_options = {"gpus_per_node": 2, "visible_gpus": (3, 5)}
    assert cluster.get_gpu_options("local", {}, {"auto"}) == expected_options
