"""Time the first decode of a directory of large photos, and loading of very many small files."""

import io
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from benchmarks.common import create_parser, print_row, run_gan_train
from gan_cli.data.image_folder import load_image_folder
from gan_cli.data.loaders import LoaderOptions, ShuffledLoader
from gan_cli.images.decode import DecodeOptions
from gan_cli.runs.directory import RunDirectory
from gan_cli.utils.size import Size

RESOLUTION = 64
DECODE_OPTIONS = DecodeOptions(Size.from_config(RESOLUTION))
STEP_COUNT = 300
FILES_PER_DIRECTORY = 1000


def write_large_photos(photo_paths: list[Path], output_directory: Path, count: int = 60) -> None:
    """Write `count` 12-megapixel JPEG mosaics of `photo_paths` to `output_directory`/class."""
    (output_directory / "class").mkdir(parents=True)
    rng = np.random.default_rng(0)
    tiles = [Image.open(path).convert("RGB").resize((400, 300)) for path in photo_paths[:200]]
    for index in range(count):
        mosaic = Image.new("RGB", (4000, 3000))
        for tile_index in range(100):
            row, column = divmod(tile_index, 10)
            mosaic.paste(tiles[rng.integers(len(tiles))], (column * 400, row * 300))
        mosaic.save(output_directory / "class" / f"{index}.jpg", quality=90)


def time_torchvision_epoch(directory: Path, worker_count: int) -> float:
    """Return the seconds that one epoch of torchvision's ImageFolder takes on `directory`."""
    transform = transforms.Compose(
        [transforms.Resize(RESOLUTION), transforms.CenterCrop(RESOLUTION), transforms.ToTensor()]
    )
    start_time = time.perf_counter()
    for _ in DataLoader(datasets.ImageFolder(directory, transform), 2, num_workers=worker_count):
        pass
    return time.perf_counter() - start_time


def benchmark_first_decode(photo_paths: list[Path], work_directory: Path) -> None:
    """Print the speedup of an uncached decode over ImageFolder, for three repetitions."""
    image_directory = work_directory / "large"
    write_large_photos(photo_paths, image_directory)
    speedups = []
    for repetition in range(3):
        baseline_seconds = min(
            time_torchvision_epoch(image_directory, worker_count)
            for worker_count in (0, os.cpu_count())
        )
        start_time = time.perf_counter()
        load_image_folder(image_directory, DECODE_OPTIONS, work_directory / f"cache{repetition}")
        speedups.append(baseline_seconds / (time.perf_counter() - start_time))
    print_row("speedup over ImageFolder", *(f"{speedup:.2f}" for speedup in sorted(speedups)))


def encode_thumbnail(path: Path) -> bytes:
    """Return the image at `path` as a 96 x 96 JPEG."""
    buffer = io.BytesIO()
    Image.open(path).resize((96, 96)).save(buffer, "JPEG")
    return buffer.getvalue()


def write_jpeg_files(jpegs: list[bytes], output_directory: Path, count: int) -> None:
    """Write `count` files, cycling through `jpegs`, with FILES_PER_DIRECTORY per subdirectory."""
    for index in range(count):
        subdirectory = output_directory / str(index // FILES_PER_DIRECTORY)
        subdirectory.mkdir(parents=True, exist_ok=True)
        (subdirectory / f"{index}.jpg").write_bytes(jpegs[index % len(jpegs)])


def time_batch_loading(image_directory: Path, cache_directory: Path) -> float:
    """Return the mean seconds to load and preprocess the two batches of one step."""
    dataset = load_image_folder(image_directory, DECODE_OPTIONS, cache_directory)
    loader = ShuffledLoader(dataset, LoaderOptions(batch_size=32, device=torch.device("cpu")))
    start_time = time.perf_counter()
    for step in range(STEP_COUNT):
        for pixels in loader.load_batches(2 * step, 2)["real"]:
            loader.preprocess({"real": pixels})
    return (time.perf_counter() - start_time) / STEP_COUNT


def benchmark_many_files(photo_paths: list[Path], work_directory: Path) -> None:
    """Print the start-up time, memory and data loading time for 10,000 and 100,000 files."""
    jpegs = [encode_thumbnail(path) for path in photo_paths]
    builtin_seconds = statistics.median(
        run_gan_train("steps=1", f"out={work_directory}/digits{index}").seconds
        for index in range(3)
    )
    print_row("built-in data", f"{builtin_seconds:.1f} s")
    cache_directory = work_directory / "cache"
    for file_count in (10_000, 100_000):
        image_directory = work_directory / str(file_count)
        write_jpeg_files(jpegs, image_directory, file_count)
        overrides = [
            "model=r1gan",
            "judge=patches",
            "data=folder",
            f"data.path={image_directory}",
            f"data.cache={cache_directory}",
        ]
        cold_usage = run_gan_train(*overrides, "steps=1", f"out={image_directory}-cold")
        warm_usage = run_gan_train(*overrides, "steps=1", f"out={image_directory}-warm")
        run = RunDirectory(Path(f"{image_directory}-train"))
        training_usage = run_gan_train(
            *overrides, f"steps={STEP_COUNT}", "every.log=50", f"out={run.path}"
        )
        first_record, *_, last_record = run.read_metrics()
        elapsed_seconds = last_record["seconds"] - first_record["seconds"]
        step_seconds = elapsed_seconds / (last_record["step"] - first_record["step"])
        loading_seconds = time_batch_loading(image_directory, cache_directory)
        peak_bytes = max(cold_usage.peak_private_bytes, training_usage.peak_private_bytes)
        print_row(
            f"{file_count:,} files",
            f"first start {cold_usage.seconds:.1f} s",
            f"second {warm_usage.seconds:.1f} s",
            f"{peak_bytes / 1e6:.0f} MB outside mapped files",
            f"data loading {loading_seconds / step_seconds:.1%} of a step",
        )


def main() -> None:
    """Time the first decode and the loading of many files, on images derived from --photos."""
    photo_paths = sorted(create_parser(__doc__).parse_args().photos.rglob("*.jpg"))
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_first_decode(photo_paths, Path(temporary_directory))
        benchmark_many_files(photo_paths, Path(temporary_directory))


if __name__ == "__main__":
    main()
