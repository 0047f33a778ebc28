"""BigGAN (Brock et al. 2019): residual blocks, each conditioned on the class and a chunk of z."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.config.components.nets import BigGanNetOptions
from gan_cli.nets.base import MISSING_LABELS_MESSAGE, Discriminator, Networks, Shapes
from gan_cli.nets.layers.attention import SelfAttention
from gan_cli.nets.layers.convolution import Conv2d, ConvAvgPool2d, UpsampleConv2d
from gan_cli.nets.layers.reshape import ToFeatureMap
from gan_cli.nets.layers.spectral_norm import apply_spectral_norm
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size

CLASS_EMBEDDING_DIM = 128
MAX_BASE_RESOLUTION = 4  # The coarsest feature map has a shorter side of at most this many pixels.
MAX_ATTENTION_RESOLUTION = 64
# The channels at each resolution from 4 px upward, in multiples of `net.width`. The key is the
# number of upsampling blocks.
CHANNEL_MULTIPLIERS = {
    1: [4, 4],
    2: [4, 4, 4],
    3: [4, 4, 4, 4],
    4: [16, 16, 8, 4, 2],
    5: [16, 16, 8, 4, 2, 1],
    6: [16, 16, 8, 8, 4, 2, 1],
    7: [16, 16, 8, 8, 4, 2, 1, 1],
    8: [16, 16, 8, 8, 4, 2, 1, 1, 1],  # The paper stops at 512 px.
}


class ConditionalBatchNorm(nn.Module):
    """Batch norm whose gain and bias are linear in a condition [batch, condition_dim]."""

    def __init__(self, channels: int, condition_dim: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=False)
        self.gain = nn.Linear(condition_dim, channels, bias=False)
        self.bias = nn.Linear(condition_dim, channels, bias=False)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        gain = self.gain(condition)[..., None, None]
        bias = self.bias(condition)[..., None, None]
        return torch.addcmul(bias, self.norm(x), 1 + gain)


class GeneratorBlock(nn.Module):
    """A residual block that upsamples to `output_size`, optionally followed by self-attention."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        output_size: Size,
        condition_dim: int,
        use_attention: bool,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.norms = nn.ModuleList(
            ConditionalBatchNorm(channels, condition_dim)
            for channels in (in_channels, out_channels)
        )
        self.convs = nn.ModuleList(
            [
                UpsampleConv2d(in_channels, out_channels, output_size),
                nn.Conv2d(out_channels, out_channels, 3, padding=1),
            ]
        )
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1)
        self.attention = SelfAttention(out_channels) if use_attention else nn.Identity()

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        residual = self.convs[0](self.norms[0](x, condition).relu_())
        residual = self.convs[1](self.norms[1](residual, condition).relu_())
        return self.attention(residual + F.interpolate(self.shortcut(x), self.output_size))


class DiscriminatorBlock(nn.Module):
    """A pre-activation residual block, which halves the resolution if `downsample` is true."""

    def __init__(
        self, in_channels: int, out_channels: int, downsample: bool, is_input_block: bool
    ) -> None:
        super().__init__()
        self.pool = nn.AvgPool2d(2, ceil_mode=True) if downsample else nn.Identity()
        self.branch = nn.Sequential(
            # A ReLU on the image itself would erase all negative pixel values.
            nn.Identity() if is_input_block else nn.ReLU(),
            Conv2d(in_channels, out_channels, stride=1),
            nn.ReLU(inplace=True),
        )
        if downsample:
            self.branch.append(ConvAvgPool2d(out_channels, out_channels))
        else:
            self.branch.append(Conv2d(out_channels, out_channels, stride=1))
        changes_shape = downsample or in_channels != out_channels
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1) if changes_shape else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(self.pool(x))


class GlobalSumPool(nn.Module):
    """Applies ReLU to [batch, channels, height, width], and sums to [batch, channels] in fp32."""

    def forward(self, x: Tensor) -> Tensor:
        return x.relu().sum((2, 3), dtype=torch.float32)


