"""Measure the time, memory and classifier metrics of each model at its default settings."""

import tempfile
from pathlib import Path

from benchmarks.classifier import ReferenceClassifier
from benchmarks.common import create_parser, generate_samples, print_row, run_gan_train
from gan_cli.runs.directory import RunDirectory


def main() -> None:
    """Train each model on each seed, and print one table row per run."""
    parser = create_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=["r1gan", "wgan_gp"])
    parser.add_argument("--seeds", nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--data", default="mnist_5k", choices=["mnist_5k", "mnist", "fashion_mnist"]
    )
    parser.add_argument("--runs", type=Path, help="output directory for the runs")
    parser.add_argument("--set", nargs="+", default=[], help="additional key=value overrides")
    args = parser.parse_args()
    classifier = ReferenceClassifier(args.data.removesuffix("_5k"), args.root, args.device)
    overrides = [f"data={args.data}", f"device={args.device}"]
    if args.data != "mnist_5k":
        overrides.append(f"data.root={args.root}")

    print_row("model", "seed", "seconds", "peak MB", "score", "recognized", "rarest", "Frechet")
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = args.runs or Path(temporary_directory)
        for model in args.models:
            for seed in args.seeds:
                run_path = output_directory / f"{args.data}-{model}-{seed}"
                usage = run_gan_train(
                    *overrides, f"model={model}", f"seed={seed}", *args.set, f"out={run_path}"
                )
                metrics = classifier.compute_metrics(generate_samples(run_path, "best"))
                print_row(
                    model,
                    seed,
                    f"{usage.seconds:.0f}",
                    f"{usage.peak_bytes / 1e6:.0f}",
                    f"{RunDirectory(run_path).read_result().best_score:.2f}",
                    f"{metrics['recognized']:.1%}",
                    f"{metrics['rarest']:.1%}",
                    f"{metrics['frechet']:.1f}",
                )


if __name__ == "__main__":
    main()
