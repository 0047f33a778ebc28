"""Metrics that compare each output pixel with its target: class overlap and absolute error."""

from collections.abc import Iterable

import torch
from torch import Tensor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.metrics.descriptions import CLASS_IOU_PREFIX

# Batches of (outputs, targets), each [batch, channels, height, width] on the CPU.
type OutputBatches = Iterable[tuple[Tensor, Tensor]]


def compute_pixel_metrics(batches: OutputBatches, target: DomainDescription) -> dict[str, float]:
    """Return a "score" in percent, with the IoUs if `target` is a label map, else "mean_error"."""
    if target.is_label_map:
        metrics = compute_iou_metrics(batches, target.class_names)
        return {"score": 100 * (1 - metrics["mean_iou"]), **metrics}
    mean_error = compute_mean_error(batches)
    return {"score": mean_error, "mean_error": mean_error}


def compute_iou_metrics(batches: OutputBatches, class_names: list[str]) -> dict[str, float]:
    """Return "mean_iou" and each class's intersection over union, from the pixels of all batches.

    Outputs and targets are logits or one-hot. A class that occurs in neither is omitted.
    """
    class_count = len(class_names)
    confusion = torch.zeros(class_count, class_count, dtype=torch.int64)
    for outputs, targets in batches:
        cells = (class_count * targets.argmax(1) + outputs.argmax(1)).flatten()
        confusion += cells.bincount(minlength=class_count**2).view_as(confusion)
    intersections = confusion.diagonal()
    unions = confusion.sum(0) + confusion.sum(1) - intersections
    class_ious = {
        # Experiment trackers reject "#" and "," in the name of a metric.
        CLASS_IOU_PREFIX + name.removeprefix("#").replace(",", "_"): intersection / union
        for name, intersection, union in zip(
            class_names, intersections.tolist(), unions.tolist(), strict=True
        )
        if union
    }
    return {"mean_iou": sum(class_ious.values()) / len(class_ious), **class_ious}


def compute_mean_error(batches: OutputBatches) -> float:
    """Return the mean absolute error of `batches`, in percent of the range [-1, 1].

    The outputs are first clamped to that range.
    """
    errors = [
        (outputs.clamp(-1, 1) - targets).abs().mean((1, 2, 3)) for outputs, targets in batches
    ]
    return 100 * float(torch.cat(errors).mean()) / 2
