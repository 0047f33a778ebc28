"""The interface of experiment trackers, and the run metadata that they receive."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from PIL import Image

from gan_cli.config.raw_config import RawConfig
from gan_cli.utils.files import write_text


@dataclass(frozen=True)
class Tracked:
    """The metadata of a tracked run.

    Attributes:
        folder: The run directory.
        name: The run's display name.
        config: The run's config. Each path is reduced to its last component, because a tracker
            may send it to another machine.
        step: The step at which this launch starts. A killed launch may have logged later steps.
        sweep: The directory of the sweep that the run is a job of, if any.
    """

    folder: Path
    name: str
    config: RawConfig
    step: int
    sweep: Path | None

    def get_or_create_id(
        self, tracker_name: str, create_id: Callable[[], str], per_sweep: bool = False
    ) -> str:
        """Return the ID stored in `{tracker_name}.id`, which stays the same after a resume.

        Args:
            tracker_name: The tracker's name.
            create_id: Creates the ID. It is called only if none is stored yet.
            per_sweep: Whether the ID is stored in the sweep's directory, for all its jobs.
        """
        directory = self.sweep if per_sweep and self.sweep else self.folder
        path = directory / f"{tracker_name}.id"
        with FileLock(directory / f".{tracker_name}.lock"):
            if not path.exists():
                write_text(path, create_id())
            return path.read_text("utf-8").strip()


class Tracker:
    """The base class of experiment trackers.

    All calls, including `__init__`, come from one background thread that never blocks training.
    """

    def __init__(self, run: Tracked) -> None:
        self.run = run

    def scalars(self, step: int, values: dict[str, float]) -> None:
        """Log `values`, the metrics of one line of metrics.jsonl."""

    def grid(self, step: int, image: Image.Image) -> None:
        """Log `image`, the sample grid that was saved in samples/ at `step`."""

    def close(self, status: str) -> None:
        """Finish tracking. `status` is the run's status in result.json."""
