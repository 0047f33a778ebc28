"""Evaluation of the averaged generator during training."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from gan_cli.evaluation.evaluator import Evaluator
from gan_cli.methods.builder import build_generator
from gan_cli.nets import Shapes
from gan_cli.runs.records import RunResult
from gan_cli.sampling import Sampler
from gan_cli.training.builder import TrainingSetup
from gan_cli.training.failures import create_non_finite_error
from gan_cli.utils.log import suppress_errors
from gan_cli.utils.memory import release_freed_memory

OVERFITTING_SAMPLE_COUNT = 128  # from each of the training set and the holdout set


class _FiniteSampler(Sampler):
    """A sampler that raises TrainingError for non-finite samples, which finite weights can give."""

    def __init__(
        self, generator: nn.Module, shapes: Shapes, class_counts: Sequence[int], step: int
    ) -> None:
        self._step = step
        super().__init__(generator, shapes, class_counts)

    def apply_in_chunks(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> Tensor:
        samples = super().apply_in_chunks(function, inputs)
        if not samples.isfinite().all():
            raise create_non_finite_error("Samples are not finite", self._step)
        return samples


def create_ema_sampler(setup: TrainingSetup) -> Sampler:
    """Return a sampler for the averaged generator at the current step.

    Do not reuse the sampler after a checkpoint, which resets its batch norm statistics.
    """
    trainer = setup.trainer
    class_counts = setup.data_module.info.class_counts if trainer.method.conditional else []
    return _FiniteSampler(
        trainer.ema.get_generator(), trainer.method.shapes, class_counts, trainer.step
    )


class Validator:
    """Computes the metrics of the averaged generator, and the baselines of its score."""

    def __init__(self, setup: TrainingSetup, evaluator: Evaluator) -> None:
        self.setup = setup
        self.evaluator = evaluator
        self.real_score: float | None = None
        self.untrained_score: float | None = None

    def evaluate(self) -> dict[str, float]:
        """Return the evaluation metrics at the current step, including "score"."""
        trainer = self.setup.trainer
        with trainer.clock.pause():  # all jobs of a sweep share this work
            self.evaluator.prepare_scorer()
        release_freed_memory()  # evaluation is the peak of a run's memory use
        metrics = self.evaluator.compute_metrics(trainer.method, create_ema_sampler(self.setup))
        with suppress_errors("Evaluating the discriminator on the holdout set"):
            metrics |= self._compute_overfitting_metrics()
        with trainer.clock.pause():
            self._compute_baselines()
        release_freed_memory()
        return metrics

    def restore_baselines(self, result: RunResult | None) -> None:
        """Take the baselines from a resumed run's `result`, or compute them if it has none.

        This cannot wait for the next evaluation, because the run may have no steps left.
        """
        if result is not None:
            self.real_score = result.real_score
            self.untrained_score = result.untrained_score
        self._compute_baselines()

    def _compute_overfitting_metrics(self) -> dict[str, float]:
        """Return the discriminator's mean logits on training samples and on held-out samples.

        A much higher `d_train` than `d_holdout` indicates discriminator overfitting.
        """
        trainer = self.setup.trainer
        with trainer.clock.pause():  # the first call loads a test split
            batches = self.setup.data_module.get_overfitting_batches(OVERFITTING_SAMPLE_COUNT)
        if batches is None:
            return {}
        train_logit = trainer.compute_mean_logit(batches.train)
        holdout_logit = trainer.compute_mean_logit(batches.holdout)
        if train_logit is None or holdout_logit is None:
            return {}
        return {"d_train": train_logit, "d_holdout": holdout_logit}

    def _compute_baselines(self) -> None:
        """Compute the scores of the real data and of an untrained generator, once per run."""
        if self.real_score is not None:
            return
        setup = self.setup
        with suppress_errors("Computing the baseline scores"):
            self.real_score = self.evaluator.compute_baselines()["real_score"]
            if setup.config.net.name != "own":  # a user's own module is trained in place
                generator, shapes = build_generator(
                    setup.config, setup.data_module.info, setup.user_objects
                )
                sampler = Sampler(generator.to(setup.trainer.device), shapes)
                self.untrained_score = self.evaluator.compute_untrained_score(
                    setup.trainer.method, sampler
                )
