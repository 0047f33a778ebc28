"""Correlate the judge=dinov2 score with Frechet distances in other feature spaces.

python -m benchmarks.dinov2_score DIRECTORY RUN...

It evaluates every generator snapshot of the runs, which should use several recipes on that
directory. The score itself uses DINOv2, so VGG-16 is the independent reference.
"""

import argparse
from pathlib import Path

import torch
from scipy.stats import spearmanr

from benchmarks.common import compose_config, generate_samples, print_row
from benchmarks.reference_metrics import SAMPLE_COUNT, ReferenceEvaluator
from gan_cli.config.auto.images import get_score_sample_count
from gan_cli.metrics.frechet import FrechetScorer
from gan_cli.runs.directory import RunDirectory
from gan_cli.training.builder import load_data_module


def main() -> None:
    """Print every snapshot's score and reference distances, then their rank correlations."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--against", nargs="+", default=["vgg16", "dinov2"])
    args = parser.parse_args()
    resolution = RunDirectory(args.runs[0]).read_config()["data"]["size"]
    raw_config = compose_config(
        "data=folder", f"data.path={args.directory}", f"data.size={resolution}"
    )
    scorer = FrechetScorer(
        load_data_module(raw_config).train_dataset, torch.device("cpu"), "dinov2"
    )
    score_sample_count = get_score_sample_count(resolution, "dinov2")
    evaluators = {
        name: ReferenceEvaluator(args.directory, resolution, extractor_name=name)
        for name in args.against
    }
    scores = []
    distances = {name: [] for name in evaluators}
    for run_path in args.runs:
        for step in RunDirectory(run_path).list_steps("generators"):
            samples = generate_samples(run_path, step, SAMPLE_COUNT)
            scores.append(scorer([samples[:score_sample_count]]).score)
            for name, evaluator in evaluators.items():
                distances[name].append(evaluator.compute_metrics(samples)["fd"])
            cells = [f"{values[-1]:.4g}" for values in (scores, *distances.values())]
            print_row(run_path.name, step, *cells)
    for name, values in distances.items():
        print_row(name, f"{len(scores)} checkpoints", f"{spearmanr(scores, values).statistic:.3f}")


if __name__ == "__main__":
    main()
