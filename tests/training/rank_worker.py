"""The code that each rank runs in the distributed resume test."""

from pathlib import Path

from gan_cli.runs.job import TrainJob
from gan_cli.training.distributed import init_distributed
from gan_cli.training.run import run_training
from tests.runs.helpers import patch_slow_outputs


def train_with_and_without_resume(raw_configs):
    """Train each config for 4 steps in reference{index}, and for 2 + 2 steps in resumed{index}."""
    with init_distributed() as distributed, patch_slow_outputs():
        for index, raw_config in enumerate(raw_configs):
            resumed_path = Path(f"resumed{index}")
            jobs = [
                TrainJob(raw_config | {"steps": 4}, output_directory=Path(f"reference{index}")),
                TrainJob(raw_config | {"steps": 2}, output_directory=resumed_path),
                TrainJob(raw_config | {"steps": 4}, resume_path=resumed_path),
            ]
            for job in jobs:
                run_training(job, distributed=distributed)
