"""The built-in trackers. Each client library reads its own environment variables."""

import os
import time
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from gan_cli.config.raw_config import flatten_config
from gan_cli.tracking.tracker import Tracked, Tracker
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger

DEFAULT_PROJECT_NAME = "gan-train"
MLFLOW_STATUSES = {"done": "FINISHED", "failed": "FAILED"}
# By default W&B uploads the host name, the installed packages, the console output, the command line
# and git metadata, with paths that contain the user name. An account setting can add the code.
WANDB_PRIVACY_SETTINGS: dict[str, Any] = {
    "host": "",
    "console": "off",
    "disable_git": True,
    "disable_code": True,
    "save_code": False,
    "sagemaker_disable": True,
    "x_disable_meta": True,
    "x_save_requirements": False,
}


class TensorBoardTracker(Tracker):
    """Writes TensorBoard event files to the run's tensorboard/ directory.

    It does not use SummaryWriter, which puts the host name into each file's name.
    """

    def __init__(self, run: Tracked) -> None:
        from tensorboard.compat.proto.event_pb2 import SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter
        from torch.utils.tensorboard import summary

        super().__init__(run)
        directory = run.folder / "tensorboard"
        directory.mkdir(exist_ok=True)
        path = directory / f"events.out.tfevents.{time.time():.6f}"  # read in order of their names
        self._writer = RecordWriter(path.open("wb"))
        first_step = run.step + 1
        self._write_event(first_step, file_version="brain.Event:2")
        # This makes TensorBoard discard what a killed launch has logged from `first_step` on.
        self._write_event(first_step, session_log=SessionLog(status=SessionLog.START))
        config_text = f"```\n{yaml.safe_dump(run.config)}```"
        self._write_event(first_step, summary=summary.text("config", config_text))

    def scalars(self, step: int, values: dict[str, float]) -> None:
        from torch.utils.tensorboard import summary

        for name, value in values.items():
            self._write_event(step, summary=summary.scalar(name, value))

    def grid(self, step: int, image: Image.Image) -> None:
        from torch.utils.tensorboard import summary

        pixels = np.atleast_3d(np.array(image))
        self._write_event(step, summary=summary.image("samples", pixels, dataformats="HWC"))

    def close(self, status: str) -> None:
        self._writer.close()

    def _write_event(self, step: int, **fields: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        self._writer.write(Event(wall_time=time.time(), step=step, **fields).SerializeToString())
        self._writer.flush()


class WandbTracker(Tracker):
    """Logs to Weights & Biases. A resume continues the same W&B run, and a sweep is a group."""

    def __init__(self, run: Tracked) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        super().__init__(run)
        self._wandb_run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", DEFAULT_PROJECT_NAME),
            id=run.get_or_create_id("wandb", lambda: uuid.uuid4().hex),
            resume="allow",
            reinit="create_new",
            name=run.name,
            group=self._get_group_name(run.sweep) if run.sweep else None,
            dir=run.folder,
            mode=_select_wandb_mode(run.folder),
            settings=wandb.Settings(quiet=True, **WANDB_PRIVACY_SETTINGS),
        )
        self._wandb_run.config.update(run.config, allow_val_change=True)
        # W&B's own step must never decrease, but ours does when a killed run is resumed.
        self._wandb_run.define_metric("*", step_metric="step")

    def scalars(self, step: int, values: dict[str, float]) -> None:
        self._wandb_run.log({"step": step, **values})

    def grid(self, step: int, image: Image.Image) -> None:
        import wandb

        self._wandb_run.log({"step": step, "samples": wandb.Image(image)})

    def close(self, status: str) -> None:
        self._wandb_run.finish(exit_code=int(status == "failed"))

    def _get_group_name(self, sweep_directory: Path) -> str:
        """Return the unique group name that all jobs of the sweep share."""
        return self.run.get_or_create_id(
            "wandb", lambda: f"{sweep_directory.name}-{uuid.uuid4().hex[:6]}", per_sweep=True
        )


def _select_wandb_mode(run_directory: Path) -> Any:
    """Return W&B's configured mode, or "offline" if `wandb.init` would prompt for a login."""
    import wandb

    if wandb.run is not None:  # The calling program has a run of its own, so it has logged in.
        return wandb.run.settings.mode
    mode = wandb.setup().settings.mode
    if mode in ("offline", "dryrun", "disabled") or wandb.login(prompt=False, verify=False):
        return mode
    logger.warning(
        "W&B has no API key, so this run is logged offline. To upload it, run wandb login, and "
        f"then wandb sync with the offline-run directory in {format_path(run_directory / 'wandb')}."
    )
    return "offline"


class MLflowTracker(Tracker):
    """Logs to MLflow. A resume continues the same MLflow run, and a sweep is a parent run."""

    def __init__(self, run: Tracked) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        import mlflow

        super().__init__(run)
        self._client = mlflow.MlflowClient()
        self._run_id = run.get_or_create_id("mlflow", self._create_run)
        self._client.update_run(self._run_id, "RUNNING")
        # Parameters are immutable, so this artifact records the config after a resume.
        self._client.log_dict(self._run_id, run.config, "config.yaml")

    def scalars(self, step: int, values: dict[str, float]) -> None:
        from mlflow.entities import Metric

        timestamp_ms = int(1000 * time.time())
        metrics = [Metric(name, value, timestamp_ms, step) for name, value in values.items()]
        self._client.log_batch(self._run_id, metrics)

    def grid(self, step: int, image: Image.Image) -> None:
        self._client.log_image(self._run_id, image, f"samples/step_{step:07d}.png")

    def close(self, status: str) -> None:
        self._client.set_terminated(self._run_id, MLFLOW_STATUSES.get(status, "KILLED"))

    def _create_run(self) -> str:
        """Create the MLflow run, log the config as its parameters, and return its ID."""
        from mlflow.entities import Param

        tags = {}
        if sweep_directory := self.run.sweep:
            tags["mlflow.parentRunId"] = self.run.get_or_create_id(
                "mlflow", lambda: self._create_parent_run(sweep_directory.name), per_sweep=True
            )
        experiment_id = self._get_or_create_experiment()
        mlflow_run = self._client.create_run(experiment_id, run_name=self.run.name, tags=tags)
        params = [Param(key, str(value)) for key, value in flatten_config(self.run.config).items()]
        self._client.log_batch(mlflow_run.info.run_id, params=params)
        return mlflow_run.info.run_id

    def _create_parent_run(self, sweep_name: str) -> str:
        """Create an empty, finished run that groups a sweep's jobs, and return its ID."""
        mlflow_run = self._client.create_run(self._get_or_create_experiment(), run_name=sweep_name)
        self._client.set_terminated(mlflow_run.info.run_id)
        return mlflow_run.info.run_id

    def _get_or_create_experiment(self) -> str:
        """Return the ID of the experiment named by MLFLOW_EXPERIMENT_NAME, or of the default."""
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", DEFAULT_PROJECT_NAME)
        experiment = self._client.get_experiment_by_name(name)
        return experiment.experiment_id if experiment else self._client.create_experiment(name)
