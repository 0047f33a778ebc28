"""Fast substitutes for evaluation and reports, for tests of checkpointing and resuming."""

import contextlib
import itertools
import os
import signal
from pathlib import Path
from unittest import mock

import pytest
import torch

from gan_cli.evaluation.images import ImageEvaluator
from gan_cli.images.conversion import pixels_to_image, quantize_images
from gan_cli.runs.checkpoint_manager import CheckpointManager
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.job import TrainJob
from gan_cli.training.run import run_training
from gan_cli.utils.errors import Interrupted
from tests.helpers import TINY_OVERRIDES, compose_config

requires_posix = pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals")


def _generate_images(sampler):
    return torch.cat(list(sampler.generate_batches(0, 4)))


def _compute_metrics(evaluator, method, sampler):
    return {"score": _generate_images(sampler).std().item()}


def _render_samples(evaluator, method, sampler):
    return pixels_to_image(quantize_images(_generate_images(sampler))[0])


@contextlib.contextmanager
def patch_slow_outputs():
    """Skip report.html, and compute the score and the sample grid of images from four samples.

    Both still depend on the averaged weights, so they reveal an inexact resume.
    """
    evaluator_patch = mock.patch.multiple(
        ImageEvaluator,
        prepare_scorer=lambda evaluator: None,
        compute_metrics=_compute_metrics,
        compute_baselines=lambda evaluator: {"real_score": 1e-6},
        compute_untrained_score=lambda evaluator, method, sampler: 1000.0,
        render_samples=_render_samples,
    )
    with evaluator_patch, mock.patch("gan_cli.training.reporter.write_run_page"):
        yield


def create_run(path, *args, stop_step=None):
    """Train a tiny run in `path`, interrupted at any `stop_step`, and return `path`."""
    steps = itertools.count(1)
    job = TrainJob(
        compose_config(TINY_OVERRIDES, "device=cpu", *args),
        output_directory=path,
        get_stop_signal=lambda: signal.SIGINT if next(steps) == stop_step else 0,
    )
    with patch_slow_outputs(), contextlib.suppress(Interrupted):
        run_training(job)
    return path


def load_last_checkpoint(run_path):
    return CheckpointManager(RunDirectory(Path(run_path))).load_last()


def list_logged_steps(run_path):
    return [record["step"] for record in RunDirectory(Path(run_path)).read_metrics()]


def list_checkpoint_steps(run_path):
    return RunDirectory(Path(run_path)).list_steps("checkpoints")
