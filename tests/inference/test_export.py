"""Tests of gan-export's output keys, and of loading exported files without this package."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from gan_cli.config.requests import ExportRequest
from gan_cli.inference.export_target import ExportFormat, resolve_export_target
from gan_cli.loading import load_generator
from gan_cli.sampling import latents
from gan_cli.utils.errors import UserError
from tests.helpers import read_pixels

MODEL_OVERRIDES = {
    "dcgan": "model=dcgan data.size=28",
    "cgan": "model=cgan net=resnet",
    "gan": "model=gan",
}
SAMPLE_COUNT = 5

# For each directory in argv, this runs both exported models at two batch sizes.
STANDALONE_INFERENCE_SCRIPT = """
import sys
sys.modules["gan_cli"] = None  # importing it raises ImportError
import numpy as np, torch
if sys.version_info < (3, 15):
    from onnxruntime import InferenceSession
else:  # onnxruntime has no build for this version, so ONNX's reference runtime takes over
    from onnx.reference import ReferenceEvaluator as InferenceSession

for directory in sys.argv[1:]:
    inputs = dict(np.load(f"{directory}/inputs.npz"))
    session = InferenceSession(f"{directory}/generator.onnx")
    module = torch.export.load(f"{directory}/generator.pt2").module()
    for batch_size in (1, 5):
        batch = {name: array[:batch_size] for name, array in inputs.items()}
        np.save(f"{directory}/onnx_{batch_size}", session.run(["pictures"], batch)[0])
        outputs = module(*map(torch.tensor, batch.values()))
        np.save(f"{directory}/pt2_{batch_size}", outputs.detach())
"""


@pytest.mark.usefixtures("no_reports", "no_evaluation")
def test_exported_models_match_samples_without_package(train_tiny, gan_sample, gan_export):
    for name, overrides in MODEL_OVERRIDES.items():
        train_tiny(overrides, f"steps=5 optim.lr=0.02 out={name}/run")
        gan_sample(f"run={name}/run n={SAMPLE_COUNT} device=cpu out={name}/samples")
        gan_export(f"run={name}/run format=onnx out={name}/generator.onnx")
        gan_export(f"run={name}/run out={name}/generator.pt2")
        gan_export(f"run={name}/run out={name}/generator.safetensors")

        generator = load_generator(f"{name}/run")
        weights = load_file(f"{name}/generator.safetensors")
        torch.testing.assert_close(weights, dict(generator.state_dict()))
        for extension in ("onnx", "pt2"):
            assert b"gan_cli/nets" not in Path(name, f"generator.{extension}").read_bytes()
        inputs = {"z": latents(0, SAMPLE_COUNT, generator.latent)}
        if name == "cgan":
            inputs["labels"] = np.arange(SAMPLE_COUNT)
        np.savez(f"{name}/inputs", **inputs)

    # One subprocess serves all models, because importing torch takes longer than running them.
    subprocess.run(
        [sys.executable, "-c", STANDALONE_INFERENCE_SCRIPT, *MODEL_OVERRIDES], check=True
    )
    for name in MODEL_OVERRIDES:
        paths = sorted(Path(name, "samples").glob("*.png"))
        expected = np.stack([read_pixels(path) for path in paths])
        for output_name in ("onnx_1", "onnx_5", "pt2_1", "pt2_5"):
            actual = (np.load(f"{name}/{output_name}.npy").transpose(0, 2, 3, 1) + 1) * 127.5
            assert np.abs(actual - expected[: len(actual)]).max() <= 1, (name, output_name)


@pytest.mark.parametrize(
    "keys, expected_name, expected_format",
    [
        ({}, "generator.onnx", ExportFormat.ONNX),
        ({"format": "pt2"}, "generator.pt2", ExportFormat.PT2),
        ({"out": "model.SAFETENSORS"}, "model.SAFETENSORS", ExportFormat.SAFETENSORS),
        ({"out": "model.bin", "format": "pt2"}, "model.bin", ExportFormat.PT2),
    ],
)
def test_format_and_output_path_imply_each_other(keys, expected_name, expected_format):
    target = resolve_export_target(ExportRequest(run="run", **keys))
    assert target.path == Path.cwd() / expected_name
    assert target.format is expected_format


@pytest.mark.parametrize(
    "keys, expected_message",
    [
        ({"out": "model.bin"}, "out=model.bin must end in"),
        ({"out": "model.onnx", "format": "pt2"}, "format=pt2"),
        ({"format": "safetensors", "direction": "a_to_b"}, "direction=a_to_b has no effect"),
    ],
)
def test_conflicting_export_keys_are_rejected(keys, expected_message):
    with pytest.raises(UserError, match=expected_message):
        resolve_export_target(ExportRequest(run="run", **keys))
