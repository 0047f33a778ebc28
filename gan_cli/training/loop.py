"""The training loop, and the order in which it writes a run's outputs."""

import contextlib
import enum
from collections.abc import Callable
from dataclasses import dataclass

from gan_cli.runs.records import MetricsRecord, RunStatus
from gan_cli.training.builder import TrainingSetup
from gan_cli.training.evaluation_schedule import EvaluationSchedule
from gan_cli.training.outputs import RunOutputs
from gan_cli.training.reporter import compute_epoch
from gan_cli.utils.log import suppress_errors

SYNC_INTERVAL_STEPS = 16  # how far a GPU may run ahead of the check for non-finite losses
MAX_CHECKPOINT_INTERVAL_SECONDS = 120  # applies in addition to every.checkpoint, unless that is 0


class Action(enum.StrEnum):
    """A periodic action of the loop. Its value is its key in the config's `every` section."""

    SAMPLE = "sample"
    EVALUATE = "eval"
    LOG = "log"
    CHECKPOINT = "checkpoint"


@dataclass(frozen=True)
class LoopResult:
    """How the loop ended, with the number of the stop signal if one was received."""

    status: RunStatus
    signal_number: int = 0


class TrainingLoop:
    """Trains until the run is complete, pruned or interrupted, and ends with a checkpoint.

    Args:
        setup: The config and the trainer.
        get_stop_signal: Returns the number of a received stop signal, or 0.
        outputs: The components that write the run's files, or None on any rank but 0.
    """

    def __init__(
        self,
        setup: TrainingSetup,
        get_stop_signal: Callable[[], int],
        outputs: RunOutputs | None = None,
    ) -> None:
        self.setup = setup
        self.trainer = setup.trainer
        self.outputs = outputs
        self._get_stop_signal = get_stop_signal
        self._duration = setup.duration
        self._intervals = {
            action: getattr(setup.config.every, action)
            for action in Action
            if action is not Action.EVALUATE
        }
        self._evaluation_schedule = EvaluationSchedule(setup.config.every, setup.duration)
        self._previous_seconds = setup.trainer.seconds
        self._last_checkpoint_seconds = setup.trainer.seconds

    def run(self) -> LoopResult:
        """Run the remaining steps, and return how the run ended."""
        trainer = self.trainer
        first_step = trainer.step
        progress = self.setup.progress
        signal_number = 0
        with trainer.clock.start(trainer.seconds):
            while progress < 1 and not signal_number:
                # The first step of a process also loads and benchmarks kernels.
                is_first_step = trainer.step == first_step
                with trainer.clock.pause() if is_first_step else contextlib.nullcontext():
                    trainer.train_step(progress)
                signal_number = self._synchronize_ranks()
                progress = self._duration.compute_progress(trainer.step, trainer.seconds)

                actions = self._schedule_actions(progress, is_stopping=bool(signal_number))
                if not (actions or self._should_synchronize_device()):
                    continue
                step_metrics = trainer.collect_metrics()
                if actions - {Action.LOG}:  # each of the other actions can save weights
                    trainer.validate_state()
                if self.outputs is None:
                    continue
                is_pruned = self._write_outputs(self.outputs, actions, step_metrics, progress)
                if is_pruned:
                    return LoopResult("pruned")
        return LoopResult("done" if progress == 1 else "interrupted", signal_number)

    def _synchronize_ranks(self) -> int:
        """Set the training time to that of rank 0, and return any rank's stop signal, or 0."""
        distributed = self.trainer.distributed
        seconds = self.trainer.clock.read_seconds() if distributed.is_main_process else 0.0
        seconds, signal_number = distributed.all_reduce_max(seconds, self._get_stop_signal())
        self.trainer.seconds = seconds
        return int(signal_number)

    def _should_synchronize_device(self) -> bool:
        return self.trainer.device.type == "cpu" or self.trainer.step % SYNC_INTERVAL_STEPS == 0

    def _schedule_actions(self, progress: float, is_stopping: bool) -> set[Action]:
        """Return the actions that are due at the current step. All are due at the last step."""
        actions: set[Action] = {
            action
            for action, interval in self._intervals.items()
            if progress == 1 or (interval and self.trainer.step % interval == 0)
        }
        if progress == 1 or self._evaluation_schedule.is_due(
            self.trainer.step, self._previous_seconds, self.trainer.seconds
        ):
            actions.add(Action.EVALUATE)
        self._previous_seconds = self.trainer.seconds
        unsaved_seconds = self.trainer.seconds - self._last_checkpoint_seconds
        is_overdue = unsaved_seconds > MAX_CHECKPOINT_INTERVAL_SECONDS
        if is_stopping or (self._intervals[Action.CHECKPOINT] and is_overdue):
            actions.add(Action.CHECKPOINT)
        if Action.CHECKPOINT in actions:
            self._last_checkpoint_seconds = self.trainer.seconds
        return actions

    def _write_outputs(
        self,
        outputs: RunOutputs,
        actions: set[Action],
        step_metrics: dict[str, float],
        progress: float,
    ) -> bool:
        """Perform the `actions` of the current step, and return whether the trial was pruned.

        Checkpoints follow the other files of a step, because a resumed run keeps everything up to
        the step of its checkpoint and does not write it again.
        """
        record = self._create_record(step_metrics)
        rung = outputs.pruner.pop_reached_rung(progress)
        if rung is not None:
            record["rung"] = rung
            actions = actions | {Action.EVALUATE}
            self.trainer.validate_state()

        if Action.SAMPLE in actions:
            outputs.save_samples()
        if Action.EVALUATE in actions:
            with suppress_errors("Evaluation"):
                record |= outputs.validator.evaluate()
        if actions & {Action.LOG, Action.EVALUATE}:
            outputs.metrics_logger.log_metrics(record | {"lr_factor": self.trainer.lr_factor})
        outputs.objective_check.check_record(record, progress)
        if outputs.pruner.should_prune(record):
            self._save_checkpoints(outputs, record, is_step_due=False)
            outputs.save_samples()
            outputs.save_checkpoint()
            return True
        is_step_due = Action.CHECKPOINT in actions or outputs.metrics_logger.exceeds_limit
        self._save_checkpoints(outputs, record, is_step_due=is_step_due)
        self._update_reports(outputs, actions, progress)
        outputs.reporter.update_progress(progress, step_metrics)
        return False

    def _create_record(self, step_metrics: dict[str, float]) -> MetricsRecord:
        """Return the metrics.jsonl record of the current step, without evaluation metrics."""
        record = {"step": self.trainer.step, "seconds": round(self.trainer.seconds, 3)}
        record |= step_metrics
        epoch = compute_epoch(self.setup)
        if epoch is not None:
            record["epoch"] = epoch
        return record

    def _save_checkpoints(
        self, outputs: RunOutputs, record: MetricsRecord, *, is_step_due: bool
    ) -> None:
        """Save best.pt if `record` has a new best score, and a step checkpoint if one is due."""
        is_best = outputs.checkpoint_manager.is_new_best(record)
        if is_best and self.trainer.method.get_transient_keys():
            # best.pt omits transient state, so it must never be the newest file to resume from.
            outputs.save_checkpoint()
            outputs.save_best_checkpoint(record)
            return
        if is_best:
            outputs.save_best_checkpoint(record)
        if is_step_due:
            outputs.save_checkpoint()

    def _update_reports(self, outputs: RunOutputs, actions: set[Action], progress: float) -> None:
        """Rewrite result.json after an evaluation or checkpoint, and also report.html when due."""
        reporter = outputs.reporter
        is_report_due = bool(actions) and progress < 1 and reporter.is_report_due
        if is_report_due or actions & {Action.EVALUATE, Action.CHECKPOINT}:
            with suppress_errors("Writing result.json"):
                reporter.write_result("running")
        if is_report_due:
            reporter.write_report()
