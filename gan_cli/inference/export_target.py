"""Validation of gan-export's output keys. It runs before torch is imported."""

import enum
from dataclasses import dataclass
from pathlib import Path

from gan_cli.config.requests import ExportRequest
from gan_cli.utils.errors import UserError, require_extra
from gan_cli.utils.files import check_output_file, to_absolute_path


class ExportFormat(enum.StrEnum):
    """The values of gan-export's `format=` key, which are also the file extensions."""

    ONNX = "onnx"
    PT2 = "pt2"
    SAFETENSORS = "safetensors"


REQUIRED_MODULES = {
    ExportFormat.ONNX: "onnxscript",
    ExportFormat.PT2: "torch",
    ExportFormat.SAFETENSORS: "safetensors",
}


@dataclass(frozen=True)
class ExportTarget:
    """The absolute path and the format of the file that gan-export writes."""

    path: Path
    format: ExportFormat


def resolve_export_target(request: ExportRequest) -> ExportTarget:
    """Return the path and format of `request`. An unset `out=` or `format=` follows the other.

    Raises:
        UserError: If the keys conflict, the file exists, or the format's package is missing.
    """
    path = to_absolute_path(request.out or f"generator.{request.format or ExportFormat.ONNX}")
    extension = path.suffix[1:].lower()
    if request.format is None and extension not in ExportFormat:
        raise UserError(f"out={request.out} must end in .onnx, .pt2 or .safetensors.")
    export_format = ExportFormat(request.format or extension)
    if extension in ExportFormat and extension != export_format:
        raise UserError(
            f"out={request.out} must end in .{export_format}, to match format={export_format}."
        )
    if export_format is ExportFormat.SAFETENSORS and request.direction:
        raise UserError(
            f"direction={request.direction} has no effect on a safetensors file, which contains "
            "both directions. Remove it."
        )
    check_output_file(path, request.overwrite)
    require_extra("export", REQUIRED_MODULES[export_format])
    return ExportTarget(path, export_format)
