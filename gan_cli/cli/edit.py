"""The gan-edit command, which edits photos with a trained generator."""

from collections.abc import Sequence

from gan_cli.cli.command import run_command
from gan_cli.cli.model_source import MODEL_SOURCE_HELP, load_requested_model
from gan_cli.config.overrides import parse_single_values
from gan_cli.config.requests import EditRequest
from gan_cli.config.validation import validate_model

HELP = f"""\
Edit a photo with a trained generator. The input file is never overwritten.

  gan-edit run=latest input=cat.jpg out=sheet.png                   a preview of the directions
  gan-edit run=latest input=cat.jpg direction=2 amount=1.5 out=turned.jpg
  gan-edit run=latest input=cat.jpg toward=other.jpg out=between.jpg
  gan-edit run=latest input=cat.jpg paint=strokes.png out=painted.jpg
  gan-edit run=latest input=cat.jpg fill=mask.png out=filled.jpg
  gan-edit run=latest input=cat.jpg detail=false out=redrawn.png    the generator's reconstruction

{MODEL_SOURCE_HELP}
input=        a photo, or a directory or zip archive of photos; out= is then a directory
direction=    0 to 15; amount=2 is the distance in standard deviations, and may be negative
label=        for a conditional model, the target class; amount=1
toward=       another photo to blend with; amount=0.5 is its weight
paint=        colored strokes on a transparent background, in the photo's shape; amount=1
fill=         a mask in the photo's shape, whose white regions are inpainted
detail=true   keeps the photo's resolution and detail; false writes the generator's output
overwrite=false  device=auto|cpu|cuda|mps"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run gan-edit with `argv`, and return the exit status."""
    return run_command(_run_edit, lambda: HELP, argv)


def _run_edit(args: list[str]) -> None:
    request = validate_model(EditRequest, parse_single_values(args))
    request.check_edit_keys()
    model = load_requested_model(request, request.device)
    from gan_cli.editing.batch import edit_files

    edit_files(model, request)
