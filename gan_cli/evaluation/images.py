"""The evaluators of runs that generate images from latents."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gan_cli.config.auto.images import get_score_sample_count
from gan_cli.data.dataset import ImageDataset
from gan_cli.data.modules.images import ImageDataModule
from gan_cli.evaluation.evaluator import (
    SCORE_SEED,
    UNTRAINED_SAMPLE_COUNT,
    EvaluationJob,
    Evaluator,
)
from gan_cli.evaluation.image_comparison import ImageStream, compare_images
from gan_cli.evaluation.reference_data import load_model_data, load_reference_for_model
from gan_cli.images.conversion import quantize_channel_tiles
from gan_cli.images.display import render_pixels
from gan_cli.images.grids import concatenate_grids, get_grid_column_count, make_grid
from gan_cli.methods import Method
from gan_cli.metrics.frechet import FrechetScorer, format_scorer_id, get_frechet_scorer
from gan_cli.metrics.memorization import (
    MemorizationDetector,
    create_thumbnails,
    get_memorization_detector,
)
from gan_cli.sampling import Sampler
from gan_cli.utils.errors import UserError
from gan_cli.utils.log import logger

MEMORIZATION_SAMPLE_COUNT = 128


class BaseImageEvaluator[DataModuleT: ImageDataModule](Evaluator[DataModuleT]):
    """The base of all evaluators whose samples are images, scored by a Frechet distance."""

    pixelated = True

    @property
    def scorer_id(self) -> str:
        return format_scorer_id(self.data_module.info.fingerprint, self.judge)

    @property
    def column_count(self) -> int:
        """The number of images in one row of a sample grid."""
        return get_grid_column_count(self.data_module.train_dataset.size)


class ImageEvaluator(BaseImageEvaluator[ImageDataModule]):
    """Evaluates generated images by their Frechet distance, diversity and memorization rate."""

    def prepare_scorer(self) -> None:
        _ = self._scorer
        _ = self._memorization_detector

    def compute_metrics(self, method: Method, sampler: Sampler) -> dict[str, float]:
        detector = self._memorization_detector
        dataset = self.data_module.train_dataset
        labels = dataset.sample_labels(self._sample_count) if method.conditional else None
        thumbnails: list[Tensor] = []

        def generate_batches() -> Iterator[Tensor]:
            """Yield the scored samples, and collect the thumbnails of the first batches."""
            for batch in sampler.generate_batches(SCORE_SEED, self._sample_count, labels):
                if detector and sum(map(len, thumbnails)) < MEMORIZATION_SAMPLE_COUNT:
                    queries = batch[:MEMORIZATION_SAMPLE_COUNT]
                    thumbnails.append(create_thumbnails(queries, dataset.description))
                yield batch

        result = self._scorer(generate_batches())
        metrics = {"score": result.score, "variety": result.diversity}
        if detector:
            metrics["copies"] = detector.compute_memorization_rate(torch.cat(thumbnails))
        return metrics

    def compute_baselines(self) -> dict[str, float]:
        return {"real_score": self._scorer.estimate_real_baseline(self._sample_count)}

    def compute_untrained_score(self, method: Method, sampler: Sampler) -> float:
        return self._scorer(sampler.generate_batches(SCORE_SEED, UNTRAINED_SAMPLE_COUNT)).score

    def render_real_samples(self) -> Image.Image:
        return self._render_grid(self.data_module.get_real_samples(self.column_count**2))

    def render_samples(self, method: Method, sampler: Sampler) -> Image.Image:
        grids = [
            self._render_grid(sampler.generate(z, labels))
            for z, labels in method.create_grid_inputs(self.column_count)
        ]
        return concatenate_grids(grids)

    def get_grid_captions(self, method: Method) -> list[list[str]]:
        # Further grids, such as InfoGAN's code traversals, have no gan-sample indices.
        extra_grid_count = len(method.create_grid_inputs(self.column_count)) - 1
        blank_captions = [""] * (self.column_count * extra_grid_count)
        rows = method.get_grid_indices(self.column_count)
        return [[*map(str, row), *blank_captions] for row in rows]

    @classmethod
    def evaluate_model(cls, job: EvaluationJob) -> dict[str, Any]:
        run_data_config = job.model.config.data
        reference = load_reference_for_model(job, run_data_config, job.data_overrides)
        if reference.train_images.fingerprint != job.model.dataset_info.fingerprint:
            logger.info("These real images are not the ones that the run was trained on.")
            with contextlib.suppress(UserError):  # the training images may no longer exist
                train_images = cast(
                    ImageDataset, load_model_data(job, run_data_config).train_dataset
                )
                reference = dataclasses.replace(reference, memorization_images=train_images)
        fake_images = ImageStream.from_model(job.model, job.request, reference.target_images)
        return compare_images(fake_images, reference, job.request, job.record_writer)

    @property
    def _sample_count(self) -> int:
        """The number of images that are generated for one score."""
        return get_score_sample_count(self.data_module.train_dataset.size.resolution, self.judge)

    @functools.cached_property
    def _scorer(self) -> FrechetScorer:
        return get_frechet_scorer(self.data_module.train_dataset, self.device, self.judge)

    @functools.cached_property
    def _memorization_detector(self) -> MemorizationDetector | None:
        """The detector for the training images, or None if there are too few."""
        return get_memorization_detector(self.data_module.train_dataset)

    def _render_grid(self, images: Tensor) -> Image.Image:
        return make_grid(self._quantize_samples(images), self.column_count)

    def _quantize_samples(self, images: Tensor) -> np.ndarray:
        """Convert `images` in [-1, 1] to displayable uint8 [batch, height, width, channels]."""
        return render_pixels(images, self.data_module.train_dataset.description)


class ArrayImageEvaluator(ImageEvaluator):
    """Evaluates images from an array. Training allows any channel count, and gan-eval 1 or 3."""

    @classmethod
    def evaluate_model(cls, job: EvaluationJob) -> dict[str, Any]:
        channels = job.model.dataset_info.channels
        if channels not in (1, 3):
            raise UserError(
                "gan-eval's feature extractors need grayscale or RGB images, but this run has "
                f"{channels} channels. Use the score in the run's report."
            )
        return super().evaluate_model(job)

    def _quantize_samples(self, images: Tensor) -> np.ndarray:
        return quantize_channel_tiles(images)
