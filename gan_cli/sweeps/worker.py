"""Running one planned job of a sweep, in the launching process or in a launcher's worker."""

import contextlib
import itertools
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from filelock import FileLock, Timeout

from gan_cli.config.callbacks import HydraCallbacks
from gan_cli.config.plugins import import_plugins
from gan_cli.metrics.objective import Pruning
from gan_cli.runs.job import SweepMember, TrainJob
from gan_cli.sweeps.directory import JobRecord, SweepDirectory
from gan_cli.sweeps.objective import is_objective_logged
from gan_cli.sweeps.plan import SweepPlan
from gan_cli.sweeps.ranking import find_varying_keys, format_job_label
from gan_cli.sweeps.summary import refresh_summary
from gan_cli.utils.errors import GanError, Interrupted
from gan_cli.utils.files import guard_directory, write_text
from gan_cli.utils.log import configure_console, logger
from gan_cli.utils.signals import handle_signals, raise_interrupted
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects

STOP_POLL_INTERVAL_SECONDS = 0.5  # the sweep directory may be on a network file system


def run_planned_job(
    sweep: SweepDirectory,
    job_index: int,
    callbacks: HydraCallbacks,
    user_objects: UserObjects,
    *,
    worker_index: int = 0,
    worker_count: int = 1,
    get_stop_signal: Callable[[], int] | None = None,
) -> None:
    """Start or resume job `job_index`. A failure is logged and recorded instead of raised.

    `TrainJob` describes the keyword arguments.
    """
    from gan_cli.training.run import run_training

    error_path = sweep.get_error_path(job_index)
    error_path.unlink(missing_ok=True)
    plan = sweep.read_plan()
    jobs = sweep.read_jobs()
    label = format_job_label(jobs[job_index], _get_label_keys(plan, jobs))
    logger.info(f"\nJob {job_index} ({_format_progress(plan, job_index)}): {label}")

    run = jobs[job_index].run
    thresholds = plan.jobs[job_index].pruning_thresholds
    train_job = TrainJob(
        sweep.get_job_config(job_index),
        output_directory=run.path,
        resume_path=run.path if run.exists else None,
        hide_commands=True,
        worker_index=worker_index,
        worker_count=worker_count,
        get_stop_signal=get_stop_signal,
        on_start=callbacks.notify_job_start,
        sweep_member=SweepMember(sweep_directory=sweep.path, job_index=job_index, label=label),
        pruning=None if thresholds is None else Pruning(jobs[job_index].objective, thresholds),
        required_metric=None if is_objective_logged(jobs) else jobs[job_index].objective.name,
    )
    previous_result = run.read_result()
    try:
        with callbacks.wrap_job(train_job.raw_config, is_single_run=False):
            run_training(train_job, user_objects)
    except Exception as error:
        details = error if isinstance(error, GanError) else traceback.format_exc()
        logger.error(f"Job {job_index} failed: {details}")
        has_recorded_failure = (
            run.read_status() == "failed" and run.read_result() != previous_result
        )
        if not has_recorded_failure:
            with contextlib.suppress(OSError):
                write_text(error_path, str(error))
    finally:
        refresh_summary(sweep)


def _get_label_keys(plan: SweepPlan, jobs: list[JobRecord]) -> list[str]:
    """Return the override keys for job labels: the searched keys, or those that vary in `jobs`."""
    if plan.search is None:
        return find_varying_keys(jobs)
    keys = list(plan.search.search_space)
    if plan.search.seeds:
        keys.append("seed")
    return keys


def _format_progress(plan: SweepPlan, job_index: int) -> str:
    if plan.search is None:
        return f"{job_index + 1} of {len(plan.jobs)}"
    trial_index = plan.jobs[job_index].get_trial_index(job_index)
    return f"trial {trial_index + 1} of {plan.search.trial_count}"


@dataclass(frozen=True, kw_only=True)
class WorkerTask:
    """The picklable callable that a launcher's worker calls with the index of a job."""

    sweep: SweepDirectory
    sweep_id: str  # detects that another sweep has replaced the directory
    launcher_pid: int
    worker_count: int = 1  # the number of jobs that share the worker's machine
    plugins: list[str] = field(default_factory=list)
    callback_configs: dict[str, Any] = field(default_factory=dict)
    user_objects: UserObjects = NO_USER_OBJECTS

    def __call__(self, job_index: int) -> None:
        if self.sweep.stop_path.exists() or not self._is_same_sweep():
            return
        if os.getpid() != self.launcher_pid:
            configure_console(prefix=f"[job {job_index}] ")
            # Ctrl-C also reaches idle workers. If one of them died, joblib would kill all the
            # others, even while they save a checkpoint.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        import_plugins(self.plugins)
        stop_poller = _StopFilePoller(self.sweep)
        with (
            guard_directory(self.sweep.path, self._is_same_sweep),
            _acquire_worker_index(self.sweep) as worker_index,
            _defer_requeue() as get_requeue_signal,
            contextlib.suppress(Interrupted),
            handle_signals(raise_interrupted),
        ):
            run_planned_job(
                self.sweep,
                job_index,
                HydraCallbacks(self.callback_configs),
                self.user_objects,
                worker_index=worker_index if self.worker_count > 1 else 0,
                worker_count=self.worker_count,
                get_stop_signal=lambda: get_requeue_signal() or stop_poller.poll_signal(),
            )

    def _is_same_sweep(self) -> bool:
        return self.sweep.read_id() == self.sweep_id


class _StopFilePoller:
    """Reads a sweep's stop file at most once in STOP_POLL_INTERVAL_SECONDS."""

    def __init__(self, sweep: SweepDirectory) -> None:
        self._sweep = sweep
        self._last_poll_time = 0.0

    def poll_signal(self) -> int:
        """Return the requested stop signal, or 0 if there is none or no poll is due."""
        if time.monotonic() - self._last_poll_time < STOP_POLL_INTERVAL_SECONDS:
            return 0
        self._last_poll_time = time.monotonic()
        return self._sweep.read_stop_signal()


@contextlib.contextmanager
def _defer_requeue() -> Iterator[Callable[[], int]]:
    """Defer submitit's SIGUSR2 handler until the block has saved its checkpoint and ended.

    That handler requeues the job and exits. The yielded function returns the number of the
    received signal, or 0 if there is none.
    """
    requeue_signal = getattr(signal, "SIGUSR2", None)  # Windows has no SIGUSR2
    requeue_handler = signal.getsignal(requeue_signal) if requeue_signal else None
    if requeue_signal is None or not callable(requeue_handler):
        yield lambda: 0
        return
    received_signals: list[int] = []
    with handle_signals(received_signals.append, [requeue_signal]):
        yield lambda: received_signals[0] if received_signals else 0
    if received_signals:
        requeue_handler(received_signals[0], None)


@contextlib.contextmanager
def _acquire_worker_index(sweep: SweepDirectory) -> Iterator[int]:
    """Lock and yield the lowest free worker index of `sweep`, which selects the job's GPU."""
    for worker_index in itertools.count():
        lock = FileLock(sweep.path / f".slot{worker_index}.lock", timeout=0)
        with contextlib.suppress(Timeout):
            lock.acquire()
            break
    try:
        yield worker_index
    finally:
        lock.release()
