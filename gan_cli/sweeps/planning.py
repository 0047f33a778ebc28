"""Composing and validating the config of every job before the first one starts."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable

from gan_cli.config.compose import Composer
from gan_cli.config.overrides import MAX_SWEEP_JOBS, Overrides, OverrideValues
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.suggestions import NoEffectError
from gan_cli.sweeps.paths import resolve_job_directory
from gan_cli.sweeps.plan import PlannedJob
from gan_cli.utils.errors import UserError


class JobPlanner:
    """Plans the jobs of one sweep, in which an override needs to affect only some of the jobs."""

    def __init__(self) -> None:
        self._applied_keys: set[str] = set()
        self._no_effect_errors: dict[str, NoEffectError] = {}

    def plan_job(
        self, compose_config: Callable[[OverrideValues], RawConfig], overrides: OverrideValues
    ) -> PlannedJob:
        """Return a job with the config `compose_config(overrides)`.

        Overrides that have no effect on this job are dropped.
        """
        overrides = dict(overrides)
        while True:
            try:
                raw_config = compose_config(overrides)
                break
            except NoEffectError as error:
                if error.key not in overrides:
                    raise
                self._no_effect_errors[error.key] = error
                del overrides[error.key]
        overrides.pop("plugins", None)
        self._applied_keys.update(overrides)
        return PlannedJob(overrides=overrides, raw_config=raw_config)

    def check_overrides_applied(self) -> None:
        """Raise NoEffectError for an override that has no effect on any planned job."""
        for key, error in self._no_effect_errors.items():
            if key not in self._applied_keys:
                raise error


def list_job_directories(jobs: Iterable[PlannedJob]) -> list[str]:
    """Return the directories of those `jobs` that are not named by their index."""
    return [job.directory for job in jobs if job.directory]


def plan_grid(
    composer: Composer, overrides: Overrides, job_directory_pattern: str | None
) -> list[PlannedJob]:
    """Return one job for each distinct combination of the values in `overrides`."""
    _validate_grid(overrides)
    planner = JobPlanner()
    # Dropping an override that has no effect can make two combinations equal.
    jobs_by_overrides: dict[str, PlannedJob] = {}
    for combination in itertools.product(*overrides.values.values()):
        job_index = len(jobs_by_overrides)
        job_values = dict(zip(overrides.values, combination, strict=True))
        compose_config = functools.partial(composer.compose_config, job_index=job_index)
        job = planner.plan_job(compose_config, job_values)
        applied_values = {
            key: value
            for key, value in job_values.items()
            if key in job.overrides or key == "plugins"
        }
        job.directory = resolve_job_directory(
            composer,
            job_directory_pattern,
            overrides=applied_values,
            job_index=job_index,
            existing_directories=list_job_directories(jobs_by_overrides.values()),
        )
        jobs_by_overrides.setdefault(repr(job.overrides), job)
    planner.check_overrides_applied()
    return list(jobs_by_overrides.values())


def _validate_grid(overrides: Overrides) -> None:
    """Raise UserError unless `overrides` describe a finite grid of at most MAX_SWEEP_JOBS jobs."""
    for key, values in overrides.values.items():
        if not values:
            raise UserError(
                f"{key}={overrides.sweep_expressions[key]} has no list of values for a grid sweep. "
                "An interval requires hydra/sweeper=optuna."
            )
    if math.prod(map(len, overrides.values.values())) > MAX_SWEEP_JOBS:
        raise UserError(f"A sweep can have at most {MAX_SWEEP_JOBS:,} jobs. Sweep fewer values.")
