"""Compare the augmentations at several dataset sizes, scored against held-out images."""

import random
import shutil
import tempfile
from pathlib import Path

import torch

from benchmarks.common import create_parser, generate_samples, print_row, run_gan_train
from gan_cli.data.image_folder import load_image_folder
from gan_cli.data.listing import find_image_files
from gan_cli.images.decode import DecodeOptions
from gan_cli.metrics.frechet import FrechetScorer
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.utils.size import Size

RESOLUTION = 32


def copy_images(paths: list[Path], output_directory: Path) -> None:
    """Copy the files at `paths` into a new `output_directory`, named by their index."""
    output_directory.mkdir(parents=True)
    for index, path in enumerate(paths):
        shutil.copyfile(path, output_directory / f"{index}{path.suffix}")


def main() -> None:
    """Sweep over dataset sizes and augmentations, and print each job's scores."""
    parser = create_parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 200, 600])
    parser.add_argument("--held-out", type=int, default=200)
    parser.add_argument(
        "--set", nargs="+", default=["model=rpgan", "optim=adam", "steps=6000", "penalty.weight=1"]
    )
    parser.add_argument("--runs", type=Path, help="output directory for the runs")
    args = parser.parse_args()
    paths = [args.photos / record.name for record in find_image_files(args.photos)]
    random.Random(0).shuffle(paths)

    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = args.runs or Path(temporary_directory)
        holdout_directory = output_directory / "holdout"
        cache_directory = output_directory / "cache"
        copy_images(paths[: args.held_out], holdout_directory)
        for size in args.sizes:
            copy_images(paths[args.held_out :][:size], output_directory / str(size))
        sweep = SweepDirectory(output_directory / "sweep")
        run_gan_train(
            "-m",
            "data=folder",
            "data.path=" + ",".join(str(output_directory / str(size)) for size in args.sizes),
            "augment=none,diffaugment,ada",
            f"data.size={RESOLUTION}",
            f"data.cache={cache_directory}",
            f"device={args.device}",
            "hydra/launcher=joblib",
            f"out={sweep.path}",
            *args.set,
        )

        decode_options = DecodeOptions(Size.from_config(RESOLUTION))
        holdout_dataset = load_image_folder(holdout_directory, decode_options, cache_directory)
        scorer = FrechetScorer(holdout_dataset, torch.device("cpu"))
        print_row("images", "augment", "held-out score", "training score")
        for job in sweep.read_jobs():
            holdout_score = scorer(generate_samples(job.run.path, "last", 2048).split(256)).score
            dataset_size = Path(job.overrides["data.path"]).name
            print_row(
                dataset_size, job.overrides["augment"], f"{holdout_score:.1f}", f"{job.score:.1f}"
            )


if __name__ == "__main__":
    main()
