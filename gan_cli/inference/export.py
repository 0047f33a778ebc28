"""Exporting a trained generator as an ONNX, torch.export or safetensors file."""

import io
import json
import logging
import warnings

import safetensors.torch
import torch

from gan_cli.config.requests import ExportRequest
from gan_cli.inference.export_target import ExportFormat, ExportTarget
from gan_cli.inference.model import TrainedModel
from gan_cli.inference.writers import create_writer
from gan_cli.inference.writers.base import ExportSpec
from gan_cli.runs.checkpoint import create_export_metadata
from gan_cli.utils.files import create_output_directory, open_atomic
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger


def export_model(model: TrainedModel, request: ExportRequest, target: ExportTarget) -> None:
    """Run gan-export: write the generator of `model` to `target`, and log its signature."""
    if target.format is ExportFormat.SAFETENSORS:
        content = _serialize_safetensors(model)
        description = "the generator's weights"
    else:
        writer = create_writer(model)
        writer.validate_direction(request.direction)
        spec = writer.create_export_spec(request)
        description = spec.description
        domain_metadata = {
            f"{role}_domain": json.dumps(domain.to_dict()) for role, domain in spec.domains.items()
        }
        if target.format is ExportFormat.ONNX:
            content = _serialize_onnx(spec, _create_model_metadata(model) | domain_metadata)
        else:
            content = _serialize_pt2(spec, domain_metadata)

    create_output_directory(target.path.parent)
    with open_atomic(target.path) as file:
        file.write(content)
    if not model.has_numeric_class_names:
        legend = ", ".join(f"{label} is {name}" for label, name in enumerate(model.class_names))
        logger.info(f"Labels: {legend}")
    logger.info(f"Wrote {format_path(target.path)}: {description}")


def _trace_program(spec: ExportSpec) -> torch.export.ExportedProgram:
    """Trace `spec.module` with a dynamic batch dimension."""
    example_inputs = tuple(spec.example_inputs.values())
    dynamic_shapes = [{0: torch.export.Dim("batch")}] * len(example_inputs)
    # torch.export cannot reliably store channels-last weights.
    module = spec.module.to(memory_format=torch.contiguous_format)
    program = torch.export.export(module, example_inputs, dynamic_shapes=dynamic_shapes)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it would disclose file paths of this machine
    return program


def _serialize_pt2(spec: ExportSpec, metadata: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    torch.export.save(_trace_program(spec), buffer, extra_files=metadata)
    return buffer.getvalue()


def _serialize_onnx(spec: ExportSpec, metadata: dict[str, str]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        onnx_program = torch.onnx.export(
            _trace_program(spec),
            input_names=list(spec.example_inputs),
            output_names=[spec.output_name],
            verbose=False,
        )
    assert onnx_program
    onnx_program.model.metadata_props.update(metadata)
    return onnx_program.model_proto.SerializeToString()


def _serialize_safetensors(model: TrainedModel) -> bytes:
    """Serialize the weights, with metadata that lets `run=` and `init=` load the file."""
    metadata = _create_model_metadata(model)
    metadata |= create_export_metadata(model.config.to_raw(), model.dataset_info, model.step)
    weights = {name: tensor.contiguous() for name, tensor in model.generator.state_dict().items()}
    return safetensors.torch.save(weights, metadata)


def _create_model_metadata(model: TrainedModel) -> dict[str, str]:
    """Return the JSON-encoded settings that rebuild the network of `model`, without data paths."""
    shapes = model.sampler.shapes
    raw_config = model.config.to_raw()
    is_rectangular = len(set(shapes.sample_shape[1:])) > 1
    metadata = {
        "model": raw_config["model"],
        "net": raw_config["net"],
        "size": list(shapes.picture) if is_rectangular else shapes.size,
        "channels": shapes.channels,
        "classes": model.class_names,
        "step": model.step,
    }
    return {key: json.dumps(value) for key, value in metadata.items()}
