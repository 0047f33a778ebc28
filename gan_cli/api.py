"""The Python API for training and sampling. It imports torch only when a call needs it."""

import contextlib
import functools
import json
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gan_cli.config.plugins import import_plugins, imported_plugins
from gan_cli.config.raw_config import flatten_config
from gan_cli.config.registry import get_components
from gan_cli.runs.directory import RunDirectory, is_sweep_directory
from gan_cli.utils.errors import Interrupted, UserError
from gan_cli.utils.files import to_absolute_path
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import log_to_console
from gan_cli.utils.memory_errors import translate_memory_errors
from gan_cli.utils.signals import handle_signals, raise_interrupted
from gan_cli.utils.user_objects import UserObjects

if TYPE_CHECKING:
    from torch import Tensor, nn

    from gan_cli.inference.model import TrainedModel


def train(
    *args: str,
    data: Any = None,
    labels: Any = None,
    generator: "nn.Module | None" = None,
    discriminator: "nn.Module | None" = None,
    **overrides: Any,
) -> "Run | None":
    """Run `gan-train` with `args`, and return the Run, or None if the command only printed text.

    Args:
        args: Command-line arguments, such as "model=wgan_gp" or "-m".
        data: An array, a tensor, a torch Dataset, or the path of a directory or an array file.
        labels: The class of each sample, if `data` has no labels.
        generator: A module that maps [batch, latent] to samples. It is trained in place.
        discriminator: A module that maps samples to one logit each. It is trained in place.
        overrides: Further config overrides. out="myrun" means "out=myrun", and optim={"lr": 1}
            means "optim.lr=1". None means null, or no override if the key cannot be null.

    Raises:
        UserError: An argument or the config is invalid.
        TrainingError: The run failed after training had started.
        KeyboardInterrupt: The run was interrupted, and its checkpoint has been saved.
    """
    from gan_cli.launch.dispatch import run_command_line

    user_objects = UserObjects(
        data=data, labels=labels, generator=generator, discriminator=discriminator
    )
    argv = _build_argv(args, overrides, user_objects)
    default_overrides: dict[str, Any] = {
        key: None for key, value in flatten_config(overrides).items() if value is None
    }
    with translate_memory_errors(), contextlib.ExitStack() as stack:
        if generator is not None or discriminator is not None:
            from gan_cli.nets.user import preserve_device_and_mode

            default_overrides |= _infer_network_overrides(user_objects, argv)
            argv.append("net=own")
            stack.enter_context(preserve_device_and_mode(user_objects.generator))
            stack.enter_context(preserve_device_and_mode(user_objects.discriminator))
        stack.enter_context(log_to_console())
        stack.enter_context(handle_signals(raise_interrupted))
        try:
            path = run_command_line(argv, default_overrides, user_objects)
        except Interrupted as interrupt:
            if interrupt.signal_number == signal.SIGINT:
                raise KeyboardInterrupt from None
            raise
        if path and generator is not None and is_sweep_directory(path):
            _load_best_job_networks(path, user_objects)
    return Run(path, generator=generator, plugins=imported_plugins) if path else None


def _load_best_job_networks(sweep_path: Path, user_objects: UserObjects) -> None:
    """Load the weights of the sweep's best job into the user's networks, even if no job ran.

    If the jobs have no common ranking, the last job is used.
    """
    from gan_cli.runs.checkpoint_manager import select_checkpoint
    from gan_cli.sweeps.directory import SweepDirectory, resolve_run_path
    from gan_cli.training.run import load_user_networks

    try:
        run_path = resolve_run_path(sweep_path)
    except UserError:
        run_path = SweepDirectory(sweep_path).read_jobs()[-1].run.path
    load_user_networks(select_checkpoint(run_path, "last"), user_objects)


def _build_argv(
    args: Sequence[str], overrides: dict[str, Any], user_objects: UserObjects
) -> list[str]:
    """Return the gan-train arguments that are equivalent to a call of `train`."""
    for arg in args:
        if not isinstance(arg, str):
            raise UserError(
                'Positional arguments must be strings such as "steps=9", got '
                f"{type(arg).__name__}. Pass training data as data=."
            )
    argv = [*_format_data_overrides(user_objects.data, user_objects.labels), *args]
    for key, value in flatten_config(overrides).items():
        if value is not None:
            argv.append(f"{key}={_format_override_value(value)}")
    data_override_count = sum(arg.lstrip("+").startswith("data=") for arg in argv)
    if user_objects.data is not None and data_override_count > 1:
        raise UserError(
            'data is set twice, by the data= keyword and by a "data=..." override. Remove one.'
        )
    return argv


def _format_data_overrides(data: Any, labels: Any) -> list[str]:
    """Return the overrides that select the data source for `data`, after validating `labels`."""
    is_path = isinstance(data, str | os.PathLike)
    if labels is not None and (data is None or is_path):
        raise UserError("labels= requires an array, a tensor or a Dataset as data=.")
    if data is None:
        return []
    if not is_path:
        return ["data=memory"]
    path = os.fspath(data)
    if data in get_components("data") and not to_absolute_path(path).is_dir():
        return [f"data={data}"]
    source_name = "array" if path.lower().endswith((".npy", ".npz")) else "folder"
    return [f"data={source_name}", f"data.path={path}"]


