"""Functions that build small trainers, write test data and compare runs."""

import functools
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image, ImageDraw
from torch.utils._python_dispatch import TorchDispatchMode

from gan_cli.config.compose import Composer
from gan_cli.config.overrides import parse_overrides
from gan_cli.config.raw_config import flatten_config
from gan_cli.config.registry import list_builtin_choices
from gan_cli.data.standard_datasets import load_mnist_5k
from gan_cli.runs.checkpoint_manager import CheckpointManager
from gan_cli.runs.directory import RunDirectory
from gan_cli.training import builder
from gan_cli.training.environment import resolve_config
from gan_cli.utils.size import Size

MODELS = ["gan", "dcgan", "wgan", "wgan_gp", "rpgan", "r1gan", "cgan"]
ALL_MODELS = [model for model in list_builtin_choices("model") if model != "auto"]
TINY_OVERRIDES = "net.width=4 batch_size=8 data.size=16"
GAN_TRAIN_COMMAND = [sys.executable, "-m", "gan_cli"]
COMPOSER = Composer()  # caches the composed files for each choice of groups
DEFAULT_CONFIG = COMPOSER.compose_config({})


def split_args(*args):
    """Flatten `args` into a list: strings are split at spaces, and list items stay whole."""
    items = (arg.split() if isinstance(arg, str) else arg for arg in args)
    return [str(item) for group in items for item in group]


def run_command(cli_module, *args, status=0):
    """Call `cli_module.main` with `args` in this process, and assert that it returns `status`."""
    assert cli_module.main(split_args(*args)) == status


def compose_config(*args):
    """Return the raw config of a new run with the overrides `args`."""
    return COMPOSER.compose_config(parse_overrides(split_args(*args)).get_fixed_values())


def build_trainer(*args, **options):
    """Return the resolved config and the trainer of a run with the overrides `args`."""
    return build_trainer_from_config(compose_config(*args), **options)


def build_trainer_from_defaults(*args):
    """Like `build_trainer`, but amend the default config, which is faster for many choices."""
    overrides = parse_overrides(split_args(*args)).get_fixed_values()
    return build_trainer_from_config(COMPOSER.amend_config(DEFAULT_CONFIG, overrides))


def build_trainer_from_config(raw_config, device="cpu", distributed=None):
    data_module = builder.load_data_module(raw_config)
    config = resolve_config(raw_config, data_module.info, has_gpu=False)
    return config, builder.build_trainer(config, data_module, torch.device(device), distributed)


def get_first_batch(trainer):
    raw_batches = trainer.loader.load_batches(0, 1)
    return trainer.loader.preprocess({name: tensor[0] for name, tensor in raw_batches.items()})


def compute_gradients(trainer, phase, batch):
    """Return the flat gradient, [parameter count], of `phase` on `batch`, with seed 0."""
    torch.manual_seed(0)
    trainer.method.zero_grad()
    trainer.compute_gradients(phase, batch)
    gradients = [parameter.grad for parameter in phase.parameters if parameter.grad is not None]
    return torch.cat([gradient.flatten() for gradient in gradients])


