"""The table of evaluators, keyed by modality."""

from typing import Any

import torch

from gan_cli.config.dataset_info import Modality
from gan_cli.data.modules.base import DataModule
from gan_cli.evaluation.evaluator import Evaluator
from gan_cli.evaluation.images import ArrayImageEvaluator, ImageEvaluator
from gan_cli.evaluation.paired import PairedEvaluator
from gan_cli.evaluation.points import PointEvaluator
from gan_cli.evaluation.unpaired import UnpairedEvaluator
from gan_cli.evaluation.vectors import VectorEvaluator

EVALUATORS: dict[Modality, type[Evaluator[Any]]] = {
    Modality.IMAGES: ImageEvaluator,
    Modality.IMAGE_ARRAY: ArrayImageEvaluator,
    Modality.PAIRED_IMAGES: PairedEvaluator,
    Modality.UNPAIRED_IMAGES: UnpairedEvaluator,
    Modality.POINTS: PointEvaluator,
    Modality.VECTORS: VectorEvaluator,
}


def create_evaluator(data_module: DataModule, judge: str, device: torch.device) -> Evaluator[Any]:
    """Return the evaluator for the modality of `data_module`. Its statistics are computed lazily.

    Args:
        data_module: The run's data.
        judge: The resolved config key that selects the features, "patches" or "dinov2".
        device: The device on which features are extracted.
    """
    return EVALUATORS[data_module.info.modality](data_module, judge, device)
