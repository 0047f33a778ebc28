"""The evaluator of paired image translation, in which each input has one correct target."""

import functools
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.config.schema import DataConfig
from gan_cli.data.modules.paired import PairedDataModule
from gan_cli.data.modules.translation import MAX_EVALUATION_IMAGES
from gan_cli.data.paired_dataset import PairedDataset
from gan_cli.data.settings import get_source_domain
from gan_cli.evaluation.evaluator import UNTRAINED_SAMPLE_COUNT, EvaluationJob
from gan_cli.evaluation.image_comparison import ImageStream, compare_images
from gan_cli.evaluation.images import BaseImageEvaluator
from gan_cli.evaluation.paired_diagnostics import compute_paired_diagnostics
from gan_cli.evaluation.reference_data import (
    ReferenceImages,
    load_model_data,
    load_reference_for_model,
)
from gan_cli.evaluation.rendering import GridRow, render_rows
from gan_cli.methods import Method
from gan_cli.metrics.descriptions import get_class_ious
from gan_cli.metrics.frechet import FrechetScorer, format_scorer_id, get_frechet_scorer
from gan_cli.metrics.pixel_metrics import OutputBatches, compute_mean_error, compute_pixel_metrics
from gan_cli.sampling import Sampler
from gan_cli.utils.errors import UserError
from gan_cli.utils.log import logger

# The keys of data=pairs that also apply to a directory of real targets given to gan-eval.
SHARED_DATA_KEYS = ("size", "fit", "background", "cache")
MAX_LINE_WIDTH = 100


class PairedEvaluator(BaseImageEvaluator[PairedDataModule]):
    """Evaluates the translations of held-out inputs.

    The score is the sum of "unreal", the Frechet distance between the outputs and the training
    targets, and "unfaithful", the feature distance between each output and its own target.
    Label maps are scored by their mean IoU instead, and measurements by their mean error.
    """

    @property
    def scorer_id(self) -> str:
        if self._pixel_target is None:
            return super().scorer_id
        return format_scorer_id(self.data_module.info.fingerprint, "pixels")

    def prepare_scorer(self) -> None:
        if self._pixel_target is None:
            _ = self._target_features

    def compute_metrics(self, method: Method, sampler: Sampler) -> dict[str, float]:
        metrics = self._score_translations(sampler, MAX_EVALUATION_IMAGES)
        return metrics | compute_paired_diagnostics(sampler, self.data_module)

    def compute_baselines(self) -> dict[str, float]:
        if self._pixel_target is not None:
            return {"real_score": 0.0}
        return {"real_score": self._scorer.score_features(self._target_features).score}

    def compute_untrained_score(self, method: Method, sampler: Sampler) -> float:
        return self._score_translations(sampler, UNTRAINED_SAMPLE_COUNT)["score"]

    def render_real_samples(self) -> Image.Image:
        positions = np.arange(self.column_count) % self.data_module.sample_count
        batch = self.data_module.train_pairs.load_pairs(positions)
        return self._render_rows(batch["a"], {"truth": batch["b"]})

    def render_samples(self, method: Method, sampler: Sampler) -> Image.Image:
        pairs = self.data_module.evaluation_pairs
        batch = pairs.load_pairs(np.arange(min(self.column_count, len(pairs))))
        outputs = sampler.translate(batch["a"], "b").cpu()
        return self._render_rows(batch["a"], {"output": outputs, "truth": batch["b"]})

    def format_summary(self, measures: Mapping[str, float]) -> list[str]:
        return _format_pixel_metrics(measures)

    @classmethod
    def evaluate_model(cls, job: EvaluationJob) -> dict[str, Any]:
        """Score the translations of the held-out inputs, and return the saved record.

        Label maps are scored by IoU. Other outputs are compared with the training targets, or with
        the data that `job.data_overrides` selects.
        """
        config = job.model.config.data
        data_module = load_model_data(job, config)
        assert isinstance(data_module, PairedDataModule)
        target = job.model.dataset_info.get_domain("b")
        if target.is_label_map:
            return _evaluate_label_maps(job, data_module)
        if job.data_overrides:
            reference = load_reference_for_model(
                job, _create_target_config(config), job.data_overrides
            )
        else:
            targets = data_module.train_dataset
            reference = ReferenceImages(
                target_images=targets,
                train_images=targets,
                memorization_images=targets,
                config=config,
            )
        pairs = data_module.evaluation_pairs
        pair_count = min(job.request.sample_count, len(pairs))
        inputs = ImageStream(
            pair_count, lambda: (batch["a"] for batch in pairs.iter_batches(pair_count))
        )
        outputs = inputs.translate_images(job.model.sampler, "b")
        mean_error = None
        if target.is_measurement:
            mean_error = compute_mean_error(_iter_outputs(job.model.sampler, pairs, pair_count))
        return compare_images(outputs, reference, job.request, job.record_writer, mean_error)

    @property
    def _pixel_target(self) -> DomainDescription | None:
        """The targets' description if they are scored pixel by pixel, and not by features."""
        target = self.data_module.info.get_domain("b")
        is_exact = target.is_label_map or target.is_measurement
        return target if is_exact and self.judge != "dinov2" else None

    def _render_rows(self, inputs: Tensor, target_rows: dict[str, Tensor]) -> Image.Image:
        """Return a grid of `inputs` above the batches of domain "b" in `target_rows`, by label.

        Each batch is [batch, channels, height, width] in [-1, 1].
        """
        domains = self.data_module.info.domains
        rows = [GridRow(label, images, domains.get("b")) for label, images in target_rows.items()]
        return render_rows([GridRow("input", inputs, domains.get("a")), *rows])

    @functools.cached_property
    def _scorer(self) -> FrechetScorer:
        return get_frechet_scorer(self.data_module.train_dataset, self.device, self.judge)

    @functools.cached_property
    def _target_features(self) -> Tensor:
        """The features of the held-out targets, [count, dim]."""
        batches = self.data_module.evaluation_pairs.iter_batches(MAX_EVALUATION_IMAGES)
        return self._scorer.extract_features(batch["b"].to(self.device) for batch in batches)

    def _score_translations(self, sampler: Sampler, max_count: int) -> dict[str, float]:
        """Return the metrics of the first `max_count` held-out pairs."""
        if self._pixel_target is not None:
            outputs = _iter_outputs(sampler, self.data_module.evaluation_pairs, max_count)
            return compute_pixel_metrics(outputs, self._pixel_target)
        batches = self.data_module.evaluation_pairs.iter_batches(max_count)
        features = self._scorer.extract_features(
            sampler.translate(batch["a"], "b") for batch in batches
        )
        frechet_distance = self._scorer.score_features(features).score
        paired_distance = self._scorer.compute_paired_distance(
            features, self._target_features[:max_count]
        )
        return {
            "score": frechet_distance + paired_distance,
            "unreal": frechet_distance,
            "unfaithful": paired_distance,
        }


