"""The evaluator of point sets, whose density is known."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from gan_cli.data.factory import create_data_module
from gan_cli.data.modules.points import PointDataModule
from gan_cli.evaluation.evaluator import SCORE_SEED, EvaluationJob, Evaluator
from gan_cli.methods import GAN, Method
from gan_cli.methods.adversarial import AdversarialLoss
from gan_cli.metrics.point_metrics import (
    SAMPLE_COUNT,
    SCORE_VERSION,
    W1_SCORE_VERSION,
    PointSetScorer,
)
from gan_cli.sampling import Sampler
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_count

GRADIENT_SAMPLE_COUNT = 1024  # points over which the norm of the generator's gradient is averaged


class PointEvaluator(Evaluator[PointDataModule]):
    """Evaluates generated points by their true distances from a Gaussian mixture."""

    @property
    def scorer_id(self) -> str:
        return f"w1-{_get_score_version(self.data_module)}-{self.data_module.info.fingerprint}"

    def prepare_scorer(self) -> None:
        _ = self._scorer

    def compute_metrics(self, method: Method, sampler: Sampler) -> dict[str, float]:
        fake_points = _generate_points(sampler, SCORE_SEED)
        metrics = self._scorer(fake_points)
        if "modes" in metrics:
            metrics["real_modes"] = len(self.data_module.mixture.means)
        adversarial_loss = _copy_adversarial_loss(method)
        if adversarial_loss is not None:
            gradients = self._compute_negative_gradients(adversarial_loss, fake_points)
            metrics["push"] = float(gradients.double().norm(dim=1).mean())
        return metrics

    def compute_baselines(self) -> dict[str, float]:
        return {"real_score": self._scorer.real_baseline}

    def render_real_samples(self) -> Image.Image:
        from gan_cli.evaluation.plots.points import plot_points  # matplotlib is slow to import

        return plot_points(self.data_module.mixture)

    def render_samples(self, method: Method, sampler: Sampler) -> Image.Image:
        from gan_cli.evaluation.plots.points import DiscriminatorField, plot_points

        fake_points = _generate_points(sampler, SCORE_SEED)
        adversarial_loss = _copy_adversarial_loss(method)
        field = None
        if adversarial_loss is not None:
            field = DiscriminatorField(
                compute_output=functools.partial(_compute_output, adversarial_loss),
                is_probability=adversarial_loss.loss.learns_ratio,
                negative_gradients=self._compute_negative_gradients(adversarial_loss, fake_points),
            )
        return plot_points(self.data_module.mixture, fake_points, field)

    def format_summary(self, measures: Mapping[str, float]) -> list[str]:
        details = [f"{measures['good']:.0%} good samples", f"JS {measures['js']:.3f}"]
        if "modes" in measures:
            details.insert(0, f"{format_count(int(measures['modes']), 'mode')} covered")
        definition = "W1"
        if _get_score_version(self.data_module) != W1_SCORE_VERSION:
            definition += " divided by the fraction of good samples"
        return [
            f"         It is {definition}.",
            f"Exact    {', '.join(details)}",
        ]

    @classmethod
    def evaluate_model(cls, job: EvaluationJob) -> dict[str, Any]:
        if job.data_overrides:
            key = next(iter(job.data_overrides))
            raise UserError(f"{key}= has no effect on a point set's run. Remove it.")
        job.request.reject_keys(["features", "full", "weights", "n"], "on a point set's run")
        data_module = create_data_module(job.model.config.data)
        assert isinstance(data_module, PointDataModule)
        scorer = PointSetScorer(data_module.mixture, _get_score_version(data_module))
        metrics = scorer(_generate_points(job.model.sampler, job.request.seed))
        lines = [f"{name:<11}{value:.3g}" for name, value in metrics.items() if name != "score"]
        return job.record_writer.write_record("exact", metrics, lines).content

    @functools.cached_property
    def _scorer(self) -> PointSetScorer:
        return PointSetScorer(self.data_module.mixture, _get_score_version(self.data_module))

    def _compute_negative_gradients(
        self, adversarial_loss: AdversarialLoss, fake_points: Tensor
    ) -> Tensor:
        """Return the generator loss's negative gradient, [GRADIENT_SAMPLE_COUNT, dim].

        Row i is the direction in which the loss moves row i of `fake_points`, [count, dim].
        """
        inputs = fake_points[:GRADIENT_SAMPLE_COUNT].clone().requires_grad_()
        real_points, _ = self.data_module.mixture.sample(GRADIENT_SAMPLE_COUNT, "push")
        loss = adversarial_loss.compute_generator_loss(inputs, real_points).sum()
        return -torch.autograd.grad(loss, inputs)[0]


def _get_score_version(data_module: PointDataModule) -> int:
    """Return the score version for `data_module.rules`, so that a stored run keeps its score."""
    return SCORE_VERSION if data_module.rules >= 3 else W1_SCORE_VERSION


def _generate_points(sampler: Sampler, seed: int | str) -> Tensor:
    """Return generated points on the CPU, [SAMPLE_COUNT, dim]."""
    return torch.cat(list(sampler.generate_batches(seed, SAMPLE_COUNT))).cpu()


def _copy_adversarial_loss(method: Method) -> AdversarialLoss | None:
    """Return the adversarial loss of a CPU copy of `method` in eval mode.

    Return None unless the discriminator is a single function of the points. A conditional
    discriminator is a different function for each class.
    """
    if not isinstance(method, GAN) or method.conditional:
        return None
    return copy.deepcopy(method).cpu().eval().adversarial_loss


@torch.no_grad()
def _compute_output(adversarial_loss: AdversarialLoss, points: Tensor) -> Tensor:
    """Return the discriminator's outputs, [count], at `points`, [count, dim].

    The outputs estimate D* if the loss learns a density ratio, and are logits otherwise.
    """
    logits = adversarial_loss.compute_logits(points)
    loss = adversarial_loss.loss
    return loss.probability(logits) if loss.learns_ratio else logits
