"""Compare 500 samples with 800 real photos in DINOv2 features at 112 px, outside gan-train's score.

python -m benchmarks.reference_metrics REAL_DIRECTORY RUN...
"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from benchmarks.common import compute_frechet_distance, generate_samples, print_row
from gan_cli.data.dataset import ImageDataset
from gan_cli.data.listing import find_image_files
from gan_cli.images.conversion import normalize_pixels, quantize_images
from gan_cli.images.grids import make_grid
from gan_cli.images.marker import save_png
from gan_cli.metrics.dinov2 import DINOV2, Dinov2
from gan_cli.metrics.feature_cache import get_cached_features
from gan_cli.metrics.memorization import MemorizationDetector, create_thumbnails
from gan_cli.nets.pretrained import ImageNetPreprocessor, PretrainedModel
from gan_cli.runs.directory import RunDirectory
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.size import Size

SAMPLE_COUNT = 500
MAX_REAL_COUNT = 800
DINOV2_RESOLUTION = 112
COVERAGE_NEIGHBOR_COUNT = 5
VGG16 = PretrainedModel("timm/vgg16.tv_in1k", "vgg16", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")


@functools.cache
def load_reference_images(directory: Path, resolution: int) -> ImageDataset:
    """Return the images in `directory`, composited on white, center-cropped and Lanczos-resized.

    This uses Pillow directly, so that the result does not depend on gan-train's decoder.
    """
    size = Size.from_config(resolution)
    images = []
    for record in find_image_files(directory):
        image = Image.open(directory / record.name).convert("RGBA")
        opaque_image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        images.append(ImageOps.fit(opaque_image.convert("RGB"), size, Image.Resampling.LANCZOS))
    pixels = np.stack(images)
    return ImageDataset(pixels, compute_fingerprint(pixels.data), size=size)


@functools.cache
def load_feature_extractor(name: str, device: str) -> Callable[[Tensor], Tensor]:
    """Return a function from images in [-1, 1] to "dinov2" or "vgg16" features, [count, dim]."""
    if name == "dinov2":
        return Dinov2(DINOV2.download_weights(), DINOV2_RESOLUTION, torch.device(device))
    trunk = nn.ModuleDict({"features": VGG16.create_meta_model().features})
    weights_path = VGG16.download_weights()
    VGG16.assign_weights(trunk, VGG16.read_weights(weights_path), weights_path)
    network = nn.Sequential(ImageNetPreprocessor(64, "bicubic"), trunk["features"]).to(device)
    return lambda images: network(images).mean((2, 3))


def compute_kernel_distance(real: Tensor, fake: Tensor) -> float:
    """Return the unbiased squared MMD of `real` and `fake` [count, dim], with a cubic kernel."""

    def compute_kernel(features_a: Tensor, features_b: Tensor) -> Tensor:
        return (features_a @ features_b.T / features_a.shape[1] + 1) ** 3

    def compute_off_diagonal_mean(features: Tensor) -> Tensor:
        is_off_diagonal = ~torch.eye(len(features), dtype=torch.bool)
        return compute_kernel(features, features)[is_off_diagonal].mean()

    within_set_terms = compute_off_diagonal_mean(real) + compute_off_diagonal_mean(fake)
    return float(within_set_terms - 2 * compute_kernel(real, fake).mean())


class ReferenceEvaluator:
    """Compares samples with the real images in `directory`, in a pretrained network's features."""

    def __init__(
        self, directory: Path, resolution: int, device: str = "cpu", extractor_name: str = "dinov2"
    ) -> None:
        self.feature_extractor = load_feature_extractor(extractor_name, device)
        self.device = device
        self.dataset = load_reference_images(directory, resolution)
        indices = np.arange(min(MAX_REAL_COUNT, len(self.dataset)))
        self.real_features = get_cached_features(
            lambda: self.extract_features(self.dataset.load_samples(indices)),
            (extractor_name, DINOV2_RESOLUTION),
            self.dataset,
            indices,
        )

    def extract_features(self, images: Tensor) -> Tensor:
        """Return the float64 features [count, dim] of `images`, after quantizing them to 8 bits.

        `images` is [count, 3, height, width] in [-1, 1].
        """
        quantized_images = normalize_pixels(torch.from_numpy(quantize_images(images)))
        features = [
            self.feature_extractor(batch.to(self.device)).cpu()
            for batch in quantized_images.split(50)
        ]
        return torch.cat(features).double()

    def compute_metrics(self, samples: Tensor) -> dict[str, float]:
        """Return the Frechet distance "fd", the kernel distance "kd" and the "coverage".

        `samples` is [count, 3, height, width] in [-1, 1]. Coverage is the fraction of real images
        that have a sample closer than their fifth-nearest real neighbor.
        """
        real = self.real_features
        fake = self.extract_features(samples)
        radii = torch.cdist(real, real).kthvalue(COVERAGE_NEIGHBOR_COUNT + 1).values
        is_covered = torch.cdist(real, fake).amin(1) < radii
        return {
            "fd": compute_frechet_distance(real, fake),
            "kd": compute_kernel_distance(real, fake),
            "coverage": float(is_covered.float().mean()),
        }

    def render_nearest_neighbors(self, samples: Tensor, column_count: int = 16) -> Image.Image:
        """Return a four-row grid for `samples` [count, 3, height, width] in [-1, 1].

        Two rows show the first samples, the third the samples nearest to real images, and the
        fourth those real images.
        """
        detector = MemorizationDetector(self.dataset)
        distance_ratios, real_indices = detector.find_nearest(create_thumbnails(samples))
        closest_indices = distance_ratios.argsort()[:column_count].numpy()
        rows = [
            samples[: 2 * column_count],
            samples[closest_indices],
            self.dataset.load_samples(real_indices[closest_indices]),
        ]
        return make_grid(quantize_images(torch.cat(rows)), column_count)


def evaluate_run(run_path: Path, real_directory: Path) -> None:
    """Print the metrics of the run's best checkpoint, and write nearest.png into the run."""
    samples = generate_samples(run_path, "best", SAMPLE_COUNT)
    evaluator = ReferenceEvaluator(real_directory, samples.shape[-1])
    metrics = evaluator.compute_metrics(samples)
    save_png(evaluator.render_nearest_neighbors(samples), run_path / "nearest.png")
    result = RunDirectory(run_path).read_result()
    print_row(
        run_path.name,
        f"{result.step} steps",
        f"{result.seconds:.0f} s",
        f"score {result.best_score:.1f} at {result.best_step}",
        f"FD {metrics['fd']:.0f}",
        f"coverage {metrics['coverage']:.2f}",
    )


def main() -> None:
    """Evaluate each run against the same real images."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_directory", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    args = parser.parse_args()
    for run_path in args.runs:
        evaluate_run(run_path, args.real_directory)


if __name__ == "__main__":
    main()
