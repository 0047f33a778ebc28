"""Measure how accurately default runs translate to and from label maps, scans and depth maps.

Each case generates 32 px images, trains with gan-train, translates held-out inputs with
gan-sample, and compares the output files with the expected ones.

    python -m benchmarks.image_domains --set minutes=1
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from benchmarks.common import print_row, run_cli_command, run_gan_train
from gan_cli.runs.directory import RunDirectory

SIZE = 32
TRAIN_COUNT = 100
TEST_COUNT = 32
NOISE_STD = 5
OBJECT_COLORS = np.array([[40, 70, 150], [210, 50, 50], [50, 190, 70], [235, 215, 90]])
MASK_PALETTE = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [128, 128, 0]], np.uint8)
OBJECT_WIDTH = 9
SHADOW_WIDTH = 4
SCAN_RANGE = (-1000, 2000)
DEPTH_RANGE = (500, 4500)

type Pair = tuple[np.ndarray, np.ndarray]
# Maps the stacked inputs, outputs and targets to the figures of a case.
type Measure = Callable[[np.ndarray, np.ndarray, np.ndarray], str]


@dataclass(frozen=True)
class Case:
    """A dataset, the model to train on it, and the measure of the model's outputs."""

    create_pair: Callable[[np.random.Generator], Pair]
    measure: Measure
    extensions: tuple[str, str] = (".png", ".png")
    has_palette: bool = False
    model: str = "pix2pix"


