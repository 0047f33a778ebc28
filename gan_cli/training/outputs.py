"""The components that write to a run directory during training. Only rank 0 has them."""

from gan_cli.evaluation.factory import create_evaluator
from gan_cli.runs.checkpoint import Checkpoint
from gan_cli.runs.checkpoint_manager import CheckpointManager
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.job import TrainJob
from gan_cli.runs.records import MetricsRecord
from gan_cli.training.builder import TrainingSetup
from gan_cli.training.metrics_logger import MetricsLogger
from gan_cli.training.objective_check import ObjectiveCheck
from gan_cli.training.pruner import TrialPruner
from gan_cli.training.reporter import RunReporter
from gan_cli.training.sample_writer import SampleWriter
from gan_cli.training.validator import Validator
from gan_cli.utils.log import suppress_errors


class RunOutputs:
    """Holds a run's output components, and performs the writes that involve several of them."""

    def __init__(self, run: RunDirectory, job: TrainJob, setup: TrainingSetup) -> None:
        self.run = run
        self.setup = setup
        self.evaluator = create_evaluator(
            setup.data_module, setup.config.judge, setup.trainer.device
        )
        self.validator = Validator(setup, self.evaluator)
        self.sample_writer = SampleWriter(run, setup, self.evaluator)
        self.metrics_logger = MetricsLogger(run, setup.config, setup.trainer.step, job.sweep_member)
        self.pruner = TrialPruner(job.pruning, setup.progress)
        self.objective_check = ObjectiveCheck(
            job.required_metric, self.validator, setup.trainer.step
        )
        self.checkpoint_manager = CheckpointManager(run)
        self.reporter = RunReporter(
            run,
            job,
            setup,
            validator=self.validator,
            metrics_logger=self.metrics_logger,
            checkpoint_manager=self.checkpoint_manager,
        )

    def write_initial_files(self) -> None:
        """Write the files that precede the first step, and set the run's status to "running"."""
        with suppress_errors("Rendering samples"):
            self.reporter.write_view()
            self.sample_writer.save_initial_samples()
        if self.metrics_logger.scored_records:
            self.validator.restore_baselines(self.run.read_result())
        self._apply_retention()
        self.reporter.write_result("running")

    def save_samples(self) -> None:
        """Save the sample grid and the generator snapshot of the current step."""
        step = self.setup.trainer.step
        with suppress_errors("Rendering samples"):
            image = self.sample_writer.save_step_samples()
            self.reporter.progress_bar.show_samples(self.run.get_step_path("samples", step))
            self.metrics_logger.log_grid(step, image)
        max_snapshot_count = self.setup.config.keep.generators
        with suppress_errors("Saving the generator snapshot"):
            if max_snapshot_count:
                self.checkpoint_manager.save_snapshot(self._create_checkpoint())
            self.checkpoint_manager.delete_excess_snapshots(max_snapshot_count)

    def save_checkpoint(self) -> None:
        """Save the checkpoint of the current step, and apply the `keep` limits."""
        self.checkpoint_manager.save_step(self._create_checkpoint())
        self._apply_retention()

    def save_best_checkpoint(self, record: MetricsRecord) -> None:
        """Save the current step as best.pt, with the score in `record`."""
        transient_keys = self.setup.trainer.method.get_transient_keys()
        self.checkpoint_manager.save_best(self._create_checkpoint(), record, transient_keys)

    def close(self) -> None:
        """Close the progress bar and the trackers. A run without a final status has failed."""
        self.reporter.progress_bar.close()
        status = self.reporter.status
        self.metrics_logger.close("failed" if status == "running" else status)

    def _create_checkpoint(self) -> Checkpoint:
        setup = self.setup
        return setup.trainer.create_checkpoint(setup.config.to_raw(), setup.data_module.info)

    def _apply_retention(self) -> None:
        """Delete old checkpoints and downsample metrics.jsonl.

        This runs only right after a checkpoint is saved or resumed from, so that a resumed run
        retains the same data as an uninterrupted one.
        """
        self.checkpoint_manager.delete_old_checkpoints(self.setup.config.keep.checkpoints)
        self.metrics_logger.downsample_records()
