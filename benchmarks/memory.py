"""Measure peak memory at high resolutions with default settings, including evaluation."""

import contextlib
import gc
import io
import tempfile

import torch

from benchmarks.common import create_parser, print_row, run_gan_train
from gan_cli.cli.train import main as train_in_process


def measure_gpu_peak_bytes(overrides: list[str]) -> int:
    """Train with `overrides` for 20 steps, and return the peak reserved CUDA memory in bytes."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with contextlib.redirect_stdout(io.StringIO()):
        exit_status = train_in_process([*overrides, "device=cuda", "steps=20"])
    if exit_status:
        raise SystemExit(f"gan-train {' '.join(overrides)} exited with status {exit_status}.")
    return torch.cuda.max_memory_reserved()


def measure_cpu_peak_bytes(overrides: list[str]) -> int:
    """Train with `overrides` for 2 steps in fp32, and return the peak resident memory in bytes."""
    return run_gan_train(*overrides, "precision=fp32", "device=cpu", "steps=2").peak_bytes


def main() -> None:
    """Print the peak memory of each model at each resolution."""
    parser = create_parser(__doc__)
    parser.add_argument("--sizes", nargs="+", default=[512, 1024])
    parser.add_argument("--models", nargs="+", default=["projected", "r1gan", "biggan", "cyclegan"])
    args = parser.parse_args()
    measure_peak_bytes = measure_cpu_peak_bytes if args.device == "cpu" else measure_gpu_peak_bytes
    for model in args.models:
        if model in ("cyclegan", "xgan"):
            data_overrides = [f"data.a={args.photos}", f"data.b={args.photos}"]
        else:
            data_overrides = ["data=folder", f"data.path={args.photos}"]
        for size in args.sizes:
            with tempfile.TemporaryDirectory() as run_path:
                peak_bytes = measure_peak_bytes(
                    [f"model={model}", *data_overrides, f"data.size={size}", f"out={run_path}"]
                )
            print_row(model, size, f"{peak_bytes / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
