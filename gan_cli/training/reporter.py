"""The outputs that show a run's state to the user: result.json, the report and the progress bar."""

import contextlib
import time

from gan_cli.config.epochs import convert_steps_to_epochs
from gan_cli.inference.suggestions import get_suggested_overrides
from gan_cli.metrics.descriptions import CLASS_IOU_PREFIX
from gan_cli.reporting.progress import ProgressReporter
from gan_cli.reporting.run_page import write_run_page, write_view
from gan_cli.runs.checkpoint_manager import CheckpointManager
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.job import TrainJob
from gan_cli.runs.records import SUMMARY_METRICS, MetricsRecord, RunResult, RunStatus
from gan_cli.training.builder import TrainingSetup
from gan_cli.training.metrics_logger import MetricsLogger
from gan_cli.training.validator import Validator
from gan_cli.utils.errors import ErrorCode, GanError
from gan_cli.utils.log import suppress_errors

FIRST_REPORT_DELAY_SECONDS = 5.0
REPORT_INTERVAL_SECONDS = 15.0


def compute_epoch(setup: TrainingSetup) -> float | None:
    """Return the fractional epoch of the current step, or None unless `epochs` is configured."""
    if not setup.config.epochs:
        return None
    sample_count = setup.data_module.sample_count
    return round(convert_steps_to_epochs(dict(setup.config), sample_count, setup.trainer.step), 3)


class RunReporter:
    """Writes result.json and report.html, and updates the progress bar."""

    def __init__(
        self,
        run: RunDirectory,
        job: TrainJob,
        setup: TrainingSetup,
        *,
        validator: Validator,
        metrics_logger: MetricsLogger,
        checkpoint_manager: CheckpointManager,
    ) -> None:
        self.run = run
        self.setup = setup
        self.status: RunStatus = "running"
        self.progress_bar = ProgressReporter(
            step=setup.trainer.step,
            progress=setup.progress,
            batch_size=setup.config.batch_size,
            show_bar=job.worker_count == 1,
        )
        self._sweep_member = job.sweep_member
        self._validator = validator
        self._metrics_logger = metrics_logger
        self._checkpoint_manager = checkpoint_manager
        self._next_report_time = time.monotonic() + FIRST_REPORT_DELAY_SECONDS

    @property
    def is_report_due(self) -> bool:
        """Whether the interval between two versions of report.html has elapsed."""
        return time.monotonic() >= self._next_report_time

    def write_view(self) -> None:
        """Write .view.json, which holds what the report needs to know about the data."""
        evaluator = self._validator.evaluator
        write_view(
            self.run,
            command_args=get_suggested_overrides(self.setup.config, self.setup.data_module.info),
            pixelated=evaluator.pixelated,
            grid_captions=evaluator.get_grid_captions(self.setup.trainer.method),
            membership=self._sweep_member,
        )

    def write_report(self) -> None:
        """Write report.html, outside of the training time. A failure is only a warning."""
        with self.setup.trainer.clock.pause(), suppress_errors("Writing the report"):
            write_run_page(self.run)
        self._next_report_time = time.monotonic() + REPORT_INTERVAL_SECONDS

    def write_result(self, status: RunStatus, error: Exception | None = None) -> RunResult:
        """Write and return result.json for the current step. `error` is why the run failed."""
        trainer = self.setup.trainer
        last_record = self._get_reported_record(status)
        best_record = self._checkpoint_manager.best_record or {}
        error_message = None
        error_code = None
        if error is not None:
            error_message = str(error) or None
            error_code = error.code if isinstance(error, GanError) else ErrorCode.TRAINING_FAILED
        class_iou_names = [name for name in last_record if name.startswith(CLASS_IOU_PREFIX)]
        measure_names = [*SUMMARY_METRICS, *class_iou_names]
        result = RunResult(
            status=status,
            step=trainer.step,
            seconds=round(trainer.seconds, 3),
            epochs=compute_epoch(self.setup),
            score=last_record.get("score"),
            best_score=best_record.get("score"),
            best_step=best_record.get("step"),
            real_score=self._validator.real_score,
            untrained_score=self._validator.untrained_score,
            measures={name: last_record[name] for name in measure_names if name in last_record},
            judge=self._validator.evaluator.scorer_id,
            error=error_message,
            error_code=error_code.value if error_code else None,
        )
        self.status = status
        self.run.write_result(result)
        return result

    def write_failure(self, error: Exception) -> None:
        """Record `error` in result.json and the report, without masking it with a second error."""
        with contextlib.suppress(Exception):
            self.write_result("failed", error)
            write_run_page(self.run)

    def _get_reported_record(self, status: RunStatus) -> MetricsRecord:
        """Return the last scored record, or {} if there is none or `status` makes it outdated."""
        scored_records = self._metrics_logger.scored_records
        if status == "failed" or not scored_records:
            return {}
        if status == "done" and scored_records[-1]["step"] != self.setup.trainer.step:
            return {}  # the final evaluation failed
        return scored_records[-1]

    def update_progress(self, progress: float, step_metrics: dict[str, float]) -> None:
        """Show `progress`, the epoch, `step_metrics` and the last score."""
        values = dict(step_metrics)
        epoch = compute_epoch(self.setup)
        if epoch is not None:
            values["epoch"] = epoch
        if self._metrics_logger.scored_records:
            values["score"] = self._metrics_logger.scored_records[-1]["score"]
        self.progress_bar.update(self.setup.trainer.step, progress, values)
