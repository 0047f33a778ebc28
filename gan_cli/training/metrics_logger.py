"""Logging of metrics to metrics.jsonl and to experiment trackers."""

from PIL import Image

from gan_cli.config.schema import Config
from gan_cli.metrics.diagnosis import get_new_warning
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.job import SweepMember
from gan_cli.runs.records import MetricsRecord
from gan_cli.runs.redaction import redact_paths
from gan_cli.runs.retention import select_evenly_spaced
from gan_cli.tracking import Tracked
from gan_cli.tracking.worker import TrackerWorker, get_tracker_names
from gan_cli.utils.log import logger, suppress_errors


class MetricsLogger:
    """Appends records to metrics.jsonl, bounds its size, and forwards the records to trackers.

    Args:
        run: The run directory, which may already have records.
        config: The resolved config, which selects the trackers and sets `keep.metrics`.
        initial_step: The step at which this process starts training.
        sweep_member: The run's sweep, by which trackers group it.
    """

    def __init__(
        self,
        run: RunDirectory,
        config: Config,
        initial_step: int,
        sweep_member: SweepMember | None = None,
    ) -> None:
        self.run = run
        self.config = config
        records = run.read_metrics()
        self.record_count = len(records)
        self.scored_records = [record for record in records if "score" in record]

        run_name = run.path.name
        sweep_directory = None
        if sweep_member:
            sweep_directory = sweep_member.sweep_directory
            run_name = f"{sweep_directory.name}/{sweep_member.job_index}"
        tracked_run = Tracked(
            folder=run.path,
            name=run_name,
            config=redact_paths(config.to_raw()),
            step=initial_step,
            sweep=sweep_directory,
        )
        self._trackers = [TrackerWorker(name, tracked_run) for name in get_tracker_names(config)]

    @property
    def exceeds_limit(self) -> bool:
        """Whether metrics.jsonl has more than `keep.metrics` records."""
        return self.record_count > self.config.keep.metrics

    def log_metrics(self, record: MetricsRecord) -> None:
        """Append `record` to metrics.jsonl and the trackers, and warn about a new problem."""
        if "score" in record:
            self.scored_records.append(record)
            if warning := get_new_warning(self.scored_records, self.config.judge):
                logger.warning(warning)
        self.run.append_metrics(record)
        self.record_count += 1
        for tracker in self._trackers:
            scalars = {name: value for name, value in record.items() if name != "step"}
            tracker.log_scalars(record["step"], scalars)

    def log_grid(self, step: int, image: Image.Image) -> None:
        """Send the sample grid of `step` to the trackers."""
        for tracker in self._trackers:
            tracker.log_grid(step, image)

    def downsample_records(self) -> None:
        """If `exceeds_limit`, reduce metrics.jsonl to at most half of `keep.metrics` records.

        Scored steps are selected separately, so that the score curve keeps its resolution.
        """
        if not self.exceeds_limit:
            return
        records = self.run.read_metrics()
        max_count = self.config.keep.metrics // 4
        retained_steps: set[int] = set()
        for candidates in (records, self.scored_records):
            steps = [record["step"] for record in candidates]
            retained_steps |= select_evenly_spaced(steps, max_count)
        with suppress_errors("Downsampling metrics.jsonl"):
            self.run.write_metrics(
                [record for record in records if record["step"] in retained_steps]
            )
        self.scored_records = [
            record for record in self.scored_records if record["step"] in retained_steps
        ]
        self.record_count = len(retained_steps)

    def close(self, status: str) -> None:
        """Report the run's final `status` to the trackers, and wait for them to finish."""
        for tracker in self._trackers:
            tracker.close(status)
