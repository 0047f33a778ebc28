"""Tests of the benchmarks, run in one subprocess so that the test process never imports them."""

import os
import sys
from pathlib import Path

from tests.helpers import TINY_OVERRIDES, start_process

REPOSITORY_ROOT = Path(__file__).parents[1]

# It imports every benchmark and calls it with --help, then passes its own arguments to the GPU
# benchmark, whose runs train in the same process to save their start-up time.
SCRIPT = """
import importlib, pkgutil, sys
from unittest import mock

import benchmarks
from benchmarks import common, gpu
from gan_cli.cli import train

for module_info in pkgutil.iter_modules(benchmarks.__path__):
    module = importlib.import_module(f"benchmarks.{module_info.name}")
    if hasattr(module, "main"):
        with mock.patch.object(sys, "argv", [module.__name__, "--help"]):
            try:
                module.main()
            except SystemExit as error:
                print(f"{module.__name__} --help exited with {error.code}")

def train_in_process(*args):
    if train.main(list(args)):
        raise SystemExit("gan-train failed")
    return common.ProcessUsage(seconds=0, peak_bytes=0, peak_private_bytes=0)

gpu.run_gan_train = train_in_process
sys.exit(gpu.main())
"""


def test_benchmarks_parse_arguments_and_gpu_benchmark_continues_after_failure():
    process = start_process(
        f"--device cpu --cats missing --only cats_64 digits --set {TINY_OVERRIDES} steps=2",
        program=[sys.executable, "-c", SCRIPT],
        env=os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)},
    )
    output, _ = process.communicate()
    for path in REPOSITORY_ROOT.glob("benchmarks/*.py"):
        if "__main__" in path.read_text(encoding="utf-8"):
            assert f"benchmarks.{path.stem} --help exited with 0" in output, output

    assert process.returncode == 1, output
    _, cats_section, digits_section = Path("gpu/results.md").read_text().split("## ")
    assert "Failed" in cats_section
    assert "step 2," in digits_section, output
    assert Path("gpu/digits.png").exists()
