"""The evaluator of vector data, whose distribution is known only through its samples."""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from gan_cli.data.dataset import SampleDataset
from gan_cli.data.modules.arrays import VectorDataModule
from gan_cli.data.units import create_denormalizer
from gan_cli.evaluation.evaluator import SCORE_SEED, EvaluationJob, Evaluator
from gan_cli.evaluation.reference_data import load_model_data, resolve_data_config
from gan_cli.methods import Method
from gan_cli.metrics.sliced_wasserstein import SCORE_VERSION, SlicedWassersteinScorer
from gan_cli.metrics.vector_memorization import VectorMemorizationDetector
from gan_cli.sampling import Sampler
from gan_cli.utils.errors import UserError
from gan_cli.utils.log import logger

# Each of the two sets behind a score stays within both limits.
MAX_SCORED_VECTORS = 4096
MAX_SCORED_ELEMENTS = 2**24
# The search for copies covers a random subset within both limits.
MAX_SEARCHED_VECTORS = 2**15
MAX_SEARCHED_ELEMENTS = 2**23
PLOT_SAMPLE_COUNT = 1000
MAX_PLOTTED_COLUMNS = 4  # longer vectors are projected onto their principal components
PLOTTED_COMPONENT_COUNT = 3


class VectorEvaluator(Evaluator[VectorDataModule]):
    """Evaluates generated vectors by the sliced Wasserstein distance."""

    @property
    def scorer_id(self) -> str:
        return f"sliced-{SCORE_VERSION}-{self.data_module.info.fingerprint}"

    def prepare_scorer(self) -> None:
        _ = self._scorer
        _ = self._memorization_detector

    def compute_metrics(self, method: Method, sampler: Sampler) -> dict[str, float]:
        fake_vectors = _generate_vectors(
            sampler,
            self.data_module.train_dataset,
            conditional=method.conditional,
            seed=SCORE_SEED,
            sample_count=_get_scored_count(self.data_module.train_dataset),
        )
        return _score_vectors(self._scorer, fake_vectors) | {
            "variety": self._scorer.compute_diversity(fake_vectors),
            "copies": self._memorization_detector.compute_memorization_rate(fake_vectors),
        }

    def compute_baselines(self) -> dict[str, float]:
        return {"real_score": self._scorer.real_baseline}

    def render_real_samples(self) -> Image.Image:
        return self._render_pair_plot(None)

    def render_samples(self, method: Method, sampler: Sampler) -> Image.Image:
        fake_vectors = _generate_vectors(
            sampler,
            self.data_module.train_dataset,
            conditional=method.conditional,
            seed=SCORE_SEED,
            sample_count=PLOT_SAMPLE_COUNT,
        )
        return self._render_pair_plot(fake_vectors)

    def format_summary(self, measures: Mapping[str, float]) -> list[str]:
        return [_format_baseline(measures["w1_floor"])]

    @classmethod
    def evaluate_model(cls, job: EvaluationJob) -> dict[str, Any]:
        model = job.model
        job.request.reject_keys(["features", "full", "weights", "n"], "on a run on vectors")
        config = resolve_data_config(model.config.data, job.data_overrides, model.sampler.shapes)
        data_module = load_model_data(job, config, job.data_overrides)
        if data_module.info.fingerprint != model.dataset_info.fingerprint:
            raise UserError(
                "The real data is not the array that the run was trained on, so its scaling "
                "differs. Set data.path= to the training array."
            )
        dataset = data_module.train_dataset
        if data_module.holdout_dataset:
            dataset = data_module.holdout_dataset
            logger.info(f"Comparing with {len(dataset):,} held-out vectors.")
        fake_vectors = _generate_vectors(
            model.sampler,
            dataset,
            conditional=model.config.model.conditional,
            seed=job.request.seed,
            sample_count=_get_scored_count(dataset),
        )
        metrics = _score_vectors(_create_scorer(dataset), fake_vectors)
        lines = [f"Score    {metrics['score']:.3g}", _format_baseline(metrics["w1_floor"])]
        return job.record_writer.write_record("sliced", metrics, lines).content

    @functools.cached_property
    def _scorer(self) -> SlicedWassersteinScorer:
        return _create_scorer(self.data_module.train_dataset)

    @functools.cached_property
    def _memorization_detector(self) -> VectorMemorizationDetector:
        dataset = self.data_module.train_dataset
        count = min(MAX_SEARCHED_VECTORS, MAX_SEARCHED_ELEMENTS // dataset.channels)
        return VectorMemorizationDetector(dataset.load_samples(dataset.sample_indices(count)))

    def _render_pair_plot(self, fake_vectors: Tensor | None) -> Image.Image:
        """Return a scatter plot matrix of real vectors and any `fake_vectors`, [count, dim].

        Up to MAX_PLOTTED_COLUMNS columns are plotted in the data's units. Longer vectors are
        projected onto their principal components.
        """
        from gan_cli.evaluation.plots.vectors import plot_pairs  # matplotlib is slow to import

        vector_sets = [self.data_module.get_real_samples(PLOT_SAMPLE_COUNT)]
        if fake_vectors is not None:
            vector_sets.append(fake_vectors)
        if self.data_module.info.channels <= MAX_PLOTTED_COLUMNS:
            denormalize = create_denormalizer(self.data_module.info)
            return plot_pairs([denormalize(vectors).numpy() for vectors in vector_sets], "column")
        components = self._scorer.principal_components[:, :PLOTTED_COMPONENT_COUNT]
        projections = [(vectors - self._scorer.mean) @ components for vectors in vector_sets]
        return plot_pairs([projection.numpy() for projection in projections], "principal axis")


def _get_scored_count(dataset: SampleDataset) -> int:
    """Return the number of vectors to generate for one score against `dataset`."""
    return min(MAX_SCORED_VECTORS, MAX_SCORED_ELEMENTS // dataset.channels)


def _create_scorer(dataset: SampleDataset) -> SlicedWassersteinScorer:
    """Return a scorer for a fixed random subset of `dataset`."""
    indices = dataset.sample_indices(_get_scored_count(dataset))
    return SlicedWassersteinScorer(dataset.load_samples(indices))


def _generate_vectors(
    sampler: Sampler,
    dataset: SampleDataset,
    *,
    conditional: bool,
    seed: int | str,
    sample_count: int,
) -> Tensor:
    """Return CPU samples [sample_count, dim], with labels like `dataset`'s if `conditional`."""
    labels = dataset.sample_labels(sample_count) if conditional else None
    return torch.cat(list(sampler.generate_batches(seed, sample_count, labels))).cpu()


def _score_vectors(scorer: SlicedWassersteinScorer, fake_vectors: Tensor) -> dict[str, float]:
    return {"score": scorer(fake_vectors), "w1_floor": scorer.real_baseline}


def _format_baseline(real_baseline: float) -> str:
    return f"         It is the sliced W1; two halves of the data score {real_baseline:.3g}."
