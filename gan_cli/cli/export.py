"""The gan-export command, which saves a trained generator in a portable format."""

from collections.abc import Sequence

from gan_cli.cli.command import run_command
from gan_cli.cli.model_source import DIRECTION_HELP, MODEL_SOURCE_HELP, load_requested_model
from gan_cli.config.overrides import parse_single_values
from gan_cli.config.requests import ExportRequest
from gan_cli.config.validation import validate_model
from gan_cli.inference.export_target import resolve_export_target

HELP = f"""\
Save a trained generator for use without gan-train.

  gan-export run=outputs/RUN format=onnx out=generator.onnx

{MODEL_SOURCE_HELP}
{DIRECTION_HELP}
format=       onnx, pt2 (torch.export) or safetensors; by default, the extension of out=
out=generator.onnx  overwrite=false

onnx and pt2 take z [batch, latent], sampled from N(0, 1), and, if the model is conditional,
labels [batch]. They return images [batch, channels, height, width] in [-1, 1], or points.
A translation model also takes such images, named "input". A label map is one-hot as an input,
and class probabilities as an output. The classes and the value range are printed and stored.
safetensors stores the weights (both directions of a translation model) and the run's config.
gan-sample run= and gan-train init= accept that file too."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run gan-export with `argv`, and return the exit status."""
    return run_command(_run_export, lambda: HELP, argv)


def _run_export(args: list[str]) -> None:
    request = validate_model(ExportRequest, parse_single_values(args))
    target = resolve_export_target(request)
    model = load_requested_model(request)
    from gan_cli.inference.export import export_model

    export_model(model, request, target)
