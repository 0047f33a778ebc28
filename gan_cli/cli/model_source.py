"""Locating and loading the trained model that a command's run= argument names."""

from pathlib import Path
from typing import TYPE_CHECKING

from gan_cli.config.plugins import import_plugins
from gan_cli.config.requests import ModelRequest
from gan_cli.runs.directory import find_latest_directory
from gan_cli.sweeps.directory import resolve_run_path
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import to_absolute_path
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger

if TYPE_CHECKING:
    from gan_cli.inference.model import TrainedModel

MODEL_SOURCE_HELP = """\
run=          a run directory, a checkpoint, a sweep (its best job) or "latest" in ./outputs
checkpoint=   best (default), last or a step
ema=          true (default): the EMA weights; false: the optimized weights
plugins=      [FILE.py], if the run was trained with plug-ins"""
DIRECTION_HELP = "direction=    a_to_b or b_to_a, for a translation model"


def find_source_path(request: ModelRequest, run_name: str) -> Path:
    """Return the existing run directory, sweep directory or file that `run_name` refers to."""
    path = find_latest_directory() if run_name == "latest" else to_absolute_path(run_name)
    if not path.exists():
        raise UserError(f"run={run_name} does not exist.")
    if path.is_file():
        request.reject_keys(["checkpoint"], "when run= is a file")
    return path


def load_requested_model(request: ModelRequest, device: str = "cpu") -> "TrainedModel":
    """Load the model that `request.run` names. A sweep directory selects its best job."""
    path = resolve_run_path(find_source_path(request, request.run))
    return load_model_from_path(request, path, device)


def load_model_from_path(request: ModelRequest, path: Path, device: str) -> "TrainedModel":
    """Import the plug-ins of `request`, and load its checkpoint from the run or file at `path`."""
    import_plugins(request.plugins)
    from gan_cli.inference.model import load_model

    model = load_model(path, request.checkpoint, device, ema=request.ema, plugins=request.plugins)
    logger.info(f"Using {format_path(path)} at step {model.step}.")
    return model
