"""The networks of XGAN (Royer et al. 2018)."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from gan_cli.config.components.nets import XGanNetOptions
from gan_cli.nets.base import LEAKY_RELU_SLOPE, Networks, Shapes
from gan_cli.nets.layers.instance_norm import InstanceNorm
from gan_cli.nets.translation import (
    OPPOSITE_DOMAIN,
    ResidualBlock,
    Translator,
    build_decoder,
    build_domain_discriminators,
    build_encoder,
    crop_to_size,
)

STYLE_GRID_SIZE = 4  # The style is computed from this many pooled regions along each axis.


def _create_gaussian_pooling_matrix(length: int, device: torch.device) -> Tensor:
    """Return [STYLE_GRID_SIZE, length] Gaussian weights that pool one axis of a feature map.

    Pooling is a matrix product because adaptive pooling has a nondeterministic gradient on CUDA.
    """
    cell_centers = (torch.arange(STYLE_GRID_SIZE, device=device) + 0.5) / STYLE_GRID_SIZE
    pixel_centers = (torch.arange(length, device=device) + 0.5) / length
    return (-2 * (STYLE_GRID_SIZE * (cell_centers[:, None] - pixel_centers)) ** 2).softmax(1)


class StyleModulatedDecoder(nn.Module):
    """Wraps `decoder`, and modulates its last features with a gain and bias for the whole image.

    Convolutions have a local receptive field, so they cannot choose one color for a whole object.
    """

    def __init__(self, decoder: nn.Sequential, width: int) -> None:
        super().__init__()
        self.up = decoder[:-1]
        self.last = decoder[-1]
        self.style = nn.Sequential(
            nn.Linear(4 * width * STYLE_GRID_SIZE**2, 4 * width),
            nn.LeakyReLU(LEAKY_RELU_SLOPE),
            nn.Linear(4 * width, 2 * width),
        )

    def forward(self, code: Tensor) -> Tensor:
        row_weights = _create_gaussian_pooling_matrix(code.shape[2], code.device)
        column_weights = _create_gaussian_pooling_matrix(code.shape[3], code.device)
        pooled = row_weights @ code.contiguous() @ column_weights.T
        gain, bias = self.style(pooled.flatten(1))[:, :, None, None].chunk(2, 1)
        return self.last(self.up(code) * (1 + gain) + bias)


def _build_per_domain(build_module: Callable[[int], nn.Module], shapes: Shapes) -> nn.ModuleDict:
    """Return `build_module(channels)` for each domain, with equal weights where the shapes allow.

    With different initial weights, the code of a bright image in one domain could be the code of
    a dark image in the other.
    """
    module_a = build_module(shapes.get_channels("a"))
    if shapes.has_equal_channels:
        return nn.ModuleDict({"a": module_a, "b": copy.deepcopy(module_a)})
    module_b = build_module(shapes.get_channels("b"))
    for source, target in zip(module_a.parameters(), module_b.parameters(), strict=True):
        if source.shape == target.shape:
            target.data.copy_(source.data)
    return nn.ModuleDict({"a": module_a, "b": module_b})


class XGANTranslator(Translator):
    """Two autoencoders that share the layers next to the code.

    The paper's code is a vector. Here it is a feature map, which preserves the spatial layout.
    """

    def __init__(self, shapes: Shapes, options: XGanNetOptions) -> None:
        super().__init__()
        width = options.width
        norm = options.g_norm
        self.code_channels = 4 * width

        def build_domain_decoder(channels: int) -> nn.Module:
            if not options.style:
                return build_decoder(channels, width, norm)
            # Normalization in the decoder would remove the code's global information.
            return StyleModulatedDecoder(build_decoder(channels, width, "none"), width)

        self.encoders = _build_per_domain(
            lambda channels: build_encoder(channels, width, norm), shapes
        )
        self.decoders = _build_per_domain(build_domain_decoder, shapes)

        decoder_block_count = options.blocks // 2
        encoder_block_count = options.blocks - decoder_block_count
        self.shared_encoder = nn.Sequential(
            *(ResidualBlock(self.code_channels, norm) for _ in range(encoder_block_count))
        )
        # An unnormalized code could shrink toward zero to reduce the semantic consistency loss.
        self.shared_encoder.append(InstanceNorm())
        self.shared_decoder = nn.Sequential(
            *(ResidualBlock(self.code_channels, norm) for _ in range(decoder_block_count))
        )

    def encode(self, images: Tensor, domain: str) -> Tensor:
        """Return the code [batch, code_channels, height / 4, width / 4] of `images` of `domain`.

        `images` is [batch, channels, height, width] in [-1, 1].
        """
        return self.shared_encoder(self.encoders[domain](images)).float()

    def decode(self, code: Tensor, domain: str, size: Sequence[int]) -> Tensor:
        """Decode `code` [batch, code_channels, height / 4, width / 4] to images of `domain`.

        The result is [batch, channels, *size[-2:]] in [-1, 1].
        """
        return crop_to_size(self.decoders[domain](self.shared_decoder(code)), size).tanh()

    def forward(self, images: Tensor, target: str) -> Tensor:
        return self.decode(self.encode(images, OPPOSITE_DOMAIN[target]), target, images.shape)


def build_xgan(shapes: Shapes, options: XGanNetOptions) -> Networks:
    """Yield XGAN's translator and then a ModuleDict of one PatchGAN per domain, for `shapes`."""
    yield XGANTranslator(shapes, options)
    yield build_domain_discriminators(shapes, options.width, options.d_norm)