def _format_override_value(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return json.dumps(value, default=str)


def _infer_network_overrides(user_objects: UserObjects, argv: list[str]) -> dict[str, Any]:
    """Validate the user's networks, and return the default overrides that suit them."""
    from torch import nn

    from gan_cli.nets.base import has_batch_norm
    from gan_cli.nets.user import infer_latent_dim

    generator = user_objects.generator
    discriminator = user_objects.discriminator
    if not (isinstance(generator, nn.Module) and isinstance(discriminator, nn.Module)):
        raise UserError("Pass both generator= and discriminator=, each an instance of nn.Module.")
    explicit_keys = {arg.lstrip("+").partition("=")[0] for arg in argv}
    if "net" in explicit_keys:
        raise UserError("net= has no effect with generator= and discriminator=. Remove it.")

    default_overrides: dict[str, Any] = {}
    latent_dim = infer_latent_dim(generator)
    if latent_dim:
        default_overrides["net.latent"] = latent_dim
    if not explicit_keys & {"model", "experiment"}:
        # The default model for photos would add discriminator heads to the user's networks.
        default_overrides["model"] = "r1gan"
        has_explicit_penalty = any(key.startswith("penalty") for key in explicit_keys)
        if has_batch_norm(discriminator) and not has_explicit_penalty:
            default_overrides["penalty"] = "none"
    return default_overrides


def load(
    run: str | os.PathLike[str],
    checkpoint: str | int = "best",
    *,
    generator: "nn.Module | None" = None,
    discriminator: "nn.Module | None" = None,
    device: str = "cpu",
    plugins: list[str] | None = None,
) -> "Run":
    """Load a trained run. No code from the run directory is executed.

    Args:
        run: A run directory, a checkpoint file, or a sweep directory, which selects its best job.
        checkpoint: "best", "last" or a step.
        generator: The module of a run that was trained on the user's networks. The weights are
            loaded into a copy, so this module is not modified.
        discriminator: Ignored. It is accepted so that `train` and `load` take the same networks.
        device: The device to load the generator onto.
        plugins: The plug-ins that the run was trained with.
    """
    import_plugins(plugins or [])
    loaded_run = Run(
        to_absolute_path(os.fspath(run)),
        checkpoint=checkpoint,
        generator=generator,
        device=device,
        plugins=plugins,
    )
    net_name = loaded_run.model.config.net.name  # loading eagerly raises any error in this call
    if generator is not None and net_name != "own":
        raise UserError(
            f"generator= has no effect, because this run uses net={net_name}. Remove generator=."
        )
    return loaded_run


class Run:
    """A run directory and its EMA generator, which is loaded on first use.

    For a sweep, `path` is the sweep directory, and all other members refer to its best job.
    """

    def __init__(
        self,
        path: Path,
        checkpoint: str | int = "best",
        generator: "nn.Module | None" = None,
        device: str = "cpu",
        plugins: list[str] | None = None,
    ) -> None:
        self.path = path
        self._checkpoint = checkpoint
        self._user_generator = generator
        self._device = device
        self._plugins = plugins

    def __repr__(self) -> str:
        return f"Run({format_path(self.path)!r})"

    def _resolve_run_path(self) -> Path:
        from gan_cli.sweeps.directory import resolve_run_path

        return resolve_run_path(self.path)

    @property
    def score(self) -> float | None:
        """The score at the last step. Lower is better."""
        result = RunDirectory(self._resolve_run_path()).read_result()
        return result.score if result else None

    @property
    def metrics(self) -> list[dict[str, float]]:
        """The records of metrics.jsonl, in step order."""
        return RunDirectory(self._resolve_run_path()).read_metrics()

    @functools.cached_property
    def model(self) -> "TrainedModel":
        """The trained model of the selected checkpoint."""
        from gan_cli.inference.model import load_model
        from gan_cli.nets.user import preserve_device_and_mode
        from gan_cli.utils.torch_state import set_default_float32

        with translate_memory_errors(), contextlib.ExitStack() as stack:
            stack.enter_context(log_to_console())
            if self._user_generator is not None:
                stack.enter_context(preserve_device_and_mode(self._user_generator))
            stack.enter_context(set_default_float32())
            return load_model(
                self._resolve_run_path(),
                self._checkpoint,
                self._device,
                plugins=self._plugins,
                user_objects=UserObjects(generator=self._user_generator),
            )

    @property
    def generator(self) -> "nn.Module":
        """The EMA generator, which maps z [batch, generator.latent] to normalized samples.

        Images are in [-1, 1].
        """
        return self.model.generator

    def sample(
        self,
        count: int = 64,
        seed: int = 0,
        label: str | int | None = None,
        truncation: float = 1.0,
    ) -> "Tensor":
        """Return the `count` samples that gan-sample generates for `seed`, as a CPU tensor.

        The shape is [count, ...]. `label` is a class name or index, and a `truncation` below 1
        reduces diversity. A run that was trained on an array returns samples in that array's units
        and layout.
        """
        from gan_cli.config.requests import SampleRequest
        from gan_cli.config.validation import validate_model
        from gan_cli.inference.writers import generate_samples
        from gan_cli.utils.torch_state import set_default_float32

        label_name = None
        if label is not None:  # a numpy or torch scalar has `item`
            label_name = str(label.item() if hasattr(label, "item") else label)
        request = validate_model(
            SampleRequest,
            {"run": "", "n": count, "seed": seed, "label": label_name, "truncation": truncation},
        )
        with translate_memory_errors(), set_default_float32():
            return generate_samples(self.model, request)
