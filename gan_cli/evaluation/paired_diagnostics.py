"""Pixel statistics that reveal a paired translation's constant output and its overfitting."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.data.modules.paired import PairedDataModule
from gan_cli.data.paired_dataset import PairedDataset
from gan_cli.sampling import Sampler

PAIR_COUNT = 32  # from each of the training set and the holdout set
MIN_VARIANCE = 1e-6  # targets with less are all equal


class _PixelStatistics(NamedTuple):
    """The mean absolute error of some outputs, and the mean variance of a pixel across samples."""

    error: float
    output_variance: float
    target_variance: float


def compute_paired_diagnostics(sampler: Sampler, data_module: PairedDataModule) -> dict[str, float]:
    """Return "variety" and "error_ratio" of `sampler`, omitting one whose denominator is near 0.

    "variety" is the outputs' pixel variance over the targets', on training pairs. "error_ratio" is
    the mean absolute error on training pairs over that on held-out pairs.
    """
    is_label_map = data_module.info.get_domain("b").is_label_map
    train = _compute_statistics(sampler, data_module.train_pairs, is_label_map)
    holdout = _compute_statistics(sampler, data_module.evaluation_pairs, is_label_map)
    metrics = {}
    if train.target_variance > MIN_VARIANCE:
        metrics["variety"] = train.output_variance / train.target_variance
    if holdout.error > 0:
        metrics["error_ratio"] = train.error / holdout.error
    return metrics


def _compute_statistics(
    sampler: Sampler, pairs: PairedDataset, is_label_map: bool
) -> _PixelStatistics:
    """Return the statistics of up to PAIR_COUNT of `pairs`, holding one batch at a time."""
    errors = []
    sums: Tensor = torch.zeros(())
    squared_sums: Tensor = torch.zeros(())
    for batch in pairs.iter_batches(PAIR_COUNT):
        images = torch.stack([sampler.translate(batch["a"], "b").cpu(), batch["b"]], 1)
        if is_label_map:
            images = torch.zeros_like(images).scatter_(2, images.argmax(2, keepdim=True), 1)
        errors.append(F.l1_loss(images[:, 0], images[:, 1], reduction="none").mean((1, 2, 3)))
        sums = sums + images.sum(0)
        squared_sums = squared_sums + images.square().sum(0)
    sample_errors = torch.cat(errors)
    count = len(sample_errors)
    variances = (squared_sums / count - (sums / count).square()).mean((1, 2, 3)).clamp(min=0)
    return _PixelStatistics(float(sample_errors.mean()), *variances.tolist())
