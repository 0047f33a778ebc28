"""Write small runs with the installed gan-train, and pack them as FILE.zip.

format1.zip is the output of commit 6a91711:

    python write_format1.py FILE
"""

import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from gan_cli.cli import sample, train
from gan_cli.training.trainer import Trainer

TINY = "net.width=1 batch_size=4 data.size=16 device=cpu precision=fp32 keep.generators=0 steps=2"
RUNS = {
    **{model: f"model={model}" for model in ("r1gan", "wgan_gp", "wgan", "dcgan", "rpgan")},
    "gan": "model=gan net.latent=2",
    "infogan": "model=infogan net.latent=2 optim=adam",
    "biggan": "model=biggan net.latent=6 optim=adam",
    "cgan": "model=cgan net.latent=2 data=folder data.path=pets",
    "folder": "net.latent=2 data=folder data.path=pets",
    "scans": "net.latent=2 data=folder data.path=deep",
    "cyclegan": "model=cyclegan net.blocks=0 optim=adam model.pool=2 "
    "data.a=pets/cats data.b=pets/dogs",
    "xgan": "model=xgan net.blocks=0 optim=adam data.a=pets/cats data.b=pets/dogs",
}
SWEEPS = {
    "sweep": "-m net.latent=2 data=folder data.path=pets seed=0,1 steps=30000 optim=soap",
    "search": "-m net.latent=2 data=folder data.path=pets hydra/sweeper=optuna "
    "hydra.sweeper.n_trials=2 hydra.sweeper.n_jobs=1 optim.lr=interval(1e-4,1e-2)",
}


def write_images():
    rng = np.random.default_rng(0)
    for directory in ("pets/cats", "pets/dogs", "deep/train", "deep/test"):
        Path(directory).mkdir(parents=True)
        for index in range(3):
            shape = (4, 4) if "deep" in directory else (4, 4, 3)
            limit = 4096 if "deep" in directory else 256
            pixels = rng.integers(0, limit, shape).astype(np.min_scalar_type(limit - 1))
            Image.fromarray(pixels.repeat(4, 0).repeat(4, 1)).save(f"{directory}/{index}.png")
    Image.new("L", (16, 16)).save("deep/train/passed_over.ppm")


def train_step_then_interrupt(trainer, progress, train_step=Trainer.train_step):
    train_step(trainer, progress)
    signal.raise_signal(signal.SIGINT)


def main():
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        write_images()
        for name, overrides in RUNS.items():
            assert train.main(f"{TINY} {overrides} out={name}".split()) == 0
            selection = "input=pets/cats direction=a_to_b" if "data.a" in overrides else "n=1"
            assert sample.main(f"run={name} {selection} out={name}/drawn".split()) == 0
        with mock.patch.object(Trainer, "train_step", train_step_then_interrupt):
            for name, overrides in SWEEPS.items():
                assert train.main(f"{TINY} {overrides} out={name}".split()) == 130
        # Keep the archive small. best.pt is a complete checkpoint in format 1.
        for pattern in (
            "report.html",
            "train.log",
            "samples/step_*",
            "[!f]*/checkpoints/step_*2.pt",
        ):
            for path in Path().rglob(pattern):
                path.unlink()
        shutil.make_archive(str(archive), "zip")


if __name__ == "__main__":
    main()
