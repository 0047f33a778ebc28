"""The gan-studio command, which serves a local web page for sampling and editing."""

from collections.abc import Sequence

from gan_cli.cli.command import run_command
from gan_cli.cli.model_source import MODEL_SOURCE_HELP, load_requested_model
from gan_cli.config.overrides import parse_single_values
from gan_cli.config.requests import StudioRequest
from gan_cli.config.validation import validate_model
from gan_cli.utils.errors import require_extra

HELP = f"""\
Browse, interpolate and edit with a trained generator, on a web page served only to localhost.

  gan-studio run=latest

{MODEL_SOURCE_HELP}
port=7860     0 selects any free port
device=auto|cpu|cuda|mps"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run gan-studio with `argv`, and return the exit status."""
    return run_command(_run_studio, lambda: HELP, argv)


def _run_studio(args: list[str]) -> None:
    request = validate_model(StudioRequest, parse_single_values(args))
    require_extra("studio", "flask")
    require_extra("studio", "waitress")
    model = load_requested_model(request, request.device)
    from gan_cli.studio.server import serve_studio

    serve_studio(model, request)
