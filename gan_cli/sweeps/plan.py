"""The schema of sweep.json, which stores everything that is needed to resume a sweep."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from gan_cli.config.overrides import OverrideValues
from gan_cli.config.raw_config import RawConfig
from gan_cli.runs.migrations import FORMAT_VERSION
from gan_cli.sweeps.paths import validate_job_directory


class _PlanModel(BaseModel):
    """The base class of the stored models. A field's alias is its key in sweep.json."""

    model_config = ConfigDict(populate_by_name=True, defer_build=True)


class PlannedJob(_PlanModel):
    """One job of a sweep, with a complete config that needs none of the user's YAML files."""

    overrides: OverrideValues
    raw_config: Annotated[RawConfig, Field(alias="settings")]
    # The job's config.yaml at the time that a resume changed `raw_config`.
    superseded_config: Annotated[RawConfig | None, Field(alias="replaces")] = None
    # Relative to the sweep directory. None names the directory by the job's index.
    directory: Annotated[
        Annotated[str, AfterValidator(validate_job_directory)] | None, Field(alias="folder")
    ] = None
    # In a search, jobs that differ only in their seed belong to one trial.
    trial_index: Annotated[int | None, Field(alias="trial")] = None
    # Maps a fraction of the run's duration to the cost above which the job is pruned there.
    pruning_thresholds: Annotated[dict[float, float] | None, Field(alias="bars")] = None

    def get_trial_index(self, job_index: int) -> int:
        """Return the index of this job's trial, which is `job_index` if the plan stores none."""
        return job_index if self.trial_index is None else self.trial_index


class SearchState(_PlanModel):
    """The state from which a search is replayed: its search space, sweeper and trial results."""

    fixed_overrides: Annotated[OverrideValues, Field(alias="fixed")]
    # Maps each searched key to its Hydra sweep expression.
    search_space: Annotated[dict[str, str], Field(alias="sweeps")]
    # Each trial runs on all seeds and reports their mean cost, so that a lucky seed cannot win.
    seeds: list[Any] | None = None
    trial_count: Annotated[int, Field(alias="trials")]
    prune: bool = False
    # The Hydra overrides that configure the sweeper.
    sweeper_args: Annotated[list[str], Field(alias="sweeper")]
    # The --config-dir and --config-name flags of the first launch, quoted for the shell.
    config_flags: Annotated[str, Field(alias="flags")]
    # The cost that each trial reported to the sweeper. None ranks as the worst.
    trial_costs: Annotated[list[float | None], Field(alias="told")]
    job_directory_pattern: Annotated[str | None, Field(alias="subdir")] = None


class SweepPlan(_PlanModel):
    """The contents of sweep.json, which only the launching process writes."""

    jobs: list[PlannedJob] = Field(default_factory=list)
    # The Hydra overrides that configure the launcher.
    launcher_args: Annotated[list[str], Field(alias="launcher")] = Field(default_factory=list)
    # The launcher keys that are unsafe to store, and must be passed again to resume.
    unsaved_launcher_keys: Annotated[list[str], Field(alias="unsaved")] = Field(
        default_factory=list
    )
    search: SearchState | None = None  # None for a grid sweep
    objective: str = "score"  # the metric to minimize or, with a minus sign, to maximize
    had_callbacks: bool = False
    format_version: Annotated[int, Field(alias="format")] = FORMAT_VERSION
