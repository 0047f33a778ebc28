"""The public function that loads a trained generator, without training data or a GPU."""

import os
from pathlib import Path

from torch import nn

from gan_cli.config.plugins import import_plugins
from gan_cli.inference.model import load_model
from gan_cli.utils.memory_errors import translate_memory_errors


def load_generator(
    run: str | os.PathLike[str],
    checkpoint: str | int = "best",
    device: str = "cpu",
    plugins: list[str] | None = None,
) -> nn.Module:
    """Return the EMA generator of a run, in eval mode.

    Except in a translation model, the generator maps z [batch, generator.latent], and labels
    [batch] if it is conditional, to images in [-1, 1] or to normalized vectors.

    Args:
        run: A run directory or a checkpoint file.
        checkpoint: "best", "last" or a step.
        device: The device to move the generator to.
        plugins: The plug-ins that the run was trained with. They are imported.
    """
    import_plugins(plugins or [])
    with translate_memory_errors():
        return load_model(Path(run).expanduser(), checkpoint, device, plugins=plugins).generator
