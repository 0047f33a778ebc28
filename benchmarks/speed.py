"""Compare gan-train's steps per second with the baseline loop's, alternating between the two."""

import argparse
import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.baseline_loop import create_baseline_trainer, get_sample_shape
from benchmarks.common import create_parser, print_row, run_gan_train
from gan_cli.config.checks import validate_config
from gan_cli.config.schema import Config
from gan_cli.runs.directory import RunDirectory

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32, "tf32": torch.float32}


@dataclass(frozen=True)
class Measurement:
    """The throughput and peak memory of one gan-train run."""

    steps_per_second: float
    peak_bytes: int


def create_workloads(root: Path, photo_directory: Path, device: str) -> dict[str, list[str]]:
    """Return the gan-train overrides of each workload, by name."""
    mnist = ["data=mnist", f"data.root={root}"]
    # The baseline loop has no augmentation.
    photos = ["data=folder", f"data.path={photo_directory}", "augment=none"]
    domains = [f"data.a={photo_directory}", f"data.b={photo_directory}", "augment=none"]
    log_interval = "every.log=25"  # Otherwise a short run of a slow model would not log twice.
    resnet_resolution = 32 if device == "cpu" else 128
    return {
        "mlp_gan_mnist": ["experiment=mlp_gan_mnist", *mnist],
        "mlp_wgan_gp_mnist": ["experiment=mlp_wgan_gp_mnist", *mnist],
        "wgan_gp": ["model=wgan_gp", *mnist],
        "dcgan_64": ["model=dcgan", *photos, "data.size=64"],
        "rpgan_resnet": ["model=rpgan", "net=resnet", *photos, f"data.size={resnet_resolution}"],
        "cgan": ["model=cgan", *mnist],
        "infogan": ["model=infogan", *mnist],
        "biggan": ["model=biggan", *mnist, log_interval],
        "cyclegan": ["model=cyclegan", *domains, log_interval],
        "xgan": ["model=xgan", *domains, log_interval],
        "projected": [*photos, log_interval],
        "pix2pix": [
            "model=pix2pix",
            f"data.b={photo_directory}",
            "data.derive=edges",
            log_interval,
        ],
    }


def measure_matmul_flops(device: str, dtype: torch.dtype) -> float:
    """Return the FLOP/s of a large matrix product in `dtype` on `device`."""
    dim = 1536 if device == "cpu" else 8192
    matrix = torch.randn(dim, dim, device=device).to(dtype)
    durations = []
    for _ in range(8):
        start_time = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        durations.append(time.perf_counter() - start_time)
    return 2 * dim**3 / min(durations)


class _NullModuleTracker(contextlib.nullcontext):
    """Replaces FlopCounterMode's module tracker, whose hooks do not support autograd.grad."""

    parents = ("Global",)


def count_step_flops(config: Config) -> int:
    """Return the floating-point operations of one baseline step, counted on the `meta` device."""
    trainer = create_baseline_trainer(config, "meta")
    batch = torch.empty(config.batch_size, *get_sample_shape(config), device="meta")
    counter = FlopCounterMode(display=False)
    counter.mod_tracker = _NullModuleTracker()
    with counter:
        trainer.train_step(itertools.repeat(batch))
    return counter.get_total_flops()


def measure_gan_train(run_path: Path, *overrides: str) -> Measurement:
    """Train a run, and measure its throughput from the first logged step to the last."""
    usage = run_gan_train(*overrides, f"out={run_path}")
    *earlier_records, last_record = RunDirectory(run_path).read_metrics()
    first_record = earlier_records[0] if earlier_records else {"step": 0, "seconds": 0}
    step_count = last_record["step"] - first_record["step"]
    elapsed_seconds = last_record["seconds"] - first_record["seconds"]
    return Measurement(step_count / elapsed_seconds, usage.peak_bytes)


def measure_baseline(run_path: Path, device: str, seconds: float) -> dict[str, float]:
    """Run benchmarks.baseline_loop on the config of `run_path`, and return its JSON results."""
    worker_counts = ["0", "1", "2"] if device == "cpu" else ["4", "12"]
    command = [sys.executable, "-m", "benchmarks.baseline_loop", str(run_path / "config.yaml")]
    command += [f"--device={device}", f"--seconds={seconds}", "--workers", *worker_counts]
    return json.loads(subprocess.check_output(command))


def format_comparison(
    measurements: list[Measurement], baselines: list[dict[str, float]], step_matmul_seconds: float
) -> list[str]:
    """Return table cells with the medians over rounds.

    `step_matmul_seconds` is the time of one step's arithmetic at the speed of a matrix product.
    """
    speedups = []
    in_memory_speedups = []
    for measurement, baseline in zip(measurements, baselines, strict=True):
        throughput = measurement.steps_per_second
        speedups.append(throughput / baseline["steps_per_second"])
        in_memory_speedups.append(throughput / baseline["in_memory_steps_per_second"])
    steps_per_second = statistics.median(item.steps_per_second for item in measurements)
    peak_bytes = statistics.median(item.peak_bytes for item in measurements)
    baseline_peak_bytes = statistics.median(baseline["peak_bytes"] for baseline in baselines)
    return [
        f"{steps_per_second:.1f}",
        f"{statistics.median(speedups):.2f} ({min(speedups):.2f}-{max(speedups):.2f})",
        f"{statistics.median(in_memory_speedups):.2f}",
        f"{steps_per_second * step_matmul_seconds:.0%}",
        f"{peak_bytes / 1e6:.0f} against {baseline_peak_bytes / 1e6:.0f}",
    ]


def benchmark_workload(
    name: str, overrides: list[str], matmul_flops: dict[str, float], args: argparse.Namespace
) -> None:
    """Print one table row for each precision in `matmul_flops`."""
    overrides = [*overrides, f"device={args.device}", f"minutes={args.seconds / 60}"]
    overrides += ["judge=patches", *args.set]
    measurements = {precision: [] for precision in matmul_flops}
    baselines = []
    for _ in range(args.rounds):
        with tempfile.TemporaryDirectory() as temporary_directory:
            for precision, results in measurements.items():
                run_path = Path(temporary_directory, precision)
                results.append(measure_gan_train(run_path, *overrides, f"precision={precision}"))
            run = RunDirectory(Path(temporary_directory, args.precisions[0]))
            baselines.append(measure_baseline(run.path, args.device, args.seconds / 4))
            config = validate_config(run.read_config())
    step_flops = count_step_flops(config)
    for precision, results in measurements.items():
        cells = format_comparison(results, baselines, step_flops / matmul_flops[precision])
        print_row(name, precision, *cells)


def main() -> None:
    """Print the matrix product throughput, then the table of the selected workloads."""
    parser = create_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="duration of each gan-train run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", help="names of the workloads to run")
    parser.add_argument("--precisions", nargs="+", default=["bf16", "fp32"])
    parser.add_argument("--set", nargs="*", default=[], help="additional key=value overrides")
    args = parser.parse_args()
    matmul_flops = {
        precision: measure_matmul_flops(args.device, DTYPES[precision])
        for precision in args.precisions
    }
    print_row(
        "matrix products",
        *(f"{precision} {flops / 1e9:,.0f} GFLOP/s" for precision, flops in matmul_flops.items()),
    )
    print_row("workload", "", "steps/s", "ratio (range)", "in memory", "utilization", "peak MB")
    for name, overrides in create_workloads(args.root, args.photos, args.device).items():
        if not args.only or name in args.only:
            benchmark_workload(name, overrides, matmul_flops, args)


if __name__ == "__main__":
    main()
