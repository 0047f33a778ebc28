"""The fraction of a CPU training step that each custom layer saves over torch's own.

For each recipe, one trainer alternates in random order between the custom layers and variants in
which one layer is replaced. Steps run on one thread and are timed with `time.process_time`.
"""

import contextlib
import functools
import random
import statistics
import time
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, parametrize

from benchmarks.common import create_parser, print_row, resolve_cpu_config
from gan_cli.nets.layers import attention, convolution
from gan_cli.nets.layers.activation import LeakyReLU
from gan_cli.nets.layers.convolution import Conv2d, ConvAvgPool2d, ConvTranspose2d, UpsampleConv2d
from gan_cli.nets.layers.dropout import Dropout
from gan_cli.nets.layers.instance_norm import InstanceNorm
from gan_cli.nets.layers.spectral_norm import SpectralNorm, find_spectral_norm_weights
from gan_cli.training.builder import build_trainer, load_data_module
from gan_cli.training.trainer import Trainer
from gan_cli.utils.torch_state import configure_torch

# Returns a context in which a trainer's steps use torch's version of one operation.
PatchFactory = Callable[[], contextlib.AbstractContextManager[Any]]
BASELINE = "custom layers"


def run_torch_conv_transpose(layer: ConvTranspose2d, x: Tensor) -> Tensor:
    """Apply `layer` to `x` [batch, channels, height, width] with torch's own implementation.

    The result is cropped to `layer.output_size`.
    """
    output = nn.ConvTranspose2d.forward(layer, x)
    if output.shape[2:] == layer.output_size:
        return output
    return output[..., : layer.output_size.height, : layer.output_size.width]


def run_torch_max_pool(x: Tensor) -> Tensor:
    """Return torch's 2x2 max pooling of `x` [batch, height, width, features]."""
    return F.max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


# The forward method that computes each custom layer with torch's own operations.
TORCH_FORWARDS: dict[type[nn.Module], Callable[[Any, Tensor], Tensor]] = {
    Conv2d: nn.Conv2d.forward,
    ConvTranspose2d: run_torch_conv_transpose,
    ConvAvgPool2d: ConvAvgPool2d.forward_unfused,
    UpsampleConv2d: UpsampleConv2d.forward_unfused,
    LeakyReLU: nn.LeakyReLU.forward,
    Dropout: nn.Dropout.forward,
    InstanceNorm: lambda layer, x: F.instance_norm(x),
}


def use_torch_layers(net: nn.Module) -> nn.Module:
    """Make the custom layers of `net` use torch's implementations, in place, and return `net`."""
    for layer in list(net.modules()):
        if parametrize.is_parametrized(layer):
            parametrize.remove_parametrizations(layer, "weight")
            parametrizations.spectral_norm(layer)
        for layer_class, torch_forward in TORCH_FORWARDS.items():
            if isinstance(layer, layer_class):
                layer.forward = types.MethodType(torch_forward, layer)
    return net


def create_spectral_norm_patch(method: nn.Module) -> PatchFactory:
    """Return a patch that replaces each spectral norm of `method` with torch's parametrization."""
    torch_norms = {}
    for entry in find_spectral_norm_weights(method):
        holder: Any = nn.Module()
        holder.weight = nn.Parameter(entry.weight.detach().clone())
        parametrizations.spectral_norm(holder)
        torch_norms[entry.weight] = holder.parametrizations.weight[0]

    @contextlib.contextmanager
    def patch_spectral_norm() -> Iterator[None]:
        with (
            mock.patch.object(SpectralNorm, "forward", lambda _, w: torch_norms[w](w)),
            mock.patch("gan_cli.training.trainer.update_singular_vectors", lambda _: None),
        ):
            yield

    return patch_spectral_norm


