"""Creating the saved state of a hyperparameter search, and amending it on a resume."""

import re
from collections.abc import Iterable
from typing import Any

from omegaconf import DictConfig

from gan_cli.config.compose import Composer
from gan_cli.config.overrides import Overrides, OverrideValues
from gan_cli.config.schema import DURATION_KEYS
from gan_cli.sweeps.job import SweepJob
from gan_cli.sweeps.plan import SearchState
from gan_cli.sweeps.planning import JobPlanner
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_command

# A saved search is untrusted input, so only settings that cannot execute code are restored.
SAFE_SWEEPER_ARG_PATTERN = re.compile(
    r"hydra/sweeper=optuna"
    r"|hydra/sweeper/sampler=\w+"
    r"|hydra\.sweeper\.(sampler\.)?[a-z]\w*=([\d.]+|True|False)"
)
# This matches any interpolation other than ${key}, ${now:...} and ${hydra:...}.
UNSAFE_INTERPOLATION_PATTERN = re.compile(r"\$\{(?!(?:[\w.]+\}|now:|hydra:))")
MAX_SEED_COUNT = 100
MAX_VALIDATED_VALUES_PER_KEY = 20


def filter_safe_sweeper_args(args: Iterable[str]) -> list[str]:
    """Return the sweeper overrides in `args` that cannot import or execute code."""
    return [arg for arg in args if SAFE_SWEEPER_ARG_PATTERN.fullmatch(arg)]


def create_search_state(job: SweepJob, hydra_config: DictConfig) -> SearchState:
    """Validate the search space of `job`, and return the initial state of its search.

    An unset sampler seed is set to 0 in `hydra_config`, so that a resume can replay the search.
    """
    overrides = job.overrides
    sweeper_name = hydra_config.runtime.choices["hydra/sweeper"]
    if sweeper_name != "optuna":
        raise UserError(f"hydra/sweeper={sweeper_name} is not supported. Use basic or optuna.")
    search_space = dict(overrides.sweep_expressions)
    search_space.pop("seed", None)
    if not search_space:
        raise UserError(
            'There is nothing to search. Add a range such as "optim.lr=interval(1e-4,4e-3)".'
        )
    seeds = overrides.values["seed"] if "seed" in overrides.sweep_expressions else None
    if seeds is not None and not 0 < len(seeds) <= MAX_SEED_COUNT:
        raise UserError(
            f"Each trial runs on every seed, so seed must list at most {MAX_SEED_COUNT} values, "
            "as in seed=0,1,2."
        )
    _validate_search_space(job.composer, overrides)

    if hydra_config.sweeper.sampler.get("seed", 0) is None:
        hydra_config.sweeper.sampler.seed = 0
    return SearchState(
        fixed_overrides=overrides.get_fixed_values(),
        search_space=search_space,
        seeds=seeds,
        trial_count=hydra_config.sweeper.n_trials,
        prune=True,
        sweeper_args=_format_sweeper_args(hydra_config),
        config_flags=job.composer.files.cli_flags,
        trial_costs=[],
        job_directory_pattern=job.job_directory_pattern,
    )


def _validate_search_space(composer: Composer, overrides: Overrides) -> None:
    """Raise UserError if a swept value or an interval bound in `overrides` is invalid.

    At most MAX_VALIDATED_VALUES_PER_KEY values of each key are checked.
    """
    candidates = {}
    for key, expression in overrides.sweep_expressions.items():
        candidates[key] = overrides.values[key][:MAX_VALIDATED_VALUES_PER_KEY]
        if not candidates[key]:
            interval: Any = composer.files.parser.parse_override(f"{key}={expression}").value()
            candidates[key] = [interval.start, interval.end]
    base_values = overrides.get_fixed_values()
    base_values |= {key: values[0] for key, values in candidates.items()}
    planner = JobPlanner()
    for key, values in candidates.items():
        for value in values:
            planner.plan_job(composer.compose_config, base_values | {key: value})
    planner.check_overrides_applied()


def _format_sweeper_args(hydra_config: DictConfig) -> list[str]:
    """Return the safe overrides that restore the sweeper and sampler of `hydra_config`."""
    sweeper = hydra_config.sweeper
    args = [
        "hydra/sweeper=optuna",
        f"hydra/sweeper/sampler={hydra_config.runtime.choices['hydra/sweeper/sampler']}",
        f"hydra.sweeper.n_trials={sweeper.n_trials}",
        f"hydra.sweeper.n_jobs={sweeper.n_jobs}",
    ]
    args += [f"hydra.sweeper.sampler.{key}={value}" for key, value in sweeper.sampler.items()]
    return filter_safe_sweeper_args(args)


def amend_search_state(search: SearchState, job: SweepJob, hydra_config: DictConfig) -> None:
    """Apply the overrides of a resume to `search` in place, for the trials not yet planned."""
    if search.config_flags and not job.composer.files.cli_flags:
        raise UserError(
            "The remaining trials of this search use YAML files, which are read only on request. "
            f"Add: {search.config_flags}"
        )
    overrides = job.overrides.get_fixed_values()
    _check_saved_interpolations(search, overrides)
    search.fixed_overrides.pop("plugins", None)
    if any(key in overrides for key in DURATION_KEYS):
        for key in DURATION_KEYS:
            search.fixed_overrides.pop(key, None)
    search.fixed_overrides |= overrides
    search.sweeper_args = _format_sweeper_args(hydra_config)
    search.trial_count = hydra_config.sweeper.n_trials


def _check_saved_interpolations(search: SearchState, overrides: OverrideValues) -> None:
    """Raise UserError for a saved value that calls a resolver, unless `overrides` set its key.

    A saved search is untrusted input, and ${oc.env:...} would read this machine's secrets.
    """
    saved_values = search.fixed_overrides | search.search_space
    saved_values["hydra.sweep.subdir"] = search.job_directory_pattern
    for key, value in saved_values.items():
        if key not in overrides and UNSAFE_INTERPOLATION_PATTERN.search(str(value)):
            arg = format_command(f"{key}={value}")
            raise UserError(
                f"The saved value of {key} calls a resolver, which runs only on request. If you "
                f"trust it, add: {arg}"
            )