def _create_target_config(pairs_config: DataConfig) -> DataConfig:
    """Return a data=folder config for the directory that holds the targets of `pairs_config`."""
    shared_values = {key: pairs_config[key] for key in SHARED_DATA_KEYS}
    path = pairs_config[get_source_domain(pairs_config, "b")] or pairs_config["path"]
    return DataConfig.model_validate(shared_values | {"name": "folder", "path": path})


def _iter_outputs(sampler: Sampler, pairs: PairedDataset, max_count: int) -> OutputBatches:
    """Yield the outputs and the targets of the first `max_count` of `pairs`, in batches."""
    for batch in pairs.iter_batches(max_count):
        yield sampler.translate(batch["a"], "b").cpu(), batch["b"]


def _format_pixel_metrics(metrics: Mapping[str, float]) -> list[str]:
    """Return the console lines for the IoUs or the mean error in `metrics`, if it has any."""
    if "mean_error" in metrics:
        return [f"Error    {metrics['mean_error']:.3g}% of the targets' range, on average"]
    if "mean_iou" not in metrics:
        return []
    class_ious = ", ".join(f"{name}: {iou:.3f}" for name, iou in get_class_ious(metrics).items())
    text = f"Mean IoU {metrics['mean_iou']:.3f}; by class, {class_ious}"
    return textwrap.wrap(text, MAX_LINE_WIDTH, subsequent_indent=" " * len("Mean IoU "))


def _evaluate_label_maps(job: EvaluationJob, data_module: PairedDataModule) -> dict[str, Any]:
    """Run gan-eval on a model whose targets are label maps, and return the saved record."""
    if job.data_overrides:
        raise UserError(
            "This run's outputs are label maps, which are compared with their own targets, so "
            "real= and data keys do not apply. Remove them."
        )
    job.request.reject_keys(["features", "weights"], "for label maps, which are scored by IoU")
    pairs = data_module.evaluation_pairs
    pair_count = min(job.request.sample_count, len(pairs))
    outputs = _iter_outputs(job.model.sampler, pairs, pair_count)
    metrics = compute_pixel_metrics(outputs, job.model.dataset_info.domains["b"])
    is_holdout = data_module.holdout_count > 0
    logger.info(f"Scored {pair_count:,} {'held-out' if is_holdout else 'training'} pairs.")
    results = {**metrics, "fake_count": pair_count, "held_out": is_holdout}
    return job.record_writer.write_record("iou", results, _format_pixel_metrics(metrics)).content
