"""The interface through which training and gan-eval score a generator, whatever its modality."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from PIL import Image

from gan_cli.config.overrides import OverrideValues
from gan_cli.config.requests import EvaluationRequest
from gan_cli.data.modules.base import DataModule
from gan_cli.data.split_record import SplitRecord
from gan_cli.evaluation.records import RecordWriter
from gan_cli.inference.model import TrainedModel
from gan_cli.methods import Method
from gan_cli.sampling import Sampler

# The seed of the latents behind every score in training, so that steps and runs are comparable.
SCORE_SEED = "score"
# An untrained generator's score only needs to be approximate.
UNTRAINED_SAMPLE_COUNT = 32


@dataclass(frozen=True, kw_only=True)
class EvaluationJob:
    """The inputs of gan-eval for one trained model.

    Attributes:
        model: The model to evaluate.
        request: The command's options.
        data_overrides: The `data` and `data.*` overrides, which select the real data.
        record_writer: Saves and logs the result.
        split_record: The samples that the model was trained on, and those that it held out.
    """

    model: TrainedModel
    request: EvaluationRequest
    data_overrides: OverrideValues
    record_writer: RecordWriter
    split_record: SplitRecord


class Evaluator[DataModuleT: DataModule](abc.ABC):
    """Scores and renders the samples of a run. Each modality has one subclass.

    No method may change the training state or consume the global random number generators.
    """

    # Whether the report enlarges the rendered samples without smoothing.
    pixelated: ClassVar[bool] = False

    def __init__(self, data_module: DataModuleT, judge: str, device: torch.device) -> None:
        """Store the arguments. `judge` is the resolved config key that selects the features."""
        self.data_module = data_module
        self.judge = judge
        self.device = device

    @property
    @abc.abstractmethod
    def scorer_id(self) -> str:
        """The ID of the metric and the real data. Only runs with equal IDs are ranked together."""

    @abc.abstractmethod
    def prepare_scorer(self) -> None:
        """Compute the real data's statistics now, so that no timed evaluation includes the cost.

        The other methods compute them on demand, and repeated calls do nothing.
        """

    @abc.abstractmethod
    def compute_metrics(self, method: Method, sampler: Sampler) -> dict[str, float]:
        """Return the metrics of `sampler`'s generator. They include "score"; lower is better."""

    @abc.abstractmethod
    def compute_baselines(self) -> dict[str, float]:
        """Return {"real_score": the score that real data gets instead of generated samples}."""

    def compute_untrained_score(self, method: Method, sampler: Sampler) -> float:
        """Return the approximate score of `sampler`, whose generator is untrained."""
        return self.compute_metrics(method, sampler)["score"]

    @abc.abstractmethod
    def render_real_samples(self) -> Image.Image:
        """Return a grid or plot of real samples."""

    @abc.abstractmethod
    def render_samples(self, method: Method, sampler: Sampler) -> Image.Image:
        """Return a grid or plot of generated samples, from the same inputs at every step."""

    def get_grid_captions(self, method: Method) -> list[list[str]]:
        """Return the gan-sample index of each cell of `render_samples`, row by row, if any."""
        return []

    def format_summary(self, measures: Mapping[str, float]) -> list[str]:
        """Return the console lines that follow the score, given the last scored `measures`."""
        return []

    @classmethod
    @abc.abstractmethod
    def evaluate_model(cls, job: EvaluationJob) -> dict[str, Any]:
        """Run gan-eval on a trained model of this modality, and return the saved record."""
