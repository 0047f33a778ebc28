"""The score over time of a DCGAN with the paper's settings, trained in the baseline loop."""

import copy
import json
import statistics
from pathlib import Path

import torch

from benchmarks.baseline_loop import (
    BaselineGANTrainer,
    create_torchvision_dataset,
    iterate_loader_batches,
    iterate_memory_batches,
)
from benchmarks.common import resolve_cpu_config
from gan_cli.data.factory import create_data_module
from gan_cli.images.conversion import quantize_images
from gan_cli.images.grids import make_grid
from gan_cli.images.marker import save_png
from gan_cli.metrics.frechet import FrechetScorer
from gan_cli.sampling import Sampler

DCGAN_OVERRIDES = [
    "model=dcgan",
    "net=dcgan",
    "net.latent=100",
    "batch_size=128",
    "augment=none",
    "optim.lr=2e-4",
    "optim.beta1=0.5",
    "optim.beta2=0.999",
]
TRAINING_SECONDS = 600
EVALUATION_COUNT = 40

ScoreCurve = list[tuple[float, float]]  # Each point is (seconds, score).


def load_or_compute_dcgan_curve(
    data_overrides: list[str], width: int, device: str, output_stem: Path
) -> ScoreCurve:
    """Return the DCGAN's score curve, cached in `output_stem`.json with a grid in its .png.

    The loop is timed with its DataLoader at the best number of workers. The DCGAN then trains from
    memory for as many steps as fit in TRAINING_SECONDS, so that evaluation does not count as
    training.
    """
    curve_path = output_stem.with_suffix(".json")
    if curve_path.exists():
        return json.loads(curve_path.read_text())
    config = resolve_cpu_config(*DCGAN_OVERRIDES, *data_overrides, f"net.width={width}")
    dataset = create_torchvision_dataset(config)
    scorer = FrechetScorer(create_data_module(config.data).train_dataset, torch.device("cpu"))
    steps_per_second = max(
        BaselineGANTrainer(config, device).measure_steps_per_second(
            iterate_loader_batches(dataset, config.batch_size, worker_count, device), seconds=3
        )
        for worker_count in (0, 1, 2)
    )

    torch.manual_seed(0)
    trainer = BaselineGANTrainer(config, device)
    batches = iterate_memory_batches(dataset, config.batch_size, device)
    interval_seconds = TRAINING_SECONDS / EVALUATION_COUNT
    curve = []
    for index in range(1, EVALUATION_COUNT + 1):
        for _ in range(round(steps_per_second * interval_seconds)):
            trainer.train_step(batches)
        sampler = Sampler(copy.deepcopy(trainer.generator), trainer.shapes)
        samples = [batch.cpu() for batch in sampler.generate_batches("score", 2048)]
        grid = make_grid(quantize_images(torch.cat(samples)[:64]), 16)
        save_png(grid, output_stem.with_suffix(".png"))
        curve.append((index * interval_seconds, scorer(samples).score))
    curve_path.write_text(json.dumps(curve))
    return curve


def compute_final_score(curve: ScoreCurve) -> float:
    """Return the median score in the last minute of `curve`, because a DCGAN's score is noisy."""
    return statistics.median(
        score for seconds, score in curve if TRAINING_SECONDS - 60 <= seconds <= TRAINING_SECONDS
    )
