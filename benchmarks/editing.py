"""Measure the quality and latency of gan-edit and gan-studio on photos outside the training set.

python -m benchmarks.editing RUN TRAIN_DIR TEST_DIR --out-of-distribution DIR... --figures DIR
"""

import argparse
import io
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy import ndimage, sparse
from torch import Tensor

from benchmarks.common import compute_mean_psnr, generate_samples, print_row, run_cli_command
from benchmarks.reference_metrics import ReferenceEvaluator
from gan_cli.data.listing import find_image_files
from gan_cli.editing.editor import Editor, create_editor
from gan_cli.images.conversion import quantize_images
from gan_cli.images.grids import make_grid
from gan_cli.images.marker import save_png
from gan_cli.images.raster import Raster
from gan_cli.inference.model import load_model
from gan_cli.studio.editing_backend import EditingBackend
from gan_cli.studio.server import create_app

STROKE_COLORS = ((200, 117, 45), (235, 235, 230), (40, 35, 35))  # Ginger, white and black.
MAX_GRID_COLUMNS = 12
SUBSET_SIZE = 20  # The number of photos in the paint, fill and out-of-distribution benchmarks.


def select_image_paths(directory: Path, count: int) -> list[Path]:
    """Return up to `count` evenly spaced image paths from `directory`."""
    records = find_image_files(directory)
    stride = max(1, len(records) // count)
    return [directory / record.name for record in records[::stride][:count]]


def load_photos(directory: Path, count: int) -> list[Image.Image]:
    """Return up to `count` evenly spaced images from `directory`, in RGB."""
    paths = select_image_paths(directory, count)
    return [Image.open(path).convert("RGBA").convert("RGB") for path in paths]


def save_comparison_grid(batches: list[Tensor], path: Path) -> None:
    """Save a PNG at `path` with one row for each of `batches`.

    Each batch is [count, channels, height, width] in [-1, 1].
    """
    rows = [batch[:MAX_GRID_COLUMNS] for batch in batches]
    save_png(make_grid(quantize_images(torch.cat(rows)), len(rows[0])), path)


def benchmark_latent_edits(
    editor: Editor,
    photos: list[Image.Image],
    evaluator: ReferenceEvaluator,
    samples: Tensor,
    figure_directory: Path,
) -> None:
    """Print the reconstruction quality and the FD after moving along a principal direction.

    `samples` [count, channels, height, width] in [-1, 1] are generated images, for a baseline FD.

    Photo i moves 2 standard deviations along direction i % 4. The sign alternates every 4 photos.
    """
    outputs = {"photos": [], "reconstructed": [], "moved": [], "transferred": []}
    out_of_distribution_flags = []
    for index, photo in enumerate(map(Raster.from_image, photos)):
        inversion = editor.invert_photo(photo)
        amount = -2 if index // 4 % 2 else 2
        edit = editor.move_latent(inversion, amount * editor.get_direction(index % 4))
        outputs["photos"].append(editor.preprocess_photo(photo))
        outputs["reconstructed"].append(editor.reconstruct_photo(inversion).generated)
        outputs["moved"].append(edit.generated)
        outputs["transferred"].append(editor.preprocess_photo(edit.apply_to(photo)))
        out_of_distribution_flags.append(inversion.is_out_of_distribution)
    batches = {name: torch.cat(images) for name, images in outputs.items()}

    psnr = compute_mean_psnr(batches["reconstructed"], batches["photos"])
    print_row("reconstruction PSNR", f"{psnr:.1f} dB")
    print_row("out of distribution", f"{np.mean(out_of_distribution_flags):.0%}")
    cells = [f"samples {evaluator.compute_metrics(samples)['fd']:.0f}"]
    for name in ("photos", "moved", "transferred"):
        cells.append(f"{name} {evaluator.compute_metrics(batches[name])['fd']:.0f}")
    print_row("FD", *cells)
    mean_change = 127.5 * (batches["moved"] - batches["reconstructed"]).abs().mean()
    print_row("mean change", f"{mean_change:.0f} levels")
    save_comparison_grid(list(batches.values()), figure_directory / "moved.png")


def draw_stroke(photo: Image.Image, color: tuple[int, int, int]) -> Image.Image:
    """Return a transparent layer the size of `photo`, with a stroke across the forehead."""
    layer = Image.new("RGBA", photo.size)
    width = photo.width
    endpoints = (0.35 * width, 0.22 * width, 0.65 * width, 0.26 * width)
    ImageDraw.Draw(layer).line(endpoints, color, width // 8)
    return layer


def benchmark_painting(editor: Editor, photos: list[Image.Image], figure_directory: Path) -> None:
    """Print the color error under a stroke, the latency and the change of distant pixels.

    A pixel is distant if it is more than a fifth of the image width from the stroke.
    """
    errors_before = []
    errors_after = []
    durations = []
    distant_changes = []
    inputs = []
    outputs = []
    for index, photo in enumerate(photos):
        color = STROKE_COLORS[index % len(STROKE_COLORS)]
        layer = draw_stroke(photo, color)
        original = Raster.from_image(photo)
        inversion = editor.invert_photo(original)
        start_time = time.perf_counter()
        edit = editor.paint_strokes(inversion, layer)
        durations.append(time.perf_counter() - start_time)
        edited_photo = edit.apply_to(original)

        original_pixels = np.array(photo, float)
        edited_pixels = edited_photo.values.astype(float)
        stroke_mask = np.array(layer)[..., 3] > 0
        distant_mask = ndimage.distance_transform_edt(~stroke_mask) > photo.width / 5
        errors_before.append(np.abs(original_pixels[stroke_mask].mean(0) - color).mean())
        errors_after.append(np.abs(edited_pixels[stroke_mask].mean(0) - color).mean())
        distant_changes.append(np.abs(edited_pixels - original_pixels)[distant_mask].max())
        stroked_photo = Raster.from_image(Image.composite(layer, photo, layer))
        inputs.append(editor.preprocess_photo(stroked_photo))
        outputs.append(editor.preprocess_photo(edited_photo))
    print_row(
        "stroke",
        f"color error {np.mean(errors_before):.0f} to {np.mean(errors_after):.0f} levels",
        f"{np.mean(durations):.2f} s",
        f"max change of distant pixels {max(distant_changes):.0f}",
    )
    save_comparison_grid([torch.cat(inputs), torch.cat(outputs)], figure_directory / "painted.png")


def inpaint_biharmonic(photo: Image.Image, mask: np.ndarray) -> Image.Image:
    """Return `photo` with the pixels of the Boolean `mask` solved from the biharmonic equation."""
    second_differences = [
        sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (length, length)) for length in mask.shape[::-1]
    ]
    laplacian = sparse.kronsum(*second_differences)
    is_masked = mask.flatten()
    equations = (laplacian @ laplacian).tocsr()[is_masked]
    pixels = np.array(photo, float)
    flat_pixels = pixels.reshape(-1, 3)
    boundary_terms = equations[:, ~is_masked] @ flat_pixels[~is_masked]
    flat_pixels[is_masked] = sparse.linalg.spsolve(equations[:, is_masked].tocsc(), -boundary_terms)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def benchmark_inpainting(
    editor: Editor, photos: list[Image.Image], evaluator: ReferenceEvaluator, figure_directory: Path
) -> None:
    """Print the feature distance to the original, for the editor and for biharmonic inpainting.

    Photos are resized to the run's resolution. The mask is a square of a quarter of that width, at
    a random position away from the border.
    """
    resolution = editor.decode_options.size.width
    rng = np.random.default_rng(0)
    outputs = {"original": [], "biharmonic": [], "editor": []}
    for photo in photos:
        resized = Raster.from_image(photo.resize((resolution, resolution)))
        top, left = rng.integers(resolution / 8, resolution * 5 / 8, 2)
        mask = np.zeros((resolution, resolution), bool)
        mask[top : top + resolution // 4, left : left + resolution // 4] = True
        edit = editor.inpaint_region(resized, Image.fromarray(mask).convert("L"))
        outputs["original"].append(editor.preprocess_photo(resized))
        biharmonic = Raster.from_image(inpaint_biharmonic(resized.to_image(), mask))
        outputs["biharmonic"].append(editor.preprocess_photo(biharmonic))
        outputs["editor"].append(editor.preprocess_photo(edit.apply_to(resized)))
    batches = {name: torch.cat(images) for name, images in outputs.items()}
    features = {name: evaluator.extract_features(batch) for name, batch in batches.items()}
    biharmonic_distances = (features["biharmonic"] - features["original"]).norm(dim=1)
    editor_distances = (features["editor"] - features["original"]).norm(dim=1)
    print_row(
        "inpainting",
        f"biharmonic {biharmonic_distances.mean():.1f}",
        f"gan-edit {editor_distances.mean():.1f}",
        f"gan-edit is closer in {(editor_distances < biharmonic_distances).float().mean():.0%}",
    )
    save_comparison_grid(list(batches.values()), figure_directory / "filled.png")


def benchmark_slider(backend: EditingBackend, photo_path: Path) -> None:
    """Print the median latency of the studio's slider requests for the photo at `photo_path`."""
    client = create_app(backend, token="benchmark").test_client()
    client.get("/?token=benchmark")  # sets the cookie

    def post_request(endpoint: str, fields: dict) -> dict:
        response = client.post(f"/api/{endpoint}", headers={"X-Studio": "1"}, data=fields)
        if response.status_code != 200:
            raise SystemExit(f"/api/{endpoint} returned {response.status}: {response.text}")
        return response.json

    upload = (io.BytesIO(photo_path.read_bytes()), photo_path.name)
    version_id = post_request("open_image", {"file": upload})["version_id"]
    durations = []
    for index in range(20):
        fields = {"version_id": version_id, "amounts": f"{index / 10},1", "commit": False}
        start_time = time.perf_counter()
        post_request("move_latent", fields)
        durations.append(time.perf_counter() - start_time)
    print_row("slider", f"{1000 * np.median(durations):.0f} ms")


def benchmark_command(run_path: Path, photo_paths: list[Path], large_photo_path: Path) -> None:
    """Print gan-edit's time and peak memory. Outputs are written beside `large_photo_path`."""
    work_directory = large_photo_path.parent
    input_directory = work_directory / "inputs"
    input_directory.mkdir()
    for path in photo_paths:
        shutil.copy(path, input_directory)
    inputs = {
        "the first photo": Path(shutil.copy(photo_paths[-1], work_directory)),
        "12 megapixels": large_photo_path,
        "12 megapixels, cached": large_photo_path,
        f"a directory of {len(photo_paths)}": input_directory,
    }
    for index, (label, input_path) in enumerate(inputs.items()):
        output_path = work_directory / f"output{index}"
        usage = run_cli_command(
            "edit", f"run={run_path}", f"input={input_path}", "direction=0", f"out={output_path}"
        )
        print_row(label, f"{usage.seconds:.1f} s", f"{usage.peak_bytes / 1e6:.0f} MB")


def main() -> None:
    """Run the editing benchmarks that --only selects, and print their results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("train_directory", type=Path)
    parser.add_argument("test_directory", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument(
        "--out-of-distribution", type=Path, nargs="+", default=[], help="photos of other subjects"
    )
    parser.add_argument("--figures", type=Path, default=Path(), help="output directory for grids")
    parser.add_argument("--only", nargs="+", default=["times", "move", "paint", "fill"])
    args = parser.parse_args()
    model = load_model(args.run)
    editor = create_editor(model)
    evaluator = ReferenceEvaluator(args.train_directory, editor.decode_options.size.width)
    photos = load_photos(args.test_directory, args.count)
    subset_size = min(args.count, SUBSET_SIZE)
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["XDG_CACHE_HOME"] = temporary_directory  # Start with no cached inversions.
        large_photo_path = Path(temporary_directory, "large.jpg")
        photos[0].resize((4000, 3000)).save(large_photo_path, quality=92)
        if "times" in args.only:  # This runs first, because the others fill the inversion cache.
            photo_paths = select_image_paths(args.test_directory, args.count)
            benchmark_command(args.run, photo_paths, large_photo_path)
            benchmark_slider(EditingBackend(editor, model), large_photo_path)
        if "move" in args.only:
            samples = generate_samples(args.run, "best", len(photos))
            benchmark_latent_edits(editor, photos, evaluator, samples, args.figures)
        if "paint" in args.only:
            benchmark_painting(editor, photos[:subset_size], args.figures)
        if "fill" in args.only:
            benchmark_inpainting(editor, photos[:subset_size], evaluator, args.figures)
        for directory in args.out_of_distribution:
            other_photos = map(Raster.from_image, load_photos(directory, subset_size))
            inversions = map(editor.invert_photo, other_photos)
            fraction = np.mean([inversion.is_out_of_distribution for inversion in inversions])
            print_row(f"out of distribution, in {directory.name}", f"{fraction:.0%}")


if __name__ == "__main__":
    main()
