"""pix2pix as described by Isola et al. (2017), in plain PyTorch, with six levels for 64 px."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.reference_metrics import load_reference_images

LEVEL_CHANNELS = (64, 128, 256, 512, 512, 512)
LOAD_RESOLUTION = 72
CROP_RESOLUTION = 64
L1_WEIGHT = 100


class UNet(nn.Module):
    """The paper's generator.

    At batch size 1, the paper's batch norm equals instance norm. Dropout stays on at test time.
    """

    def __init__(self, input_channels: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList()
        self.decoder = nn.ModuleList()
        outer_channels = input_channels
        for level, inner_channels in enumerate(LEVEL_CHANNELS):
            is_outermost = level == 0
            is_innermost = level == len(LEVEL_CHANNELS) - 1
            encoder_block = nn.Sequential(nn.Conv2d(outer_channels, inner_channels, 4, 2, 1))
            if not is_outermost and not is_innermost:
                encoder_block.append(nn.InstanceNorm2d(inner_channels, affine=True))
            self.encoder.append(encoder_block.append(nn.LeakyReLU(0.2)))

            decoder_channels = inner_channels if is_innermost else 2 * inner_channels
            if is_outermost:
                decoder_block = nn.Sequential(
                    nn.ConvTranspose2d(decoder_channels, 3, 4, 2, 1), nn.Tanh()
                )
            else:
                decoder_block = nn.Sequential(
                    nn.ConvTranspose2d(decoder_channels, outer_channels, 4, 2, 1),
                    nn.InstanceNorm2d(outer_channels, affine=True),
                    nn.Dropout(0.5 if level > 3 else 0.0),
                    nn.ReLU(),
                )
            self.decoder.append(decoder_block)
            outer_channels = inner_channels

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.encoder:
            x = block(x)
            skips.append(x)
        x = self.decoder[-1](skips.pop())
        for block in reversed(self.decoder[:-1]):
            x = block(torch.cat([x, skips.pop()], 1))
        return x


def build_patch_gan(input_channels: int) -> nn.Module:
    """Return the paper's 70 x 70 PatchGAN discriminator."""
    layers = nn.Sequential(nn.Conv2d(input_channels, 64, 4, 2, 1), nn.LeakyReLU(0.2))
    for channels, stride in ((64, 2), (128, 2), (256, 1)):
        layers.append(nn.Conv2d(channels, 2 * channels, 4, stride, 1))
        layers.extend([nn.InstanceNorm2d(2 * channels, affine=True), nn.LeakyReLU(0.2)])
    return layers.append(nn.Conv2d(512, 1, 4, 1, 1))


def apply_random_crop_and_flip(images: Tensor) -> Tensor:
    """Randomly crop `images` [batch, channels, 72, 72] to 64 px, and flip with probability 1/2."""
    offset_count = LOAD_RESOLUTION - CROP_RESOLUTION + 1
    top = int(torch.randint(offset_count, []))
    left = int(torch.randint(offset_count, []))
    images = images[..., top : top + CROP_RESOLUTION, left : left + CROP_RESOLUTION]
    if torch.randint(2, []):
        images = images.flip(3)
    return images.contiguous()


def train_pix2pix(
    minutes: float, directory: Path, input_filter: Callable[[Tensor], Tensor]
) -> tuple[nn.Module, int]:
    """Train for `minutes` to invert `input_filter`, and return the generator and the step count."""
    torch.manual_seed(0)
    dataset = load_reference_images(directory, LOAD_RESOLUTION)
    input_channels = input_filter(dataset.load_samples(dataset.indices[:1])).shape[1]
    generator = UNet(input_channels)
    discriminator = build_patch_gan(input_channels + 3)
    for parameter in (*generator.parameters(), *discriminator.parameters()):
        if parameter.ndim == 4:
            nn.init.normal_(parameter, std=0.02)
    generator_optimizer = torch.optim.Adam(generator.parameters(), 2e-4, (0.5, 0.999))
    discriminator_optimizer = torch.optim.Adam(discriminator.parameters(), 2e-4, (0.5, 0.999))

    step_count = 0
    deadline = time.perf_counter() + 60 * minutes
    while time.perf_counter() < deadline:
        indices = dataset.indices[[step_count % len(dataset)]]
        target = apply_random_crop_and_flip(dataset.load_samples(indices))
        source = input_filter(target)
        output = generator(source)
        fake_pair = torch.cat([source, output], 1)

        discriminator_optimizer.zero_grad()
        real_loss = F.softplus(-discriminator(torch.cat([source, target], 1)))
        fake_loss = F.softplus(discriminator(fake_pair.detach()))
        ((real_loss + fake_loss).mean() / 2).backward()
        discriminator_optimizer.step()

        generator_optimizer.zero_grad()
        loss = F.softplus(-discriminator(fake_pair)).mean() + L1_WEIGHT * F.l1_loss(output, target)
        loss.backward(inputs=list(generator.parameters()))
        generator_optimizer.step()
        step_count += 1
    return generator.requires_grad_(False), step_count
