"""Train the runs with known outcomes against which the diagnosis is tested, and store their logs.

    python -m benchmarks.diagnosis_runs --out DIR [PATTERN ...]

Settings force each outcome. To confirm it without the diagnosis, inspect DIR/MODALITY.png, which
shows the last samples of each run. A run that DIR already holds is not trained again.
"""

import argparse
import fnmatch
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import gan_cli
from benchmarks.common import get_last_grid_path
from gan_cli.data.standard_datasets import load_mnist_5k
from gan_cli.runs.directory import RunDirectory
from gan_cli.utils.size import Size

FIXTURE_PATH = Path(__file__).parents[1] / "tests/metrics/diagnosis_runs.jsonl"
RESULT_KEYS = ("status", "real_score", "untrained_score")
METRIC_NAMES = (
    "step",
    "score",
    "variety",
    "copies",
    "error_ratio",
    "unfaithful",
    "round_trip",
    "w1",
    "good",
    "modes",
    "real_modes",
)
TILE_SIZE = 360

COMMON = "device=cpu threads=1 precision=fp32 every.sample=0 keep.generators=0"
DIGITS = "judge=patches data.size=16 augment=none backbone=none schedule=constant ema.half_life=200"
SMALL_GAN = f"{DIGITS} net=patch net.width=16 model.clusters=0 batch_size=32"
IMAGES = f"{SMALL_GAN} data=folder data.channels=1 data.path={{data}}"
ARRAY = f"{SMALL_GAN} data=array data.path={{data}}"
VECTORS = (
    "schedule=constant ema.half_life=2000 batch_size=64 net.width=32 data=array data.path={data}"
)
TRANSLATION = f"{DIGITS} data.channels=1 net.width=8"
PAIRED = f"model=pix2pix {TRANSLATION} data.mirror=false data.holdout=0.25"
UNPAIRED = f"model=cyclegan {TRANSLATION} data.a={{data}}/digits data.b={{data}}/others"
DIMMING = f"model=cyclegan {TRANSLATION} data.a={{data}}/digits data.b={{data}}/dim"
INVERSION = f"{PAIRED} data.a={{data}}/digits data.b={{data}}/inverted"
RING = "data=ring schedule=constant"
# A generator that trains against a frozen discriminator moves to that network's maxima.
FROZEN_DISCRIMINATOR = "optim.d_lr=1e-12"
# This weight decay halves the generator's weights at every step.
VANISHING_WEIGHTS = "optim.g_lr=1e-4 optim.weight_decay=5000 optim.d_weight_decay=0"


class Case(NamedTuple):
    """A run, and the outcome that its samples show. `parent` names a run that it continues."""

    outcome: str
    overrides: str
    parent: str | None = None


def create_latent_cases(
    modality: str, overrides: str, extension: str, steps: int
) -> dict[str, Case]:
    """Return the cases of a modality whose generator takes latents."""
    full_data = f"{overrides}/{modality}{extension} every.eval={steps // 8}"
    small_data = f"{overrides}/few_{modality}{extension} every.eval={steps // 4}"
    extended = f"steps={steps * 3 // 2}"
    parent = f"{modality}/healthy"
    return {
        parent: Case("healthy", f"{full_data} steps={steps}"),
        f"{modality}/short": Case(
            "short", f"{overrides}/{modality}{extension} steps=12 every.eval=3"
        ),
        f"{modality}/diverged": Case("diverged", f"{extended} optim.g_lr=0.5", parent),
        f"{modality}/collapsed": Case("collapsed", f"{extended} {FROZEN_DISCRIMINATOR}", parent),
        f"{modality}/constant": Case("constant", f"{full_data} steps={steps} {VANISHING_WEIGHTS}"),
        f"{modality}/memorizing": Case("memorizing", f"{small_data} steps={2 * steps}"),
    }


CASES = {
    **create_latent_cases("images", IMAGES, "", steps=400),
    **create_latent_cases("arrays", ARRAY, ".npy", steps=400),
    **create_latent_cases("vectors", VECTORS, ".npy", steps=800),
    # Nothing bounds a vector, so here the frozen discriminator drives the samples away.
    "vectors/drifting": Case("diverged", f"steps=1200 {FROZEN_DISCRIMINATOR}", "vectors/healthy"),
    "vectors/collapsed": Case("collapsed", f"steps=1200 {VANISHING_WEIGHTS}", "vectors/healthy"),
    "points/healthy": Case("healthy", "data=ring steps=2000 every.eval=200"),
    "points/short": Case("short", "data=ring steps=40 every.eval=10"),
    "points/diverged": Case("diverged", "steps=2600 optim.g_lr=1", "points/healthy"),
    "points/constant": Case("constant", f"{RING} steps=600 every.eval=100 {VANISHING_WEIGHTS}"),
    "points/original_gan": Case("collapsed", "model=gan data=ring"),
    "points/smear": Case("smear", "data=ring steps=400 every.eval=80"),
    "paired/healthy": Case("healthy", f"{INVERSION} steps=200 every.eval=20"),
    "paired/short": Case("short", f"{INVERSION} steps=8 every.eval=2"),
    "paired/diverged": Case("diverged", "steps=280 optim.g_lr=0.5", "paired/healthy"),
    "paired/collapsed": Case("collapsed", f"steps=280 {VANISHING_WEIGHTS}", "paired/healthy"),
    "paired/constant": Case("constant", f"{INVERSION} steps=200 every.eval=20 {VANISHING_WEIGHTS}"),
    "paired/memorizing": Case(
        "memorizing",
        f"{PAIRED} data.a={{data}}/few_images data.b={{data}}/few_gray steps=500 every.eval=50",
    ),
    # Unrelated targets that are mostly black saturate the output.
    "paired/black": Case(
        "constant",
        f"{PAIRED} data.a={{data}}/few_images data.b={{data}}/few_others steps=400 every.eval=40",
    ),
    "unpaired/healthy": Case("healthy", f"{DIMMING} steps=160 every.eval=40"),
    "unpaired/inversion": Case("short", f"{UNPAIRED} steps=200 every.eval=25"),
    "unpaired/short": Case("short", f"{UNPAIRED} steps=8 every.eval=2"),
    "unpaired/diverged": Case("diverged", "steps=200 optim.g_lr=0.3", "unpaired/healthy"),
    "unpaired/unfaithful": Case("ignores_input", "steps=275 optim.g_lr=0.3", "unpaired/inversion"),
    "unpaired/collapsed": Case(
        "collapsed",
        f"steps=300 model.cycle=0 model.identity=0 {FROZEN_DISCRIMINATOR}",
        "unpaired/inversion",
    ),
    "unpaired/constant": Case(
        "identity", f"{UNPAIRED} steps=200 every.eval=25 {VANISHING_WEIGHTS}"
    ),
}


