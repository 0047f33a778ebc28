"""Evaluate translation models on held-out photos with the reference metrics.

python -m benchmarks.translation paired TEST_DIRECTORY RUN...
python -m benchmarks.translation paper TEST_DIRECTORY TRAIN_DIRECTORY --derive edges --minutes 10
python -m benchmarks.translation unpaired TEST_DIRECTORY RUN...     # with a/ and b/ in it

Each saves a grid of its outputs in the run directory or, for `paper`, in the working directory.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.baseline_pix2pix import CROP_RESOLUTION, train_pix2pix
from benchmarks.common import compute_mean_psnr, print_row
from benchmarks.reference_metrics import ReferenceEvaluator
from gan_cli.images.conversion import quantize_images
from gan_cli.images.filters import INPUT_FILTERS, compute_chroma_std, to_grayscale
from gan_cli.images.grids import make_grid
from gan_cli.images.marker import save_png
from gan_cli.inference.model import load_model
from gan_cli.nets.translation import DIRECTIONS

GRID_COLUMNS = 12
GRID_FILENAME = "holdout.png"


def load_all_images(evaluator: ReferenceEvaluator) -> Tensor:
    """Return the real images of `evaluator`, [count, 3, height, width] in [-1, 1]."""
    return evaluator.dataset.load_samples(evaluator.dataset.indices)


def compute_retrieval_accuracy(queries: Tensor, references: Tensor) -> float:
    """Return the fraction of `queries` whose nearest item of `references` has the same index.

    Both tensors are [count, ...], and are flattened for the Euclidean distance.
    """
    nearest_indices = torch.cdist(queries.flatten(1), references.flatten(1)).argmin(1)
    return float((nearest_indices == torch.arange(len(references))).float().mean())


def format_retrieval_accuracy(outputs: Tensor, evaluator: ReferenceEvaluator) -> str:
    """Return, as text, how often an output's nearest real image in `evaluator` has its index.

    `outputs` is [count, 3, height, width] in [-1, 1].
    """
    output_features = evaluator.extract_features(outputs)
    feature_accuracy = compute_retrieval_accuracy(output_features, evaluator.real_features)
    pixel_accuracy = compute_retrieval_accuracy(outputs, load_all_images(evaluator))
    return f"{feature_accuracy:.0%} in features, {pixel_accuracy:.0%} in pixels"


def save_comparison_grid(batches: list[Tensor], path: Path) -> None:
    """Save an RGB PNG at `path` with one row for each of `batches`.

    Each batch is [count, 1 or 3, height, width] in [-1, 1].
    """
    rows = [batch[:GRID_COLUMNS].expand(-1, 3, -1, -1) for batch in batches]
    save_png(make_grid(quantize_images(torch.cat(rows)), GRID_COLUMNS), path)


def evaluate_paired(
    label: str,
    translate: Callable[[Tensor], Tensor],
    filter_name: str,
    evaluator: ReferenceEvaluator,
    grid_path: Path,
) -> None:
    """Print the FD of `translate`, and the metrics specific to the input filter `filter_name`."""
    targets = load_all_images(evaluator)
    inputs = INPUT_FILTERS[filter_name](targets)
    outputs = torch.cat([translate(batch) for batch in inputs.split(50)])
    cells = [f"FD {evaluator.compute_metrics(outputs)['fd']:.0f}"]
    if filter_name == "edges":
        cells.append(f"nearest to its target: {format_retrieval_accuracy(outputs, evaluator)}")
    elif filter_name == "grey":
        output_chroma = outputs - to_grayscale(outputs)
        target_chroma = targets - to_grayscale(targets)
        std_ratio = compute_chroma_std(outputs) / compute_chroma_std(targets)
        cells.append(f"chroma std ratio {std_ratio:.2f}")
        cells.append(f"chroma error {127.5 * (output_chroma - target_chroma).abs().mean():.2f}")
    elif filter_name == "low_res":
        cells.append(f"{compute_mean_psnr(outputs, targets):.2f} dB")
    print_row(label, *cells)
    save_comparison_grid([inputs, outputs, targets], grid_path)


def evaluate_paired_run(run_path: Path, test_directory: Path) -> None:
    """Evaluate a pix2pix run. For super-resolution, also evaluate bicubic upsampling."""
    model = load_model(run_path)
    filter_name = model.config.data["derive"]
    evaluator = ReferenceEvaluator(test_directory, model.config.data["size"])
    grid_path = run_path / GRID_FILENAME
    if filter_name == "low_res":  # That filter's output is already upsampled bicubically.
        evaluate_paired("bicubic", lambda images: images, filter_name, evaluator, grid_path)
    evaluate_paired(
        f"{run_path.name}, step {model.step}",
        lambda images: model.sampler.translate(images, "b"),
        filter_name,
        evaluator,
        grid_path,
    )


def evaluate_paper_baseline(train_directory: Path, args: argparse.Namespace) -> None:
    """Train the paper's pix2pix on `train_directory`, and print its metrics on the test images."""
    evaluator = ReferenceEvaluator(args.test_directory, CROP_RESOLUTION)
    generator, step_count = train_pix2pix(args.minutes, train_directory, INPUT_FILTERS[args.derive])
    grid_path = Path(f"paper_{args.derive}.png")
    evaluate_paired(f"paper, {step_count} steps", generator, args.derive, evaluator, grid_path)


def evaluate_unpaired_run(run_path: Path, test_directory: Path) -> None:
    """Print, for each direction, the KD before and after translation and the retrieval accuracy."""
    model = load_model(run_path)
    evaluators = {
        domain: ReferenceEvaluator(test_directory / domain, model.config.data["size"])
        for domain in ("a", "b")
    }
    cells = []
    grid_rows = []
    for source, target in DIRECTIONS:
        inputs = load_all_images(evaluators[source])
        outputs = model.sampler.translate(inputs, target)
        input_distance = evaluators[target].compute_metrics(inputs)["kd"]
        output_distance = evaluators[target].compute_metrics(outputs)["kd"]
        accuracy_text = format_retrieval_accuracy(outputs, evaluators[source])
        cells.append(f"{source} to {target}: KD {input_distance:.2f} to {output_distance:.2f}")
        cells.append(f"nearest to its input: {accuracy_text}")
        grid_rows += [inputs, outputs]
    print_row(run_path.name, f"step {model.step}", *cells)
    save_comparison_grid(grid_rows, run_path / GRID_FILENAME)


def main() -> None:
    """Evaluate each run, or train and evaluate the paper's model on each directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["paired", "paper", "unpaired"])
    parser.add_argument("test_directory", type=Path)
    parser.add_argument("paths", type=Path, nargs="+", help="runs, or training directories")
    parser.add_argument("--derive", choices=INPUT_FILTERS)
    parser.add_argument("--minutes", type=float, default=10)
    args = parser.parse_args()
    for path in args.paths:
        if args.mode == "unpaired":
            evaluate_unpaired_run(path, args.test_directory)
        elif args.mode == "paper":
            evaluate_paper_baseline(path, args)
        else:
            evaluate_paired_run(path, args.test_directory)


if __name__ == "__main__":
    main()
