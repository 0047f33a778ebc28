"""Running a hyperparameter search, in which Optuna proposes each trial from the earlier results.

A search is resumed by replay: given the same seed and the recorded costs, the sweeper proposes the
same trials again, and then continues with new ones.
"""

import functools
import math
import statistics
import warnings
from collections.abc import Sequence
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus

from gan_cli.config.compose import Composer
from gan_cli.config.hydra_internals import create_hydra_context
from gan_cli.config.overrides import OverrideValues, parse_overrides
from gan_cli.metrics.objective import RUNGS, Objective
from gan_cli.runs.records import MetricsRecord
from gan_cli.sweeps.directory import JobRecord
from gan_cli.sweeps.launcher import SweepLauncher
from gan_cli.sweeps.paths import resolve_job_directory
from gan_cli.sweeps.plan import SweepPlan
from gan_cli.sweeps.planning import JobPlanner, list_job_directories
from gan_cli.utils.errors import UserError, suggest_names

MIN_FINISHED_JOBS_FOR_PRUNING = 2


def run_search(plan: SweepPlan, composer: Composer, launcher: SweepLauncher) -> None:
    """Replay the recorded trials of `plan.search`, then plan and run the remaining ones."""
    assert plan.search is not None
    config = launcher.create_launch_config()
    is_maximized = Objective(plan.objective).sign < 0
    config.hydra.sweeper.direction = "maximize" if is_maximized else "minimize"
    config.hydra.sweeper.params = None  # the search space already includes them
    # The sweeper never calls `task_function`, because _TrialLauncher replaces its launcher.
    sweeper: Any = Plugins.instance().instantiate_sweeper(
        hydra_context=create_hydra_context(config), task_function=print, config=config
    )
    sweeper.sweeper.launcher = _TrialLauncher(plan, composer, launcher)
    search_args = [f"{key}={expression}" for key, expression in plan.search.search_space.items()]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="optuna|hydra_plugins")
        sweeper.sweep(search_args)


def compute_pruning_thresholds(
    finished_records: Sequence[MetricsRecord], objective: Objective
) -> dict[float, float]:
    """Return the median cost of `objective` in `finished_records` at each rung.

    This is the median stopping rule of Golovin et al. (2017). A rung is omitted until
    MIN_FINISHED_JOBS_FOR_PRUNING costs have been recorded at it.
    """
    thresholds = {}
    for rung in RUNGS:
        rung_records = [record for record in finished_records if record.get("rung") == rung]
        costs = [cost for cost in map(objective.compute_cost, rung_records) if cost is not None]
        if len(costs) >= MIN_FINISHED_JOBS_FOR_PRUNING:
            thresholds[rung] = statistics.median(costs)
    return thresholds


def compute_trial_cost(jobs: Sequence[JobRecord]) -> float | None:
    """Return the mean cost of a trial's `jobs`, or None if any failed, was pruned or memorizes."""
    if any(job.status == "done" and job.cost is None for job in jobs):
        name = jobs[0].objective.name
        logged_names = {key for record in jobs[0].run.read_metrics() for key in record}
        raise UserError(f"These runs do not log {name}. {suggest_names(name, logged_names)}")
    costs = [job.cost for job in jobs if job.cost is not None and not job.is_memorizing]
    return statistics.fmean(costs) if len(costs) == len(jobs) else None


class _TrialLauncher:
    """A replacement for the sweeper's launcher, which plans and runs the proposed trials."""

    def __init__(self, plan: SweepPlan, composer: Composer, launcher: SweepLauncher) -> None:
        assert plan.search is not None
        self.plan = plan
        self.search = plan.search
        self.objective = Objective(plan.objective)
        self.composer = composer
        self.launcher = launcher
        self.sweep = launcher.sweep

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        """Return a JobReturn for each trial of `job_overrides`, running those without a saved cost.

        This implements Hydra's Launcher.launch, whose jobs are trials here.
        """
        trial_args = dict(enumerate(job_overrides, start=initial_job_idx))
        new_trials = {
            trial_index: parse_overrides(list(args)).get_fixed_values()
            for trial_index, args in trial_args.items()
            if trial_index >= len(self.search.trial_costs)
        }
        if new_trials:
            self._run_trials(new_trials)
        job_returns = []
        for trial_index in trial_args:
            cost = self.search.trial_costs[trial_index]
            value = self.objective.sign * (math.inf if cost is None else cost)
            job_returns.append(JobReturn(status=JobStatus.COMPLETED, _return_value=value))
        return job_returns

    def _run_trials(self, trials: dict[int, OverrideValues]) -> None:
        """Run `trials`, which map a trial index to its proposed overrides, and record their costs.

        Only a trial's first seed can be pruned. The other seeds run if that job finishes. Jobs that
        an interrupted launch has already planned are not planned again.
        """
        seed_overrides = [{"seed": seed} for seed in self.search.seeds or []] or [{}]
        thresholds = self._compute_thresholds() if self.search.prune else None
        first_seed_indices = [
            self._plan_job(trial_index, overrides | seed_overrides[0], thresholds)
            for trial_index, overrides in trials.items()
            if not self._read_trial_jobs(trial_index)
        ]
        self._launch_jobs(first_seed_indices)

        other_seed_indices = []
        for trial_index, overrides in trials.items():
            trial_jobs = self._read_trial_jobs(trial_index)
            if trial_jobs[0].status == "done":
                for seed_override in seed_overrides[len(trial_jobs) :]:
                    job_index = self._plan_job(trial_index, overrides | seed_override)
                    other_seed_indices.append(job_index)
        self._launch_jobs(other_seed_indices)

        for trial_index in trials:
            self.search.trial_costs.append(compute_trial_cost(self._read_trial_jobs(trial_index)))
        self.sweep.write_plan(self.plan)

    def _plan_job(
        self,
        trial_index: int,
        trial_overrides: OverrideValues,
        pruning_thresholds: dict[float, float] | None = None,
    ) -> int:
        """Append a job of trial `trial_index` to the plan in memory, and return the job's index."""
        job_index = len(self.plan.jobs)
        overrides = self.search.fixed_overrides | trial_overrides
        compose_config = functools.partial(self.composer.compose_config, job_index=job_index)
        job = JobPlanner().plan_job(compose_config, overrides)
        job.directory = resolve_job_directory(
            self.composer,
            self.search.job_directory_pattern,
            overrides=overrides,
            job_index=job_index,
            existing_directories=list_job_directories(self.plan.jobs),
        )
        job.trial_index = trial_index
        job.pruning_thresholds = pruning_thresholds
        self.plan.jobs.append(job)
        return job_index

    def _launch_jobs(self, job_indices: list[int]) -> None:
        if job_indices:
            self.sweep.write_plan(self.plan)
            self.launcher.launch_jobs(job_indices)

    def _read_trial_jobs(self, trial_index: int) -> list[JobRecord]:
        """Return the jobs of trial `trial_index` that the saved plan contains."""
        return [
            job
            for job in self.sweep.read_jobs()
            if self.plan.jobs[job.index].get_trial_index(job.index) == trial_index
        ]

    def _compute_thresholds(self) -> dict[float, float]:
        finished_jobs = [job for job in self.sweep.read_jobs() if job.status == "done"]
        records = [record for job in finished_jobs for record in job.run.read_metrics()]
        return compute_pruning_thresholds(records, self.objective)