def write_datasets(directory: Path) -> None:
    """Write the image directories and the arrays of all cases to `directory`."""
    rng = np.random.default_rng(0)
    digits = rng.permutation(load_mnist_5k(Size(28, 28)).storage[..., 0])
    digits = np.stack([Image.fromarray(digit).resize((16, 16)) for digit in digits[:1000]])
    image_sets = {
        "images": digits,
        "few_images": digits[:12],
        "few_others": digits[12:24],
        "few_gray": digits[12:24] // 2 + 64,
        "digits": digits[:200],
        "inverted": 255 - digits[:200],
        "dim": (0.8 * digits[200:400] + 25).astype(np.uint8),
        "others": 255 - digits[200:400],
    }
    for name, images in image_sets.items():
        (directory / name).mkdir(parents=True)
        for index, pixels in enumerate(images):
            Image.fromarray(pixels).save(directory / name / f"{index}.png")
    centers = 3 * rng.normal(size=(5, 4))
    arrays = {
        "arrays": np.stack([digits, digits.mT], 1) / 255,
        "vectors": centers[rng.integers(5, size=2000)] + rng.normal(size=(2000, 4)),
    }
    for name, array in arrays.items():
        np.save(directory / f"{name}.npy", array)
        np.save(directory / f"few_{name}.npy", array[:12])


def train_case(name: str, output_directory: Path) -> None:
    """Train the run `name` and its parent, or finish it if it was interrupted."""
    case = CASES[name]
    run = RunDirectory(output_directory / name)
    if run.exists:
        if run.read_status() != "done":
            gan_cli.train(resume=str(run.path))
        return
    args = [arg.format(data=output_directory / "data") for arg in case.overrides.split()]
    if case.parent:
        train_case(case.parent, output_directory)
        args.append(f"resume={output_directory / case.parent}")
    gan_cli.train(*COMMON.split(), *args, out=str(run.path))


def summarize_run(name: str, run: RunDirectory) -> dict[str, Any]:
    """Return the fixture's line for `run`, with one column for each metric."""
    result = json.loads((run.path / "result.json").read_text())
    records = [record for record in run.read_metrics() if "score" in record]
    return {
        "name": name,
        "outcome": CASES[name].outcome,
        "result": {key: round_value(result[key]) for key in RESULT_KEYS},
        "metrics": {
            metric: [round_value(record[metric]) for record in records]
            for metric in METRIC_NAMES
            if metric in records[0]
        },
    }


def round_value(value: Any) -> Any:
    """Round a float to three significant digits, and return any other value unchanged."""
    return float(f"{value:.3g}") if isinstance(value, float) else value


def save_contact_sheet(runs: dict[str, RunDirectory], path: Path) -> None:
    """Save the last samples of `runs` side by side."""
    sheet = Image.new("RGB", (TILE_SIZE * len(runs), TILE_SIZE + 16), "white")
    for index, (name, run) in enumerate(runs.items()):
        with Image.open(get_last_grid_path(run)) as grid:
            tile = ImageOps.contain(grid.convert("RGB"), (TILE_SIZE - 8, TILE_SIZE))
        sheet.paste(tile, (index * TILE_SIZE, 16))
        ImageDraw.Draw(sheet).text((index * TILE_SIZE, 2), name, "black")
    sheet.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the directory of the runs")
    parser.add_argument("patterns", nargs="*", default=["*"], help="runs to train, as in points/*")
    args = parser.parse_args()
    output_directory = args.out.resolve()
    if not (output_directory / "data").exists():
        write_datasets(output_directory / "data")
    for pattern in args.patterns:
        for name in fnmatch.filter(CASES, pattern):
            train_case(name, output_directory)

    runs = {name: RunDirectory(output_directory / name) for name in CASES}
    runs = {name: run for name, run in runs.items() if run.read_status() == "done"}
    for modality in {name.partition("/")[0] for name in runs}:
        modality_runs = {name: runs[name] for name in fnmatch.filter(runs, f"{modality}/*")}
        save_contact_sheet(modality_runs, output_directory / f"{modality}.png")
    if len(runs) == len(CASES):
        lines = [json.dumps(summarize_run(name, run)) + "\n" for name, run in runs.items()]
        FIXTURE_PATH.write_text("".join(lines))


if __name__ == "__main__":
    main()
