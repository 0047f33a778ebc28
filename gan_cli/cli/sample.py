"""The gan-sample command, which generates samples from a trained generator."""

from collections.abc import Sequence

from gan_cli.cli.command import run_command
from gan_cli.cli.model_source import DIRECTION_HELP, MODEL_SOURCE_HELP, load_requested_model
from gan_cli.config.overrides import parse_single_values
from gan_cli.config.requests import SampleRequest
from gan_cli.config.validation import validate_model

HELP = f"""\
Generate images with a trained generator. A seed and an index always give the same image.

  gan-sample run=outputs/RUN n=1000 out=pictures      one file for each image
  gan-sample run=latest numbers=true out=grid.png     one grid, with each image's index
  gan-sample run=latest n=1000 out=samples.npz        one array (or .npy), with any classes
  gan-sample run=latest picks=3,17 out=chosen         only the images with these indices
  gan-sample run=latest picks=3,17,40 out=morph.mp4   an interpolation (.mp4, .gif or .webp)
  gan-sample run=latest like=17 n=16 out=more.png     variations of one, at distance variation=0.4
  gan-sample run=outputs/RING n=1000 out=points.csv   from a run on a point set
  gan-sample run=outputs/CYCLEGAN input=photos direction=a_to_b out=translated

Files have the dtype, value range, channels or classes of the run's training (or target) images.

{MODEL_SOURCE_HELP}
{DIRECTION_HELP}
n=64  seed=0  out=pictures  scale=1 (the upscaling factor)
format=       files, grid, interpolation, frames or mix; by default, from the extension of out=
label=        for a conditional model, a class name or index; by default, each class in turn
truncation=1  lower values give more typical and less diverse samples
input=        for a translation model, the directory, zip archive or image to translate
side_by_side= true translates the input half of each file, false all of it; by default, detected
frames=120    in an interpolation, or 30 for each pick; fps=20
overwrite=false  device=auto|cpu|cuda|mps  batch_size=256"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run gan-sample with `argv`, and return the exit status."""
    return run_command(_run_sampling, lambda: HELP, argv)


def _run_sampling(args: list[str]) -> None:
    request = validate_model(SampleRequest, parse_single_values(args))
    model = load_requested_model(request, request.device)
    from gan_cli.inference.writers import write_samples

    write_samples(model, request)
