"""Write small runs with the installed gan-train, and pack them as FILE.zip.

format2.zip is the output of commit 438e62b:

    python write_format2.py FILE
"""

import gzip
import os
import pickle
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.torch
import timm
import torch
from PIL import Image
from torch import nn

import gan_cli
from gan_cli.cli import export, sample, train
from gan_cli.training.trainer import Trainer

COMMON = "batch_size=4 device=cpu precision=fp32 keep.generators=0 steps=2"
SMALL = "net.width=1 data.size=16"
PETS = f"{SMALL} data=folder data.path=pets"
DOMAINS = f"{SMALL} data.a=pets/cats data.b=pets/dogs optim=adam"
BACKBONE = "backbone=resnet18 backbone.weights=resnet.safetensors backbone.size=32 backbone.width=1"
NO_BACKBONE = "backbone=none judge=patches"
POINTS = "net.width=4"
RUNS = {
    **{name: f"{SMALL} model={name}" for name in ("wgan_gp", "wgan", "dcgan", "rpgan")},
    "r1gan": f"{SMALL} model=r1gan net.latent=2 model.clusters=3",
    "gan": f"{SMALL} model=gan net.latent=2 optim=sgd",
    "infogan": f"{SMALL} model=infogan net.latent=2 optim=adam",
    "biggan": f"{SMALL} model=biggan net.latent=6 optim=adam",
    "cgan": f"{PETS} model=cgan net.latent=2 data.holdout=0.3 {NO_BACKBONE}",
    "projected": f"{PETS} net.latent=8 optim=adam {BACKBONE}",
    "two_stage": f"{PETS} data.size=32 grow_from=16 net.latent=8 optim=adam {NO_BACKBONE}",
    "scans": f"{SMALL} model=r1gan net.latent=2 data=folder data.path=deep {NO_BACKBONE}",
    "cyclegan": f"{DOMAINS} model=cyclegan net.blocks=0 model.pool=2 {NO_BACKBONE}",
    "xgan": f"{DOMAINS} model=xgan net.blocks=0 data.holdout=0.3 {NO_BACKBONE}",
    "pix2pix": f"{DOMAINS} model=pix2pix {NO_BACKBONE}",
    "side_by_side": f"{SMALL} model=pix2pix data.path=wide optim=adam {NO_BACKBONE}",
    "derived": f"{SMALL} model=pix2pix data.b=pets data.derive=grey optim=adam {NO_BACKBONE}",
    **{
        name: f"{SMALL} data={name} data.root=root net.latent=2 optim=adam judge=patches"
        for name in ("mnist", "fashion_mnist", "cifar10")
    },
    **{name: f"{POINTS} data={name}" for name in ("gaussian", "ring", "grid", "swiss_roll")},
    "image_array": "net.width=1 net.latent=2 optim=adam data=array data.path=images.npy",
    "vectors": f"{POINTS} model=cgan data=array data.path=vectors.npz data.holdout=0.25",
}
SWEEP_JOB = f"{PETS} model=r1gan net.latent=2 optim=adam {NO_BACKBONE}"
SWEEPS = {
    "sweep": f"-m {SWEEP_JOB} seed=0,1",
    "search": f"-m {SWEEP_JOB} hydra/sweeper=optuna hydra.sweeper.n_trials=3 "
    "hydra.sweeper.n_jobs=1 optim.lr=interval(1e-4,1e-2)",
}
SAMPLE_OVERRIDES = {
    "cyclegan": "input=pets/cats direction=a_to_b out={}",
    "xgan": "input=pets/cats direction=a_to_b out={}",
    **dict.fromkeys(["pix2pix", "side_by_side", "derived"], "input=pets/cats out={}"),
    **dict.fromkeys(
        ["gaussian", "ring", "grid", "swiss_roll", "image_array", "vectors"],
        "n=3 out={}/samples.npy",
    ),
}


def get_sample_overrides(name, output_directory):
    """Return the gan-sample overrides that write the samples of run `name` to a directory."""
    return SAMPLE_OVERRIDES.get(name, "n=1 out={}").format(output_directory)


