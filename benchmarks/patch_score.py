"""Correlate the judge=patches score with a trained classifier, and score corrupted real images."""

import argparse
import tempfile
from pathlib import Path

import torch
from scipy.stats import spearmanr
from torch import Tensor
from torchvision.transforms.functional import gaussian_blur

from benchmarks.classifier import ReferenceClassifier
from benchmarks.common import create_parser, generate_samples, print_row, run_gan_train
from gan_cli.config.auto.images import get_score_sample_count
from gan_cli.data.standard_datasets import load_train_split
from gan_cli.metrics.frechet import FrechetScorer
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.utils.size import Size

RESOLUTION = 28
SAMPLE_COUNT = get_score_sample_count(RESOLUTION, "patches")


def create_corruptions(images: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Return `images` unchanged, blurred, with noise and with classes dropped, by name.

    `images` is [count, 1, 28, 28] in [-1, 1], and `labels` is [count].
    """
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(0))
    corruptions = {"real": images}
    for sigma in (0.5, 1.0, 2.0):
        corruptions[f"blur {sigma}"] = gaussian_blur(images, 7, sigma)
    for sigma in (0.05, 0.1, 0.2, 0.4):
        corruptions[f"noise {sigma}"] = (images + sigma * noise).clamp(-1, 1)
    for class_count in (1, 3, 5):
        corruptions[f"{class_count} classes dropped"] = images[labels >= class_count]
    return corruptions


def benchmark_dataset(dataset_name: str, sweep: SweepDirectory, args: argparse.Namespace) -> None:
    """Train five models into `sweep`, and print the rank correlations and corruption scores."""
    run_gan_train(
        "-m",
        "model=rpgan,wgan_gp,dcgan,wgan,gan",
        "minutes=0.6",
        "every.sample=100",
        f"data={dataset_name}",
        f"data.root={args.root}",
        f"device={args.device}",
        f"out={sweep.path}",
        "resume=auto",
    )
    classifier = ReferenceClassifier(dataset_name, args.root, args.device)
    dataset = load_train_split(dataset_name, args.root, Size.from_config(RESOLUTION))
    scorer = FrechetScorer(dataset, torch.device("cpu"))
    score_pairs = []
    for job in sweep.read_jobs():
        for step in job.run.list_steps("generators"):
            samples = generate_samples(job.run.path, step, SAMPLE_COUNT)
            reference_distance = classifier.compute_metrics(samples)["frechet"]
            score_pairs.append((reference_distance, scorer([samples]).score))
    better_half = sorted(score_pairs)[: len(score_pairs) // 2]
    print_row(
        dataset_name, f"{len(score_pairs)} checkpoints", f"{spearmanr(score_pairs).statistic:.3f}"
    )
    print_row(dataset_name, "their better half", f"{spearmanr(better_half).statistic:.3f}")
    corruptions = create_corruptions(classifier.real_images.cpu(), classifier.real_labels.cpu())
    for name, images in corruptions.items():
        print_row(dataset_name, name, f"{scorer([images[:SAMPLE_COUNT]]).score:.2f}")


def main() -> None:
    """Run the benchmark on MNIST and Fashion-MNIST."""
    parser = create_parser(__doc__)
    parser.add_argument("--sweeps", type=Path, help="output directory; existing runs are reused")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = args.sweeps or Path(temporary_directory)
        for dataset_name in ("mnist", "fashion_mnist"):
            benchmark_dataset(dataset_name, SweepDirectory(output_directory / dataset_name), args)


if __name__ == "__main__":
    main()
