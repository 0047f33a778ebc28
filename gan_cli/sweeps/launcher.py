"""Launching a sweep's planned jobs, either sequentially or through one of Hydra's launchers."""

import functools
import json
import os
import re
from collections.abc import Iterable
from typing import Any

from hydra.core.plugins import Plugins
from omegaconf import DictConfig, OmegaConf

from gan_cli.config.callbacks import HydraCallbacks
from gan_cli.config.compose import Composer
from gan_cli.config.hydra_internals import create_hydra_context
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.sweeps.job import SweepJob
from gan_cli.sweeps.objective import find_jobs_to_relaunch
from gan_cli.sweeps.plan import SweepPlan
from gan_cli.sweeps.summary import refresh_summary
from gan_cli.sweeps.worker import WorkerTask, run_planned_job
from gan_cli.utils.errors import Interrupted
from gan_cli.utils.files import write_text
from gan_cli.utils.signals import handle_signals
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects

# A saved sweep is untrusted input, and some launcher settings import or execute code.
SAFE_LAUNCHER_ARG_PATTERN = re.compile(
    r"hydra/launcher=(joblib|submitit_local|submitit_slurm)"
    r"|hydra\.launcher\.[a-z]\w*=(-?[\d.]+|true|false|null)"
    r"|hydra\.launcher\.(partition|account|qos|constraint|gres|exclude|mem_per_gpu|mem_per_cpu"
    r"|name|comment|backend|prefer|require|max_nbytes|mmap_mode)='[\w .:,|&*+=@/()\[\]-]+'"
)
# With these overrides, Hydra configures no logging and writes no files of its own.
MINIMAL_HYDRA_ARGS = (
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
    "hydra.output_subdir=null",
    "hydra.sweep.dir=.",
    "hydra.sweep.subdir=.",
    "hydra.job.chdir=false",
    "hydra.job.name=gan-train",
)


def filter_safe_launcher_args(args: Iterable[str]) -> list[str]:
    """Return the launcher overrides in `args` that cannot import or execute code."""
    return [arg for arg in args if SAFE_LAUNCHER_ARG_PATTERN.fullmatch(arg)]


def save_launcher_config(plan: SweepPlan, composer: Composer, hydra_config: DictConfig) -> None:
    """Store in `plan` the overrides that restore the launcher of `hydra_config`.

    For a setting that is unsafe to restore, only the key is stored.
    """
    plan.launcher_args = []
    plan.unsaved_launcher_keys = []
    launcher_arg = f"hydra/launcher={hydra_config.runtime.choices['hydra/launcher']}"
    if not SAFE_LAUNCHER_ARG_PATTERN.fullmatch(launcher_arg):
        return
    plan.launcher_args.append(launcher_arg)
    default_config = composer.files.load(None, [launcher_arg]).hydra.launcher
    default_values = dict(default_config.items_ex(resolve=False))
    for name, value in hydra_config.launcher.items_ex(resolve=False):
        if value == default_values.get(name):
            continue
        key = f"hydra.launcher.{name!s}"
        value_text = repr(value) if isinstance(value, str) else json.dumps(value, default=str)
        arg = f"{key}={value_text}"
        if SAFE_LAUNCHER_ARG_PATTERN.fullmatch(arg):
            plan.launcher_args.append(arg)
        else:
            plan.unsaved_launcher_keys.append(key)
    plan.unsaved_launcher_keys.sort()