def create_user_networks():
    """Return the generator and discriminator of the run that is trained from Python."""
    return nn.Linear(2, 3), nn.Linear(3, 1)


def write_backbone_weights():
    """Write ResNet-18 weights that are the same with every version of torch and numpy."""
    random = np.random.RandomState(0)
    weights = {}
    for key, tensor in sorted(timm.create_model("resnet18").state_dict().items()):
        if tensor.ndim == 4:
            values = random.normal(0, tensor[0].numel() ** -0.5, tensor.shape)
            weights[key] = torch.from_numpy(values).half()
        elif not key.startswith("fc."):
            weights[key] = torch.full_like(tensor, key.endswith(("weight", "running_var")))
    safetensors.torch.save_file(weights, "resnet.safetensors")


def write_images(random):
    for directory in ("pets/cats", "pets/dogs", "deep/train", "deep/test", "wide"):
        Path(directory).mkdir(parents=True)
        for index in range(6):
            if directory.startswith("deep"):
                pixels = random.integers(0, 4096, (4, 4), dtype=np.uint16)
            else:
                width = 8 if directory == "wide" else 4
                pixels = random.integers(0, 256, (4, width, 3), dtype=np.uint8)
            Image.fromarray(pixels.repeat(4, 0).repeat(4, 1)).save(f"{directory}/{index}.png")


def write_standard_datasets(random):
    def create_pixels(*shape):
        return random.integers(0, 256, shape, dtype=np.uint8).repeat(4, -1).repeat(4, -2)

    for directory in (Path("root/MNIST/raw"), Path("root/FashionMNIST/raw")):
        directory.mkdir(parents=True)
        labels = np.arange(10, dtype=np.uint8)
        for name, array in (("images-idx3", create_pixels(10, 7, 7)), ("labels-idx1", labels)):
            header = np.array([0x800 + array.ndim, *array.shape], ">i4")
            content = gzip.compress(header.tobytes() + array.tobytes())
            (directory / f"train-{name}-ubyte.gz").write_bytes(content)
    Path("root/cifar-10-batches-py").mkdir()
    for index in range(5):
        batch = {"data": create_pixels(2, 3, 8, 8).reshape(2, -1), "labels": [index, index + 5]}
        Path(f"root/cifar-10-batches-py/data_batch_{index + 1}").write_bytes(pickle.dumps(batch))


def write_arrays(random):
    np.save("images.npy", random.integers(-100, 900, (8, 16, 16, 2), dtype=np.int16))
    np.savez("vectors.npz", x=random.normal(5, 2, (16, 3)), y=np.arange(16) % 2)


def run_command(command, *overrides, expected_status=0):
    assert command.main(" ".join(overrides).split()) == expected_status


def write_interrupted_sweep(name):
    """Finish the first job of the sweep, and interrupt the second after one step."""
    train_step = Trainer.train_step
    step_count = 0

    def train_step_then_interrupt(trainer, progress):
        nonlocal step_count
        train_step(trainer, progress)
        step_count += 1
        if step_count == 3:
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(Trainer, "train_step", train_step_then_interrupt):
        run_command(train, COMMON, SWEEPS[name], f"out={name}", expected_status=130)


def write_python_run():
    generator, discriminator = create_user_networks()
    data = np.load("vectors.npz")["x"]
    run = gan_cli.train(
        *COMMON.split(), data=data, generator=generator, discriminator=discriminator, out="python"
    )
    np.save("python/samples.npy", run.sample(3))


def main():
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        random = np.random.default_rng(0)
        write_images(random)
        write_standard_datasets(random)
        write_arrays(random)
        write_backbone_weights()
        for name, overrides in RUNS.items():
            run_command(train, COMMON, overrides, f"out={name}")
            run_command(sample, f"run={name}", get_sample_overrides(name, f"{name}/expected"))
        run_command(export, "run=cgan out=cgan.safetensors")
        write_python_run()
        for name in SWEEPS:
            write_interrupted_sweep(name)
        for pattern in ("report.html", "train.log", "samples/*.png", "resnet.safetensors"):
            for path in Path().rglob(pattern):
                path.unlink()
        shutil.make_archive(str(archive), "zip")


if __name__ == "__main__":
    main()