class BigGANGenerator(nn.Module):
    """Maps z [batch, latent] and optional labels [batch] to images in [-1, 1].

    z is split into one chunk for each of `sizes`. The first chunk is projected to the coarsest
    feature map, and each other chunk conditions one block.
    """

    def __init__(
        self, shapes: Shapes, channels: list[int], sizes: list[Size], attention_size: Size
    ) -> None:
        super().__init__()
        self.latent = shapes.latent
        chunks = torch.empty(shapes.latent).tensor_split(len(sizes))
        self.chunk_dims = [len(chunk) for chunk in chunks]
        embedding_dim = CLASS_EMBEDDING_DIM if shapes.classes else 0
        self.embed = nn.Embedding(shapes.classes, embedding_dim) if shapes.classes else None
        self.first = nn.Sequential(
            nn.Linear(self.chunk_dims[0], channels[0] * sizes[0].area),
            ToFeatureMap(channels[0], sizes[0]),
        )
        self.blocks = nn.ModuleList(
            GeneratorBlock(
                in_channels=channels[level - 1],
                out_channels=channels[level],
                output_size=sizes[level],
                condition_dim=self.chunk_dims[level] + embedding_dim,
                use_attention=sizes[level] == attention_size,
            )
            for level in range(1, len(sizes))
        )
        self.last = nn.Sequential(
            nn.BatchNorm2d(channels[-1]),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels[-1], shapes.channels, 3, padding=1),
        )

    def forward(self, z: Tensor, labels: Tensor | None = None) -> Tensor:
        if self.embed is not None and labels is None:
            raise TypeError(MISSING_LABELS_MESSAGE)
        input_chunk, *block_chunks = z.split(self.chunk_dims, 1)
        class_embeddings = [] if self.embed is None else [self.embed(labels)]
        x = self.first(input_chunk)
        for block, chunk in zip(self.blocks, block_chunks, strict=True):
            x = block(x, torch.cat([*class_embeddings, chunk], 1))
        return self.last(x).float().tanh()


def build_biggan(shapes: Shapes, options: BigGanNetOptions) -> Networks:
    """Yield BigGAN's generator and then its discriminator, for images of `shapes`."""
    sizes = shapes.picture.get_pyramid(MAX_BASE_RESOLUTION)
    if shapes.latent < len(sizes):
        raise UserError(
            f"net.latent={shapes.latent} is too small: net=biggan splits z into {len(sizes)} "
            f"chunks. Use at least net.latent={len(sizes)}."
        )
    multipliers = CHANNEL_MULTIPLIERS[len(sizes) - 1]
    attention_size = max(
        (size for size in sizes[:-1] if size.resolution <= MAX_ATTENTION_RESOLUTION),
        default=sizes[0],
    )

    channels = [options.width * multiplier for multiplier in multipliers]
    generator = BigGANGenerator(shapes, channels, sizes, attention_size)
    yield _initialize_orthogonal(generator, unnormalized_layer=generator.embed)

    discriminator_width = options.d_width or options.width
    channels = [discriminator_width * multiplier for multiplier in multipliers]
    yield _initialize_orthogonal(_build_discriminator(shapes, channels, sizes, attention_size))


def _build_discriminator(
    shapes: Shapes, channels: list[int], sizes: list[Size], attention_size: Size
) -> Discriminator:
    """Return the mirror of the generator, whose `channels` and `sizes` are coarsest first.

    Images with a shorter side of at most 32 px are downsampled only twice.
    """
    downsample_count = len(sizes) - 1
    if min(shapes.picture) <= 32:
        downsample_count = min(2, downsample_count)
    trunk = nn.Sequential()
    block_channels = pairwise([shapes.channels, *reversed(channels)])
    for level, (in_channels, out_channels) in enumerate(block_channels):
        downsample = level < downsample_count
        trunk.append(
            DiscriminatorBlock(in_channels, out_channels, downsample, is_input_block=level == 0)
        )
        if downsample and sizes[-2 - level] == attention_size:
            trunk.append(SelfAttention(out_channels))
    trunk.append(GlobalSumPool())
    return Discriminator(trunk, channels[0], shapes)


def _initialize_orthogonal(
    network: nn.Module, unnormalized_layer: nn.Module | None = None
) -> nn.Module:
    """Initialize the weight matrices of `network` orthogonally, and return `network`.

    Every layer with a weight matrix, except `unnormalized_layer`, gets spectral normalization.
    """
    for layer in list(network.modules()):
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.Embedding):
            nn.init.orthogonal_(layer.weight)
            if layer is not unnormalized_layer:
                apply_spectral_norm(layer)
    return network