def create_patches(method: nn.Module) -> dict[str, PatchFactory]:
    """Return one patch for each custom operation that `method` contains."""

    def contains_layer(layer_class: type[nn.Module]) -> bool:
        return any(isinstance(module, layer_class) for module in method.modules())

    patches: dict[str, PatchFactory] = {
        layer_class.__name__: functools.partial(mock.patch.object, layer_class, "forward", forward)
        for layer_class, forward in TORCH_FORWARDS.items()
        if contains_layer(layer_class)
    }
    if contains_layer(Conv2d):  # The sub-pixel form also computes the input gradient of Conv2d.
        patches["subpixel"] = lambda: mock.patch.object(convolution, "MAX_SUBPIXEL_CHANNELS", 0)
    if contains_layer(attention.SelfAttention):
        patches["max_pool"] = lambda: mock.patch.object(
            attention, "apply_max_pool", run_torch_max_pool
        )
    if contains_layer(SpectralNorm):
        patches["SpectralNorm"] = create_spectral_norm_patch(method)
    return patches


def measure_step_seconds(
    trainer: Trainer, patches: dict[str, PatchFactory], round_count: int
) -> dict[str, list[float]]:
    """Return the CPU seconds of one step under each patch in each round, after a warm-up round."""
    step_seconds: dict[str, list[float]] = {name: [] for name in patches}
    rng = random.Random(0)
    for _ in range(round_count + 1):
        # A fixed order could align one variant with SOAP's periodic preconditioner updates.
        for name in rng.sample(list(patches), len(patches)):
            with patches[name]():
                start_time = time.process_time()
                trainer.train_step()
                step_seconds[name].append(time.process_time() - start_time)
        trainer.collect_metrics()
    return {name: seconds[1:] for name, seconds in step_seconds.items()}


def report_recipe(
    recipe: str, overrides: list[str], round_count: int, operations: list[str] | None
) -> None:
    """Print the median step times and the median per-round saving of each custom operation."""
    config = resolve_cpu_config(*overrides, "precision=fp32")
    trainer = build_trainer(config, load_data_module(config.to_raw()), torch.device("cpu"))
    patches = create_patches(trainer.method)
    if operations:
        patches = {name: patch for name, patch in patches.items() if name in operations}
    step_seconds = measure_step_seconds(
        trainer, {BASELINE: contextlib.nullcontext, **patches}, round_count
    )
    custom_seconds = step_seconds.pop(BASELINE)
    for name, torch_seconds in step_seconds.items():
        rounds = zip(custom_seconds, torch_seconds, strict=True)
        saving = statistics.median(1 - custom / reference for custom, reference in rounds)
        print_row(
            recipe,
            name,
            f"{1000 * statistics.median(custom_seconds):.1f}",
            f"{1000 * statistics.median(torch_seconds):.1f}",
            f"{saving:+.1%}",
        )


def get_recipes(photos_directory: Path) -> dict[str, list[str]]:
    """Return the overrides of each recipe, by name.

    The first two subdirectories of `photos_directory` are the translation domains.
    """
    photos = ["data=folder", f"data.path={photos_directory}", "judge=patches"]
    domain_directories = sorted(photos_directory.glob("*/"))[:2]
    domains = ["judge=patches"]
    domains += [f"data.{key}={path}" for key, path in zip("ab", domain_directories, strict=False)]
    return {
        **{model: [f"model={model}"] for model in ("r1gan", "gan", "dcgan", "wgan_gp", "biggan")},
        "mlp_wgan_gp": ["experiment=mlp_wgan_gp_mnist", "data=mnist_5k"],
        "projected": photos,
        "wgan_gp_photos": ["model=wgan_gp", *photos],
        "cyclegan_28": ["model=cyclegan", "data.size=28", *domains],
        "xgan_28": ["model=xgan", "data.size=28", *domains],
        "cyclegan": ["model=cyclegan", *domains],
        "xgan": ["model=xgan", *domains],
        "pix2pix": [
            "model=pix2pix",
            f"data.b={photos_directory}",
            "data.derive=edges",
            "judge=patches",
        ],
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=50, help="timed steps of each variant")
    parser.add_argument("--only", nargs="+", help="the recipes to time (default: all)")
    parser.add_argument("--operations", nargs="+", help="the operations to time (default: all)")
    args = parser.parse_args()
    if args.photos is None:
        parser.error("--photos is required")
    recipes = get_recipes(args.photos)
    print_row("recipe", "operation", "custom ms", "torch ms", "saving")
    with configure_torch(thread_count=1, local_process_count=1, deterministic=False, tf32=False):
        for recipe in args.only or recipes:
            report_recipe(recipe, recipes[recipe], args.rounds, args.operations)


if __name__ == "__main__":
    main()
