"""Submitting jobs through submitit, to Slurm or to the local machine.

Hydra's submitit launcher supplies the options, but its launch loop is not used. That loop raises
when the first job dies, while the others are still running or queued.
"""

import os
import shutil
import subprocess
from collections.abc import Callable
from typing import Any

import submitit

from gan_cli.utils.log import logger

# All executors accept these options. The others take the executor's name as a prefix.
COMMON_OPTIONS = (
    "timeout_min",
    "cpus_per_task",
    "gpus_per_node",
    "tasks_per_node",
    "mem_gb",
    "nodes",
    "name",
    "stderr_to_stdout",
)
GPU_OPTIONS = ("gpus_per_node", "gpus_per_task", "gres")


class _RequeueableTask(submitit.helpers.Checkpointable):
    """A task that submitit calls again with the same job index after reaching its time limit."""

    def __init__(self, task: Callable[[int], None]) -> None:
        self.task = task

    def __call__(self, job_index: int) -> None:
        self.task(job_index)


def submit_jobs(
    task: Callable[[int], None],
    job_indices: list[int],
    *,
    cluster_name: str,
    launcher_options: dict[str, Any],
    devices: set[str],
) -> dict[int, str]:
    """Run `task` for each of `job_indices`, wait for all, and return the errors by job index.

    Args:
        task: The function that a worker calls with its job's index.
        job_indices: The jobs to submit as one array.
        cluster_name: "slurm" or "local".
        launcher_options: The resolved values of hydra.launcher.
        devices: The values of the `device` key among the jobs.
    """
    options = launcher_options | get_gpu_options(cluster_name, launcher_options, devices)
    options.pop("_target_", None)
    log_directory = options.pop("submitit_folder")
    executor_options = {}
    if "max_num_timeout" in options:
        executor_options[f"{cluster_name}_max_num_timeout"] = options.pop("max_num_timeout")
    executor = submitit.AutoExecutor(log_directory, cluster_name, **executor_options)
    parameters = {
        name if name in COMMON_OPTIONS else f"{cluster_name}_{name}": value
        for name, value in options.items()
        if value is not None
    }
    executor.update_parameters(**parameters)

    submitted_jobs = executor.map_array(_RequeueableTask(task), job_indices)
    errors = {}
    for job_index, submitted_job in zip(job_indices, submitted_jobs, strict=True):
        error = submitted_job.exception()
        if error:
            errors[job_index] = str(error)
    return errors


def get_gpu_options(
    cluster_name: str, launcher_options: dict[str, Any], devices: set[str]
) -> dict[str, Any]:
    """Return the launcher options that request GPUs for jobs on `devices`.

    The result is empty if `launcher_options` already request GPUs, or none is needed or available.
    submitit hides every GPU that is not requested, so device=auto would otherwise select the CPU.
    """
    if _has_gpu_option(launcher_options) or devices <= {"cpu", "mps"}:
        return {}
    if cluster_name == "local":
        return _get_local_gpu_options()
    if devices <= {"auto", "cpu"} and not _is_gpu_partition(launcher_options.get("partition")):
        return {}
    logger.info("Each job requests one GPU from Slurm. To train without one, add device=cpu.")
    return {"gpus_per_node": 1}


def _has_gpu_option(launcher_options: dict[str, Any]) -> bool:
    if any(launcher_options.get(name) is not None for name in GPU_OPTIONS):
        return True
    additional_names = " ".join(launcher_options.get("additional_parameters") or [])
    return "gpu" in additional_names or "gres" in additional_names


def _get_local_gpu_options() -> dict[str, Any]:
    """Return submitit options that expose all local GPUs to every worker, or {} without GPUs."""
    import torch

    gpu_count = torch.cuda.device_count()
    if gpu_count == 0:
        return {}
    visible_names = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[:gpu_count]
    gpu_indices = [int(name) for name in visible_names if name.strip().isdecimal()]
    return {"gpus_per_node": gpu_count, "visible_gpus": tuple(gpu_indices or range(gpu_count))}


def _is_gpu_partition(partition: str | None) -> bool:
    """Return whether sinfo lists GPUs in `partition`, or in the default partition if it is None."""
    if not shutil.which("sinfo"):
        return False
    command = ["sinfo", "-h", "-o", "%P %G"]
    if partition:
        command.append(f"--partition={partition}")
    output = subprocess.run(command, capture_output=True, text=True).stdout
    for line in output.splitlines():
        name, _, resources = line.partition(" ")
        is_selected = bool(partition) or name.endswith("*")  # sinfo marks the default with "*"
        if is_selected and "gpu" in resources:
            return True
    return False
