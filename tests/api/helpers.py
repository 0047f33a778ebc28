"""Small datasets and networks for the tests of the Python API."""

import torch
from torch import nn

SHORT_RUN_ARGS = ("steps=2", "batch_size=8", "device=cpu")


def create_images(count=24, channels=1):
    """Return fixed random images [count, channels, 8, 8] in [0, 1]."""
    return torch.rand(count, channels, 8, 8, generator=torch.Generator().manual_seed(0))


class ViewDiscriminator(nn.Module):
    """A discriminator that flattens with `view` as tutorials do, which fails on channels_last."""

    def __init__(self, channels):
        super().__init__()
        self.convolution = nn.Conv2d(channels, 4, 3)
        self.head = nn.Linear(4 * 36, 1)

    def forward(self, images):
        return self.head(self.convolution(images).relu().view(len(images), -1))


def create_networks(channels=1, seed=0, output_activation=nn.Tanh):
    """Return the generator= and discriminator= arguments for images [channels, 8, 8]."""
    torch.manual_seed(seed)
    generator = nn.Sequential(
        nn.Linear(5, 16),
        nn.BatchNorm1d(16),
        nn.ReLU(),
        nn.Linear(16, channels * 64),
        output_activation(),
        nn.Unflatten(1, (channels, 8, 8)),
    )
    return {"generator": generator, "discriminator": ViewDiscriminator(channels)}