class MetaOnlyMode(TorchDispatchMode):
    """Fails on any operation with a non-scalar tensor that is not on the meta device."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        for tensor in torch.utils._pytree.tree_leaves((args, result)):
            # An optimizer's step count is a scalar on the host, except on CUDA.
            assert not torch.is_tensor(tensor) or tensor.is_meta or tensor.ndim == 0, operation
        return result


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def prepare_model_overrides(model, size=16):
    """Write the backbone weights and image directories of `model`, and return its overrides."""
    if model.startswith("projected"):
        return f"model={model} {prepare_backbone_overrides()}"
    if not model.startswith(("cyclegan", "xgan", "pix2pix")):
        return f"model={model}"
    digits = load_mnist_5k(Size(28, 28)).storage[::250, ..., 0]
    for domain, images in (("a", digits[:9]), ("b", 255 - digits[9:])):
        Path(domain).mkdir(exist_ok=True)
        for index, pixels in enumerate(images):
            image = Image.fromarray(pixels).resize((size, size)).convert("RGB")
            image.save(f"{domain}/{index}.png")
    overrides = f"model={model} data.a=a data.b=b data.size={size}"
    if model.startswith("pix2pix"):
        overrides += f" data.holdout=0.5 {prepare_backbone_overrides()}"
    return overrides


def create_random_weights(architecture, modify=lambda net: None, **options):
    """Return the bytes of a safetensors file with random weights for a timm architecture."""
    import timm

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        net = timm.create_model(architecture, **options)
        modify(net)
    return safetensors.torch.save({key: value.half() for key, value in net.state_dict().items()})


@functools.cache
def create_resnet_weights():
    """Return random ResNet-18 weights whose batch norms are not the identity."""

    def randomize_batch_norms(net):
        net.prune_intermediate_layers([3])
        for layer in net.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                for tensor in (layer.weight.data, layer.running_var):
                    tensor.uniform_(0.5, 1.5)
                for tensor in (layer.bias.data, layer.running_mean):
                    tensor.normal_(0, 0.1)

    return create_random_weights("resnet18", randomize_batch_norms)


def prepare_backbone_overrides():
    """Write random backbone weights, and return the overrides that select them."""
    Path("resnet.safetensors").write_bytes(create_resnet_weights())
    return "backbone=resnet18 backbone.weights=resnet.safetensors backbone.size=32 backbone.width=4"


def write_images(directory, count, size=20, seed=0, extension="png"):
    """Write `count` smooth random RGB images of `size` px to `directory`, and return that path."""
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    for index in range(count):
        image = Image.fromarray(rng.integers(0, 256, (4, 4, 3), dtype=np.uint8))
        image.resize((size, size)).save(directory / f"{index:03d}.{extension}")
    return directory


def draw_disc(seed, size):
    """Return a `size` px image of a bright disc on a dark background, which `seed` varies."""
    rng = np.random.default_rng(seed)
    center = rng.uniform(66, 126, 2)
    color = rng.integers(130, 250, 3)
    image = Image.new("RGB", (192, 192), (30, 30, 50))
    ImageDraw.Draw(image).circle(center.tolist(), 48, tuple(color.tolist()))
    return image.resize((size, size))


def read_pixels(path):
    """Return the image at `path` as integers [height, width, channels]."""
    return np.atleast_3d(Image.open(path)).astype(int)


def read_result(run_path):
    return json.loads(Path(run_path, "result.json").read_text())


def read_all_files(directory):
    """Return the content of every file below `directory` except lock files, by path."""
    paths = Path(directory).rglob("*")
    return {path: path.read_bytes() for path in paths if path.is_file() and path.name != ".lock"}


def read_run_state(run_path):
    """Return all that an exact resume must reproduce, in a form that == compares bit for bit."""
    run = RunDirectory(Path(run_path))
    checkpoints = CheckpointManager(run)
    return {
        "checkpoint": _serialize_checkpoint(checkpoints.load_last()),
        "best": _serialize_checkpoint(checkpoints.load_best()),
        "metrics": [record | {"seconds": None} for record in run.read_metrics()],
        "result": read_result(run.path) | {"seconds": None},
        "grids": {path.name: path.read_bytes() for path in run.path.glob("samples/*")},
        "generators": run.list_steps("generators"),
    }


def _serialize_checkpoint(checkpoint):
    entries = checkpoint.to_dict() | {"seconds": None, "config": None}
    return {
        key: value.double().numpy().tobytes() if torch.is_tensor(value) else value
        for key, value in flatten_config(entries).items()
    }


def start_process(*args, program=GAN_TRAIN_COMMAND, **options):
    """Start `program` with stdout and stderr in one text pipe."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*program, *split_args(*args)], **pipes | options)


def wait_until(condition, process, timeout_seconds=90):
    """Wait until `condition()` is true. Fail if `process` exits or the timeout passes first."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_logged_step(run_path, step=1):
    return any(record["step"] >= step for record in RunDirectory(Path(run_path)).read_metrics())