def add_noise(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `pixels` with Gaussian noise, as uint8."""
    return rng.normal(pixels, NOISE_STD).round().clip(0, 255).astype(np.uint8)


def create_surface(rng: np.random.Generator) -> np.ndarray:
    """Return a sum of three random waves, [SIZE, SIZE], scaled to span 0 to 1."""
    frequencies = rng.uniform(-7, 7, (3, 2)) / SIZE
    phases = rng.uniform(0, 2 * np.pi, (3, 1, 1))
    surface = np.sin(np.tensordot(frequencies, np.indices((SIZE, SIZE)), 1) + phases).sum(0)
    return (surface - surface.min()) / np.ptp(surface)


def create_segmentation_pair(rng: np.random.Generator) -> Pair:
    """Return a photo of overlapping rectangles, and its class indices."""
    labels = np.zeros((SIZE, SIZE), np.uint8)
    for class_index in 1 + rng.permutation(len(OBJECT_COLORS) - 1):
        height, width = rng.integers(8, 14, 2)
        top, left = rng.integers(0, (SIZE - height, SIZE - width))
        labels[top : top + height, left : left + width] = class_index
    return add_noise(OBJECT_COLORS[labels], rng), labels


def create_synthesis_pair(rng: np.random.Generator) -> Pair:
    """Return class indices and their photo."""
    photo, labels = create_segmentation_pair(rng)
    return labels, photo


def create_scan_pair(rng: np.random.Generator) -> Pair:
    """Return a uint16 scan from 0 to 800, and the same scan as int16 in SCAN_RANGE."""
    surface = create_surface(rng)
    target = np.interp(surface, (0, 1), SCAN_RANGE)
    return (800 * surface).round().astype(np.uint16), target.round().astype(np.int16)


def create_depth_pair(rng: np.random.Generator) -> Pair:
    """Return a photo whose brightness follows depth, and the uint16 depths in DEPTH_RANGE."""
    surface = create_surface(rng)
    depths = np.interp(surface, (0, 1), DEPTH_RANGE).round().astype(np.uint16)
    return add_noise(surface[..., None] * [250, 180, 90], rng), depths


def create_shadow_pair(rng: np.random.Generator) -> Pair:
    """Return a photo of a rectangle, and the same with a shadow on its right."""
    top, left = rng.integers(6, 14, 2)
    right = left + OBJECT_WIDTH
    photo = np.full((SIZE, SIZE, 3), 230)
    photo[top : top + 12, left:right] = rng.choice(OBJECT_COLORS[1:])
    target = photo.copy()
    target[top : top + 12, right : right + SHADOW_WIDTH] = 30
    return add_noise(photo, rng), add_noise(target, rng)


def find_nearest_classes(photos: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of OBJECT_COLORS to each pixel."""
    return np.linalg.norm(photos[..., None, :] - OBJECT_COLORS, axis=-1).argmin(-1)


def measure_classes(inputs: np.ndarray, outputs: np.ndarray, targets: np.ndarray) -> str:
    """Return the mean IoU and each class's recall, of class indices or of photos of classes."""
    if targets.ndim == 4:
        outputs = find_nearest_classes(outputs)
        targets = inputs
    ious = []
    recalls = []
    for class_index in range(len(OBJECT_COLORS)):
        is_predicted = outputs == class_index
        is_actual = targets == class_index
        ious.append((is_predicted & is_actual).sum() / (is_predicted | is_actual).sum())
        recalls.append(f"{is_predicted[is_actual].mean():.3f}")
    return f"mean IoU {np.mean(ious):.4f}, recalls {', '.join(recalls)}"


def measure_range(inputs: np.ndarray, outputs: np.ndarray, targets: np.ndarray) -> str:
    """Return the dtype and the extreme values of `outputs`."""
    return f"{outputs.dtype}, {outputs.min()} to {outputs.max()}"


def measure_error(inputs: np.ndarray, outputs: np.ndarray, targets: np.ndarray) -> str:
    """Return the mean absolute error relative to the range of `targets`, and the outputs' range."""
    error = np.abs(outputs.astype(float) - targets).mean() / np.ptp(targets.astype(float))
    return f"mean error {error:.2%} of the range; {measure_range(inputs, outputs, targets)}"


def measure_shadows(inputs: np.ndarray, outputs: np.ndarray, targets: np.ndarray) -> str:
    """Return how many outputs have a shadow right of the object and none left, and its IoU."""
    is_predicted = outputs.max(-1) < 100
    is_actual = targets.max(-1) < 100
    ious = (is_predicted & is_actual).sum((1, 2)) / (is_predicted | is_actual).sum((1, 2))
    object_centers = is_actual.any(1).argmax(1) - OBJECT_WIDTH / 2
    is_left = np.arange(SIZE) < object_centers[:, None, None]
    is_correct = is_predicted.any((1, 2)) & ~(is_predicted & is_left).any((1, 2))
    return f"{is_correct.sum()} of {len(ious)} shadows on the right, mean IoU {ious.mean():.2f}"


CASES = {
    "palette_masks": Case(create_segmentation_pair, measure_classes, (".jpg", ".png"), True),
    "index_masks": Case(create_segmentation_pair, measure_classes),
    "index_masks_as_input": Case(create_synthesis_pair, measure_classes),
    "scan_ranges": Case(create_scan_pair, measure_error, (".tif", ".tif")),
    "scan_ranges_cyclegan": Case(
        create_scan_pair, measure_range, (".tif", ".tif"), model="cyclegan"
    ),
    "depth_target": Case(create_depth_pair, measure_error),
    "shadow_right": Case(create_shadow_pair, measure_shadows),
}


def write_image(path: Path, values: np.ndarray, has_palette: bool) -> None:
    """Write `values` in the format of the extension of `path`, optionally with MASK_PALETTE."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, values)
        return
    image = Image.fromarray(values)
    if has_palette:
        image.putpalette(MASK_PALETTE.tobytes())
    image.save(path)


def read_images(directory: Path) -> np.ndarray:
    """Return the stacked values of the numbered images in `directory`, in the order of names."""
    paths = sorted(directory.glob("[0-9]*"))
    images = [
        tifffile.imread(path) if path.suffix == ".tif" else Image.open(path) for path in paths
    ]
    return np.stack(images)


def write_dataset(case: Case, directory: Path) -> None:
    """Write the training pairs to a and b in `directory`, and the others to inputs and targets."""
    rng = np.random.default_rng(0)
    for index in range(TRAIN_COUNT + TEST_COUNT):
        input_name, target_name = ("a", "b") if index < TRAIN_COUNT else ("inputs", "targets")
        source, target = case.create_pair(rng)
        write_image(directory / input_name / f"{index}{case.extensions[0]}", source, False)
        write_image(
            directory / target_name / f"{index}{case.extensions[1]}", target, case.has_palette
        )


def run_case(name: str, directory: Path, overrides: list[str]) -> None:
    """Train and measure the case `name` in `directory`, and print its row."""
    case = CASES[name]
    write_dataset(case, directory)
    run = RunDirectory(directory / "run")
    usage = run_gan_train(
        f"model={case.model}",
        f"data.a={directory / 'a'}",
        f"data.b={directory / 'b'}",
        f"data.cache={directory / 'cache'}",
        f"out={run.path}",
        *overrides,
    )
    sample_args = [f"input={directory / 'inputs'}", f"out={directory / 'outputs'}"]
    if case.model != "pix2pix":
        sample_args.append("direction=a_to_b")
    run_cli_command("sample", f"run={run.path}", *sample_args)
    arrays = [read_images(directory / subset) for subset in ("inputs", "outputs", "targets")]
    step = run.read_metrics()[-1]["step"]
    print_row(name, step, f"{usage.seconds:.0f}", case.measure(*arrays))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--set", nargs="+", default=[], help="overrides, such as minutes=1")
    args = parser.parse_args()
    print_row("case", "steps", "seconds of gan-train", "held-out result")
    print_row(*["---"] * 4)
    for name in args.only:
        with tempfile.TemporaryDirectory() as directory:
            run_case(name, Path(directory), args.set)


if __name__ == "__main__":
    main()
