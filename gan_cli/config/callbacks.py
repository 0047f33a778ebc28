"""Calling Hydra's callbacks around a launch and each job. They are never saved with a run."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from gan_cli.config.hydra_internals import create_callback_dispatcher
from gan_cli.config.interpolation import escape_interpolations
from gan_cli.config.plugins import add_working_directory_to_path
from gan_cli.config.raw_config import RawConfig, drop_tuned_rules
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import try_parse_json


class HydraCallbacks:
    """The user's Hydra callbacks, which receive the same events as in a Hydra application."""

    def __init__(self, callback_configs: dict[str, Any] | None = None) -> None:
        """Instantiate `callback_configs`, the resolved value of hydra.callbacks."""
        self.callback_configs = callback_configs or {}
        if self.callback_configs:
            add_working_directory_to_path()
        try:
            self._dispatcher = create_callback_dispatcher(self._create_config({}))
        except HydraException as error:
            raise UserError(f"hydra.callbacks cannot be instantiated. {error}") from None
        self._job_config: DictConfig | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the configs, so that each worker process instantiates its own callbacks."""
        return HydraCallbacks, (self.callback_configs,)

    @contextlib.contextmanager
    def wrap_sweep(self, raw_config: RawConfig, directory: Path) -> Iterator[None]:
        """Send `on_multirun_start` on entry and `on_multirun_end` on exit."""
        config = self._create_config(raw_config, sweep={"dir": str(directory)})
        self._dispatcher.on_multirun_start(config)
        try:
            yield
        finally:
            self._dispatcher.on_multirun_end(config)

    @contextlib.contextmanager
    def wrap_job(self, raw_config: RawConfig, is_single_run: bool) -> Iterator[None]:
        """Send `on_job_end` on exit and, if `is_single_run`, `on_run_start` and `on_run_end`.

        The job itself calls `notify_job_start`, once it has a directory and a resolved config.
        """
        if is_single_run:
            self._dispatcher.on_run_start(self._create_config(raw_config))
        self._job_config = None
        job_return = JobReturn(status=JobStatus.COMPLETED)
        try:
            yield
        except BaseException as error:
            job_return.status = JobStatus.FAILED
            job_return.return_value = error
            raise
        finally:
            self._send_job_end(job_return)
            if is_single_run:
                config = self._job_config or self._create_config(raw_config)
                self._dispatcher.on_run_end(config, job_return=job_return)

    def notify_job_start(self, raw_config: RawConfig, directory: Path, job_index: int) -> None:
        """Send `on_job_start` for the job that writes to `directory`."""
        if not self.callback_configs:
            return
        self._job_config = self._create_config(
            raw_config,
            job={"name": "gan-train", "num": job_index, "id": str(job_index)},
            runtime={"output_dir": str(directory), "cwd": str(Path.cwd())},
            run={"dir": str(directory)},
        )
        self._dispatcher.on_job_start(self._job_config, task_function=None)

    def _send_job_end(self, job_return: JobReturn) -> None:
        """Send `on_job_end` if the job has started, with any final score in `job_return`."""
        if self._job_config is None:
            return
        directory = self._job_config.hydra.runtime.output_dir
        job_return.cfg = self._job_config
        job_return.working_dir = directory
        if job_return.status == JobStatus.COMPLETED:
            result = try_parse_json(Path(directory, "result.json").read_bytes())
            job_return.return_value = result["score"]
        self._dispatcher.on_job_end(self._job_config, job_return)

    def _create_config(self, raw_config: RawConfig, **hydra_sections: Any) -> DictConfig:
        """Return the config that a callback receives, with `hydra_sections` under "hydra"."""
        # Without callbacks nothing reads the job's values, and converting them is slow.
        values = drop_tuned_rules(raw_config) if self.callback_configs else {}
        hydra_config = hydra_sections | {"callbacks": self.callback_configs, "output_subdir": "."}
        return OmegaConf.create(escape_interpolations(values | {"hydra": hydra_config}))