class SweepLauncher:
    """Runs planned jobs of `sweep` with the launcher that `hydra_config` selects."""

    def __init__(
        self,
        sweep: SweepDirectory,
        sweep_job: SweepJob,
        hydra_config: DictConfig,
        callbacks: HydraCallbacks,
        user_objects: UserObjects,
    ) -> None:
        self.sweep = sweep
        self.sweep_job = sweep_job
        self.hydra_config = hydra_config
        self.callbacks = callbacks
        self.user_objects = user_objects
        self.launcher_name: str = hydra_config.runtime.choices["hydra/launcher"]

    def launch_jobs(self, job_indices: list[int]) -> None:
        """Run the jobs at `job_indices` of the plan, and wait for all of them.

        A job's failure is recorded in the sweep directory. A stop signal raises Interrupted, and an
        objective that no job logs raises UserError.
        """
        self._launch_once(job_indices)
        if relaunched_indices := find_jobs_to_relaunch(self.sweep, job_indices):
            self._launch_once(relaunched_indices)

    def _launch_once(self, job_indices: list[int]) -> None:
        stop_path = self.sweep.stop_path
        stop_path.unlink(missing_ok=True)
        refresh_summary(self.sweep)
        if self.launcher_name == "basic":
            for job_index in job_indices:
                run_planned_job(self.sweep, job_index, self.callbacks, self.user_objects)
            return
        with handle_signals(lambda signal_number: write_text(stop_path, str(signal_number))):
            while job_indices and not stop_path.exists():
                for job_index in job_indices:
                    self.sweep.get_error_path(job_index).unlink(missing_ok=True)
                if self.launcher_name.startswith("submitit_"):
                    self._launch_with_submitit(job_indices)
                    break
                job_indices = self._launch_with_hydra(job_indices)
        if stop_path.exists():
            raise Interrupted(self.sweep.read_stop_signal())

    def create_launch_config(self) -> DictConfig:
        """Return a config for Hydra's launcher and sweeper, without any job settings.

        Workers read their config from the plan, so Hydra has to compose only a job's index.
        """
        config = self.sweep_job.composer.files.load(None, list(MINIMAL_HYDRA_ARGS))
        OmegaConf.set_struct(config, False)
        config.hydra.sweep.dir = str(self.sweep.path).replace("${", r"\${")
        config.hydra.launcher = self.hydra_config.launcher
        config.hydra.sweeper = self.hydra_config.sweeper
        return config

    def _launch_with_submitit(self, job_indices: list[int]) -> None:
        """Run each of `job_indices` in a separate submitit worker, and record workers' failures."""
        from gan_cli.sweeps import cluster

        cluster_name = self.launcher_name.removeprefix("submitit_")
        config = self.create_launch_config()
        launcher_options: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True)
        planned_jobs = self.sweep.read_plan().jobs
        devices = {planned_jobs[job_index].raw_config["device"] for job_index in job_indices}
        task = self._create_task(worker_count=len(job_indices) if cluster_name == "local" else 1)
        try:
            errors = cluster.submit_jobs(
                task,
                job_indices,
                cluster_name=cluster_name,
                launcher_options=launcher_options,
                devices=devices,
            )
        except Exception as error:  # the scheduler rejected the whole job array
            errors = dict.fromkeys(job_indices, str(error))
        self._record_worker_errors(errors)

    def _launch_with_hydra(self, job_indices: list[int]) -> list[int]:
        """Run `job_indices`, and return those to retry because a dead worker ended the pool."""
        config = self.create_launch_config()
        worker_count = 1
        user_objects = NO_USER_OBJECTS
        if self.launcher_name == "joblib":
            worker_count = _count_joblib_workers(config.hydra.launcher.n_jobs, len(job_indices))
            config.hydra.launcher.n_jobs = worker_count
            config.hydra.launcher.batch_size = "1"
            if worker_count == 1:  # joblib then runs the jobs in this process
                user_objects = self.user_objects
        task = self._create_task(worker_count, user_objects)
        task_function = functools.partial(_run_hydra_job, task)
        hydra_context = create_hydra_context(config)
        launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)
        try:
            launcher.launch([[f"+job={index}"] for index in job_indices], initial_job_idx=0)
        except Exception as error:
            jobs = self.sweep.read_jobs()
            retry_indices = [index for index in job_indices if jobs[index].status == "pending"]
            if len(retry_indices) == len(job_indices):  # no job started, so a retry would fail too
                retry_indices = []
            failed_indices = set(job_indices) - set(retry_indices)
            self._record_worker_errors(dict.fromkeys(failed_indices, str(error)))
            return retry_indices
        return []

    def _create_task(
        self, worker_count: int, user_objects: UserObjects = NO_USER_OBJECTS
    ) -> WorkerTask:
        return WorkerTask(
            sweep=self.sweep,
            sweep_id=self.sweep.get_or_create_id(),
            launcher_pid=os.getpid(),
            worker_count=worker_count,
            plugins=self.sweep_job.plugins,
            callback_configs=self.sweep_job.callbacks,
            user_objects=user_objects,
        )

    def _record_worker_errors(self, errors: dict[int, str]) -> None:
        """Write the error file of each job in `errors` whose worker wrote no final result."""
        jobs = self.sweep.read_jobs()
        for job_index, message in errors.items():
            if jobs[job_index].status in ("running", "pending"):
                first_line = message.strip().partition("\n")[0]
                error_path = self.sweep.get_error_path(job_index)
                write_text(error_path, f"The worker exited without a result: {first_line}")


def _count_joblib_workers(n_jobs: int, job_count: int) -> int:
    """Return the worker count for joblib's `n_jobs`, up to `job_count`. -1 means one per core."""
    if n_jobs <= 0:
        core_count = os.cpu_count() or 1
        n_jobs = max(1, core_count + 1 + n_jobs)
    return min(job_count, n_jobs)


def _run_hydra_job(task: WorkerTask, job_config: DictConfig) -> None:
    task(job_config.job)
