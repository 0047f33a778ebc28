"""The description of a sweep to start or resume, as parsed from the command line."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from gan_cli.config.compose import Composer
from gan_cli.config.overrides import Overrides


@dataclass(frozen=True, kw_only=True)
class SweepJob:
    """A request to start a sweep or, if `resume_path` is set, to resume one."""

    composer: Composer
    overrides: Overrides
    hydra_config: DictConfig | None = None  # selects the launcher and sweeper of a new sweep
    output_directory: Path | None = None
    job_directory_pattern: str | None = None  # None names each job's directory by its index
    resume_path: Path | None = None
    objective: str | None = None  # None keeps the plan's value
    prune: bool | None = None  # None keeps the plan's value
    callbacks: dict[str, Any] = field(default_factory=dict)  # hydra.callbacks, resolved

    @property
    def plugins(self) -> list[str]:
        """The plug-ins named by plugins=, and those that `_target_` keys have imported so far."""
        return self.overrides.get_fixed_values().get("plugins", []) + self.composer.target_plugins
