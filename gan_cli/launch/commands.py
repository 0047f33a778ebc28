"""The typed commands that a gan-train command line is parsed into."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gan_cli.config.config_files import ConfigFiles
from gan_cli.config.raw_config import RawConfig
from gan_cli.runs.job import TrainJob

if TYPE_CHECKING:  # a single run does not import the sweeps package
    from gan_cli.sweeps.job import SweepJob


@dataclass(frozen=True)
class PrintConfig:
    """The --cfg command, which prints Hydra's config, the job's config, or both."""

    hydra_config: dict[str, Any] | None = None
    job_config: RawConfig | None = None
    resolve: bool = False  # whether to replace the auto values of `job_config`
    package: str | None = None  # the dotted key of the only section to print


@dataclass(frozen=True)
class PrintHydraInfo:
    """The --info command, which prints Hydra's diagnostics on `topic` for the overrides `args`."""

    files: ConfigFiles
    topic: str
    args: list[str]


@dataclass(frozen=True)
class PrintCompletion:
    """The --shell-completion command, which prints a shell script or completion candidates."""

    args: list[str]


type PrintCommand = PrintConfig | PrintHydraInfo | PrintCompletion
type Command = PrintCommand | TrainJob | SweepJob
