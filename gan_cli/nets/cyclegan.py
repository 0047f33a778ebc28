"""The networks of CycleGAN (Zhu et al. 2017)."""

from torch import Tensor, nn

from gan_cli.config.components.nets import CycleGanNetOptions
from gan_cli.nets.base import Networks, Shapes
from gan_cli.nets.translation import (
    DOMAINS,
    OPPOSITE_DOMAIN,
    ResidualBlock,
    Translator,
    build_decoder,
    build_domain_discriminators,
    build_encoder,
    crop_to_size,
)
from gan_cli.nets.unet import UNet, get_level_channels

ATANH_INPUT_SCALE = 0.95  # Keeps atanh finite for black and white pixels, which are -1 and 1.


class CycleGANTranslator(Translator):
    """A separate network for each translation direction.

    The paper's network synthesizes the whole image, which is slow to learn. With `options.skip`,
    the network predicts a gain for each input pixel and a residual, so its output is sharp from
    the first step. Domains with different channel counts have no such connection.
    """

    def __init__(self, shapes: Shapes, options: CycleGanNetOptions) -> None:
        super().__init__()
        self.use_skip = options.skip and shapes.has_equal_channels
        # Keyed by target domain. The attribute name is a state-dict key.
        self.to_side = nn.ModuleDict()
        for domain in DOMAINS:
            in_channels = shapes.get_channels(OPPOSITE_DOMAIN[domain])
            out_channels = in_channels + 1 if self.use_skip else shapes.get_channels(domain)
            self.to_side[domain] = _build_direction_network(in_channels, out_channels, options)

    def forward(self, images: Tensor, target: str) -> Tensor:
        output = crop_to_size(self.to_side[target](images), images.shape)
        if self.use_skip:
            input_gain = 1 + output[:, :1]
            residual = output[:, 1:]
            output = residual + input_gain * (ATANH_INPUT_SCALE * images).atanh()
        return output.tanh()


def _build_direction_network(
    in_channels: int, out_channels: int, options: CycleGanNetOptions
) -> nn.Module:
    """Return a U-Net if `options.levels` is positive, or else the paper's ResNet generator."""
    width = options.width
    block_channels = get_level_channels(options.levels, width) if options.levels else 4 * width
    blocks = [
        ResidualBlock(block_channels, padding_mode=options.padding) for _ in range(options.blocks)
    ]
    if options.levels:
        return UNet(in_channels, out_channels, width, options.levels, bottleneck_blocks=blocks)
    # The order of construction determines which weights a seed gives.
    decoder = build_decoder(out_channels, width, padding_mode=options.padding)
    encoder = build_encoder(in_channels, width, padding_mode=options.padding)
    return nn.Sequential(encoder, *blocks, decoder)


def build_cyclegan(shapes: Shapes, options: CycleGanNetOptions) -> Networks:
    """Yield the translator and then a ModuleDict of one PatchGAN per domain, for `shapes`."""
    yield CycleGANTranslator(shapes, options)
    yield build_domain_discriminators(shapes, options.width, options.d_norm, options.d_kernel)
