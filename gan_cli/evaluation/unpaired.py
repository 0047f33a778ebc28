"""The evaluator of unpaired image translation between two domains."""

import functools
from typing import Any

import numpy as np
import torch
from PIL import Image

from gan_cli.data.modules.translation import MAX_EVALUATION_IMAGES
from gan_cli.data.modules.unpaired import UnpairedDataModule
from gan_cli.data.settings import get_domain_config
from gan_cli.evaluation.evaluator import UNTRAINED_SAMPLE_COUNT, EvaluationJob
from gan_cli.evaluation.image_comparison import ImageStream, compare_images
from gan_cli.evaluation.images import BaseImageEvaluator
from gan_cli.evaluation.reference_data import load_reference_for_model
from gan_cli.evaluation.rendering import GridRow, render_rows
from gan_cli.images.conversion import quantize_images
from gan_cli.images.grids import make_grid
from gan_cli.methods import Method
from gan_cli.metrics.content import compute_content_mismatch_rate, compute_edge_descriptors
from gan_cli.metrics.frechet import FrechetScorer, get_frechet_scorer
from gan_cli.nets.translation import DIRECTIONS
from gan_cli.sampling import Sampler
from gan_cli.utils.size import get_chunk_size

REAL_GRID_ROWS = 6  # as many as the grid of samples has


class UnpairedEvaluator(BaseImageEvaluator[UnpairedDataModule]):
    """Evaluates translations, averaged over both directions.

    The score is the sum of "unreal", the Frechet distance between the translations and their target
    domain, and "unfaithful", the percentage of translations that lost their input's content.
    Without the second term, a generator could score well by ignoring its input. Runs that version
    0.1.0 started keep their original score, which has only the first term.
    """

    @property
    def scorer_id(self) -> str:
        suffix = "-content" if self.data_module.scores_content else ""
        return super().scorer_id + suffix

    def prepare_scorer(self) -> None:
        _ = self._scorers

    def compute_metrics(self, method: Method, sampler: Sampler) -> dict[str, float]:
        return self._score_both_directions(sampler, MAX_EVALUATION_IMAGES)

    def compute_baselines(self) -> dict[str, float]:
        sample_count = min(MAX_EVALUATION_IMAGES, self.data_module.sample_count)
        scores = [scorer.estimate_real_baseline(sample_count) for scorer in self._scorers.values()]
        return {"real_score": float(np.mean(scores))}

    def compute_untrained_score(self, method: Method, sampler: Sampler) -> float:
        return self._score_both_directions(sampler, UNTRAINED_SAMPLE_COUNT)["score"]

    def render_real_samples(self) -> Image.Image:
        descriptions = self.data_module.info.domains
        if any(domain.is_multiband or domain.has_alpha for domain in descriptions.values()):
            rows = []
            for domain, description in descriptions.items():
                samples = self.data_module.get_domain_samples(domain, self.column_count)
                rows.append(GridRow(domain, samples, description))
            return render_rows(rows)
        images = self.data_module.get_real_samples(REAL_GRID_ROWS * self.column_count)
        return make_grid(quantize_images(images), self.column_count)

    def render_samples(self, method: Method, sampler: Sampler) -> Image.Image:
        """Return rows of inputs, translations and reconstructions, for each direction."""
        rows = []
        descriptions = self.data_module.info.domains
        for source, target in DIRECTIONS:
            inputs = self.data_module.get_domain_samples(source, self.column_count)
            translations = sampler.translate(inputs, target).cpu()
            reconstructions = sampler.translate(translations, source).cpu()
            rows += [
                GridRow(source, inputs, descriptions.get(source)),
                GridRow(f"{source} to {target}", translations, descriptions.get(target)),
                GridRow("and back", reconstructions, descriptions.get(source)),
            ]
        return render_rows(rows)

    @classmethod
    def evaluate_model(cls, job: EvaluationJob) -> dict[str, Any]:
        """Score translations in the requested direction, and return the saved record."""
        request = job.request
        source_config = get_domain_config(job.model.config.data, request.source_domain)
        target_config = get_domain_config(job.model.config.data, request.target_domain)
        source = load_reference_for_model(job, source_config, {})
        target = load_reference_for_model(job, target_config, job.data_overrides)
        inputs = ImageStream.from_dataset(source.target_images, request)
        translations = inputs.translate_images(job.model.sampler, request.target_domain)
        return compare_images(translations, target, request, job.record_writer)

    @functools.cached_property
    def _scorers(self) -> dict[str, FrechetScorer]:
        """The scorer for each domain's images."""
        return {
            domain: get_frechet_scorer(images, self.device, self.judge)
            for domain, images in self.data_module.domains.items()
        }

    def _score_both_directions(self, sampler: Sampler, max_count: int) -> dict[str, float]:
        """Return the mean metrics of up to `max_count` translations in each direction."""
        direction_metrics = [
            self._score_direction(sampler, source, target, max_count)
            for source, target in DIRECTIONS
        ]
        means = {
            name: float(np.mean([metrics[name] for metrics in direction_metrics]))
            for name in direction_metrics[0]
        }
        score = means["unreal"]
        if self.data_module.scores_content:
            score += means["unfaithful"]
        return {"score": score, **means}

    def _score_direction(
        self, sampler: Sampler, source: str, target: str, max_count: int
    ) -> dict[str, float]:
        """Return the metrics of up to `max_count` translations from `source` to `target`."""
        dataset = self.data_module.domains[source]
        scorer = self._scorers[target]
        # Large images are limited to the pixels of four chunks.
        sample_count = 4 * get_chunk_size(dataset.sample_shape, max_count // 4)
        features = []
        input_descriptors = []
        output_descriptors = []
        cycle_errors = []
        for inputs in dataset.iter_chunks(dataset.sample_indices(sample_count)):
            translations = sampler.translate(inputs, target)
            reconstructions = sampler.translate(translations, source).cpu()
            cycle_errors.append((reconstructions - inputs).abs().mean((1, 2, 3)))
            features.append(scorer.extract_features([translations]))
            input_descriptors.append(compute_edge_descriptors(inputs))
            output_descriptors.append(compute_edge_descriptors(translations))
        result = scorer.score_features(torch.cat(features))
        mismatch_rate = compute_content_mismatch_rate(
            torch.cat(input_descriptors), torch.cat(output_descriptors)
        )
        return {
            "unreal": result.score,
            "unfaithful": 100 * mismatch_rate,
            "variety": result.diversity,
            "round_trip": float(torch.cat(cycle_errors).mean()),
        }
