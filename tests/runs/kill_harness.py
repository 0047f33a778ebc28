"""Kills a run or a sweep at random times, and compares its final state with an uninterrupted one.

This module does not import pytest, so that benchmarks can use it.
"""

import random
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field

from gan_cli.utils.files import TEMPORARY_SUFFIX
from tests.helpers import GAN_TRAIN_COMMAND, read_run_state, split_args

COMMON_OVERRIDES = (
    "device=cpu threads=1 net.width=4 batch_size=8 data.size=16 augment=ada keep.samples=6 "
    "every.log=1 every.sample=5 every.eval=20 every.checkpoint=4 resume=auto"
)
SCENARIOS = {"training": "model=dcgan", "sweep": "-m model=wgan_gp,rpgan"}
MAX_KILL_DELAY_SECONDS = 0.8
POLL_INTERVAL_SECONDS = 0.0002


@dataclass
class KillReport:
    """The outcome of `run_kill_scenario`."""

    kill_count: int = 0
    interrupted_write_count: int = 0  # the kills that left a temporary file
    # For each time that the job finished: whether it equaled the uninterrupted job.
    final_state_matches: list[bool] = field(default_factory=list)

    @property
    def passed(self):
        return all(self.final_state_matches)


def start_subprocess(args):
    """Start gan-train with `args` in a new interpreter."""
    return subprocess.Popen([*GAN_TRAIN_COMMAND, *args], stdout=subprocess.DEVNULL)


def run_kill_scenario(
    scenario, *, kill_count, steps, seed, directory, start_process=start_subprocess
):
    """Kill and resume a job `kill_count` times, and return a KillReport.

    Args:
        scenario: A key of SCENARIOS.
        kill_count: The number of kills. A job that finishes earlier is compared and restarted.
        steps: The duration of each run.
        seed: The seed of the kill times.
        directory: An empty directory for the outputs.
        start_process: Takes the arguments of gan-train, and returns a `subprocess.Popen`.
    """
    rng = random.Random(seed)
    args = split_args(COMMON_OVERRIDES, SCENARIOS[scenario], f"steps={steps}")
    reference_directory = directory / "uninterrupted"
    assert start_process([*args, f"out={reference_directory}"]).wait() == 0
    expected_states = _read_run_states(reference_directory)
    assert expected_states

    output_directory = directory / "killed"
    args.append(f"out={output_directory}")
    report = KillReport()
    while report.kill_count < kill_count:
        process = start_process(args)
        status = _kill_at_random_time(process, output_directory, rng)
        if status == 0:
            report.final_state_matches.append(_read_run_states(output_directory) == expected_states)
            shutil.rmtree(output_directory)
            continue
        # Only on Windows does a killed process have a positive status.
        assert status < 0 or sys.platform == "win32", f"gan-train failed with status {status}."
        report.kill_count += 1
        if any(output_directory.rglob(f".*.{process.pid}{TEMPORARY_SUFFIX}")):
            report.interrupted_write_count += 1
    assert start_process(args).wait() == 0
    report.final_state_matches.append(_read_run_states(output_directory) == expected_states)
    return report


def _kill_at_random_time(process, output_directory, rng):
    """Kill `process`, in half of the cases while it saves a checkpoint, and return its status."""

    def wait_for_write(file_pattern):
        temporary_pattern = f".{file_pattern}.{process.pid}{TEMPORARY_SUFFIX}"
        while process.poll() is None and not any(output_directory.rglob(temporary_pattern)):
            time.sleep(POLL_INTERVAL_SECONDS)

    # Usually wait until it trains, because a short launch spends most of its time in start-up.
    wait_for_write("*" if rng.random() < 0.2 else "step*")
    time.sleep(rng.uniform(0, MAX_KILL_DELAY_SECONDS))
    if rng.random() < 0.5:
        wait_for_write("*.pt")
    process.kill()
    return process.wait()


def _read_run_states(directory):
    """Return the state of each run under `directory`, by its relative path."""
    run_paths = (config_path.parent for config_path in directory.rglob("config.yaml"))
    return {path.relative_to(directory): read_run_state(path) for path in run_paths}
