"""Measure each model's specific capability with separately trained classifiers."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from benchmarks.classifier import ReferenceClassifier, load_or_train_classifier
from benchmarks.common import create_parser, print_row, run_gan_train
from benchmarks.digit_domains import HOLDOUT_COUNT, create_digit_domains, write_training_images
from gan_cli.inference.model import load_model
from gan_cli.metrics.fidelity import compute_fidelity_metrics
from gan_cli.nets.translation import DIRECTIONS
from gan_cli.nets.xgan import XGANTranslator

SAMPLE_COUNT = 5000
REQUESTED_LABELS = torch.arange(SAMPLE_COUNT) % 10  # A Sampler cycles through the classes.
DATASET_BY_MODEL = {"cgan": "mnist", "infogan": "mnist", "biggan": "fashion_mnist"}
TRANSLATION_MODELS = ("cyclegan", "xgan")


def generate_best_samples(run_path: Path, truncation: float = 1.0) -> Tensor:
    """Return samples [SAMPLE_COUNT, 1, 28, 28] in [-1, 1] from the best checkpoint at `run_path`.

    Their labels are REQUESTED_LABELS.
    """
    sampler = load_model(run_path).sampler
    return torch.cat(list(sampler.generate_batches(1, SAMPLE_COUNT, truncation=truncation)))


def evaluate_conditioning(run_path: Path, classifier: ReferenceClassifier) -> list[str]:
    """Return table cells with the class accuracy, intra-class variance, precision and recall."""
    samples = generate_best_samples(run_path)
    accuracy = (classifier.predict_labels(samples) == REQUESTED_LABELS).float().mean()
    variance_ratios = []
    for label in range(10):
        real_images = classifier.real_images[classifier.real_labels == label]
        variance_ratios.append(samples[label::10].var(0).sum() / real_images.var(0).sum())
    cells = [
        f"class accuracy {accuracy:.1%}",
        f"intra-class variance ratio {min(variance_ratios):.2f}-{max(variance_ratios):.2f}",
    ]
    for truncation in (1, 0.7, 0.4):
        features = classifier.extract_features(generate_best_samples(run_path, truncation)[:2000])
        metrics = compute_fidelity_metrics(features, classifier.real_features[:2000], 0)
        cells.append(
            f"truncation {truncation}: precision {metrics['precision']:.2f}, "
            f"recall {metrics['recall']:.2f}"
        )
    return cells


def evaluate_categorical_code(run_path: Path, classifier: ReferenceClassifier) -> list[str]:
    """Return a table cell with the accuracy under the best assignment of code values to digits."""
    predictions = classifier.predict_labels(generate_best_samples(run_path))
    confusion = np.bincount(10 * REQUESTED_LABELS + predictions, minlength=100).reshape(10, 10)
    accuracy = confusion[linear_sum_assignment(confusion, maximize=True)].sum() / SAMPLE_COUNT
    return [f"code matches digit {accuracy:.1%}"]


def compute_stroke_color_std(colored_digits: Tensor, plain_digits: Tensor) -> float:
    """Return the mean color std within the strokes of `colored_digits`, in 8-bit levels.

    `plain_digits` locates the strokes. Both are [count, 3, 28, 28] in [-1, 1].
    """
    stroke_stds = []
    for colored_digit, plain_digit in zip(colored_digits, plain_digits, strict=True):
        stroke_pixels = colored_digit[:, plain_digit[0] > 0.9]
        stroke_stds.append(stroke_pixels.std(1).mean())
    return float(127.5 * torch.stack(stroke_stds).nanmean())


def evaluate_translation(run_path: Path, root: Path, photo_directory: Path) -> list[str]:
    """Return table cells that rate the run's translations of held-out digits in both directions.

    The accuracy is that of a classifier of both the digit and the domain.
    """
    domains = create_digit_domains(root, photo_directory)
    label_offsets = {"a": 0, "b": 10}
    classifier = load_or_train_classifier(
        "digit_domains",
        torch.cat([domains[name].images[:-HOLDOUT_COUNT] for name in domains]),
        torch.cat(
            [domains[name].labels[:-HOLDOUT_COUNT] + label_offsets[name] for name in domains]
        ),
    )
    sampler = load_model(run_path).sampler
    cells = []
    for source, target in DIRECTIONS:
        inputs = domains[source].images[-HOLDOUT_COUNT:]
        expected_labels = domains[source].labels[-HOLDOUT_COUNT:] + label_offsets[target]
        outputs = sampler.translate(inputs, target)
        accuracy = (classifier(outputs).argmax(1) == expected_labels).float().mean()
        cells.append(f"{source} to {target}: correct digit and domain {accuracy:.1%}")
        if target == "b":
            cells.append(f"stroke color std {compute_stroke_color_std(outputs, inputs):.1f} levels")
        generator = sampler.generator
        if isinstance(generator, XGANTranslator):
            code_difference = generator.encode(outputs, target) - generator.encode(inputs, source)
            cells.append(f"code MSE {code_difference.square().mean():.2f}")
    return cells


def prepare_data_overrides(model: str, args: argparse.Namespace, directory: Path) -> list[str]:
    """Return the data overrides of `model`, writing the digit domains to `directory` if needed."""
    if model not in TRANSLATION_MODELS:
        return [f"data={DATASET_BY_MODEL[model]}", f"data.root={args.root}"]
    if not (directory / "b").exists():
        write_training_images(create_digit_domains(args.root, args.photos), directory)
    return [f"data.a={directory}/a", f"data.b={directory}/b", "data.size=28"]


def evaluate_run(model: str, run_path: Path, args: argparse.Namespace) -> list[str]:
    """Return the table cells of the evaluation that suits `model`."""
    if model in TRANSLATION_MODELS:
        return evaluate_translation(run_path, args.root, args.photos)
    classifier = ReferenceClassifier(DATASET_BY_MODEL[model], args.root)
    if model == "infogan":
        return evaluate_categorical_code(run_path, classifier)
    return evaluate_conditioning(run_path, classifier)


def main() -> None:
    """Train each model on each seed, and print one table row per run."""
    models = [*DATASET_BY_MODEL, *TRANSLATION_MODELS]
    parser = create_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=models, choices=models)
    parser.add_argument("--seeds", nargs="+", default=[1, 2, 3])
    parser.add_argument("--runs", type=Path, help="output directory; existing runs are reused")
    parser.add_argument("--set", nargs="+", default=[], help="additional key=value overrides")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = args.runs or Path(temporary_directory)
        for model in args.models:
            data_overrides = prepare_data_overrides(model, args, output_directory)
            for seed in args.seeds:
                overrides = [f"model={model}", f"seed={seed}", *args.set]
                run_path = output_directory / "_".join(overrides)
                launch_overrides = [f"device={args.device}", f"out={run_path}", "resume=auto"]
                usage = run_gan_train(*overrides, *data_overrides, *launch_overrides)
                cells = evaluate_run(model, run_path, args)
                print_row(" ".join(overrides), f"{usage.seconds:.0f} s", *cells)


if __name__ == "__main__":
    main()
