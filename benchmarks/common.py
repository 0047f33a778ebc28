"""Shared benchmark utilities: argument parsing, measured subprocesses and sampling."""

import argparse
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import psutil
import torch
from torch import Tensor

from gan_cli.config.compose import Composer
from gan_cli.config.overrides import parse_overrides
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.schema import Config
from gan_cli.inference.model import load_model
from gan_cli.runs.directory import RunDirectory
from gan_cli.training.builder import load_data_module
from gan_cli.training.environment import resolve_config


@dataclass(frozen=True)
class ProcessUsage:
    """The time and memory that a finished subprocess used."""

    seconds: float  # Wall time from start to exit.
    peak_bytes: int  # Peak resident set size.
    peak_private_bytes: int  # The same without memory-mapped files, which the OS can evict.


def create_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser with the --root, --photos and --device arguments."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--root", type=Path, help="data.root, with MNIST and Fashion-MNIST")
    parser.add_argument("--photos", type=Path, help="a directory with subdirectories of JPEGs")
    parser.add_argument("--device", default="cpu")
    return parser


def get_benchmark_cache_directory() -> Path:
    """Return the benchmarks' directory in the user's cache, creating it if necessary."""
    return platformdirs.user_cache_path("gan-train-benchmarks", ensure_exists=True)


def run_python(*args: object, expected_status: int = 0) -> ProcessUsage:
    """Run the Python interpreter with `args`, and return its resource usage (Linux only).

    Raises:
        SystemExit: If the exit status differs from `expected_status`.
    """
    start_time = time.perf_counter()
    command = [sys.executable, *map(str, args)]
    stderr = subprocess.DEVNULL if expected_status else None
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr)
    monitor = psutil.Process(process.pid)
    peak_bytes = 0
    peak_private_bytes = 0
    while process.poll() is None:
        memory = monitor.memory_info()
        peak_private_bytes = max(peak_private_bytes, memory.rss - memory.shared)
        peak_bytes = max(peak_bytes, _read_peak_rss_bytes(process.pid))
        time.sleep(0.02 if time.perf_counter() - start_time < 10 else 0.2)
    if process.returncode != expected_status:
        raise SystemExit(
            f"{' '.join(command)} exited with status {process.returncode}, "
            f"expected {expected_status}."
        )
    return ProcessUsage(time.perf_counter() - start_time, peak_bytes, peak_private_bytes)


def _read_peak_rss_bytes(pid: int) -> int:
    """Return the peak resident bytes (VmHWM) of the process `pid`, or 0 if it is a zombie.

    Unlike ru_maxrss, VmHWM is not inherited from the benchmark's own process.
    """
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(match[1]) if match else 0


def run_gan_train(*args: object) -> ProcessUsage:
    """Run gan-train with `args` in a subprocess, and return its resource usage."""
    return run_python("-m", "gan_cli", *args)


def run_cli_command(module_name: str, *args: object) -> ProcessUsage:
    """Run `gan_cli.cli.<module_name>` with `args` in a subprocess, and return its usage."""
    script = f"import sys; from gan_cli.cli.{module_name} import main; sys.exit(main())"
    return run_python("-c", script, *args)


def generate_samples(
    run_path: Path, checkpoint: str | int = "last", count: int = 5000, device: str = "cpu"
) -> Tensor:
    """Return the samples [count, *sample_shape] of seed 1 from the run at `run_path`, on the CPU.

    Images are in [-1, 1].
    """
    sampler = load_model(run_path, checkpoint, device).sampler
    return torch.cat(list(sampler.generate_batches(1, count))).cpu()


def get_last_grid_path(run: RunDirectory) -> Path:
    """Return the path of the newest sample grid of `run`."""
    return run.get_step_path("samples", run.list_steps("samples")[-1])


def compose_config(*overrides: str) -> RawConfig:
    """Return the raw config of `gan-train *overrides`, with its `auto` values unresolved."""
    return Composer().compose_config(parse_overrides(list(overrides)).get_fixed_values())


def resolve_cpu_config(*overrides: str) -> Config:
    """Return the config that `gan-train *overrides` would train with on a CPU."""
    raw_config = compose_config(*overrides)
    return resolve_config(raw_config, load_data_module(raw_config).info, has_gpu=False)


def compute_frechet_distance(features_a: Tensor, features_b: Tensor) -> float:
    """Return the Frechet distance between Gaussians fitted to two [count, dim] feature sets."""
    covariance_product = features_a.T.cov() @ features_b.T.cov()
    cross_trace = torch.linalg.eigvals(covariance_product).sqrt().real.sum()
    covariance_term = features_a.var(0).sum() + features_b.var(0).sum() - 2 * cross_trace
    mean_term = (features_a.mean(0) - features_b.mean(0)).square().sum()
    return float(mean_term + covariance_term)


def compute_mean_psnr(images: Tensor, references: Tensor) -> float:
    """Return the mean PSNR in dB of `images` against `references`.

    Both are [batch, channels, height, width] in [-1, 1].
    """
    squared_errors = ((images - references) / 2).square().mean((1, 2, 3))
    return float((-10 * squared_errors.log10()).mean())


def print_row(*cells: object) -> None:
    """Print `cells` as one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
