"""The networks of pix2pix (Isola et al. 2017): a U-Net, and a PatchGAN on input-output pairs."""

from torch import Tensor

from gan_cli.config.components.nets import UnetNetOptions
from gan_cli.images.filters import to_grayscale
from gan_cli.nets.base import Networks, Shapes
from gan_cli.nets.translation import Translator, build_patch_gan
from gan_cli.nets.unet import UNet
from gan_cli.utils.errors import UserError

MAX_BASE_RESOLUTION = 6  # With `net.levels=0`, the bottleneck's shorter side is at most this.


class Pix2PixTranslator(Translator):
    """Translates images from domain "a" to domain "b".

    Args:
        net: The network that computes the output or the residual.
        residual_mode: The value of `net.keeps`. With "nothing", `net` predicts the whole image.
            With "input", it predicts a residual. With "brightness", it predicts a residual whose
            luminance is removed.
        use_tanh: Whether tanh bounds a whole predicted image. Class logits have no bound, and
            measurements must reach the ends of their range, where tanh saturates.
    """

    def __init__(self, net: UNet, residual_mode: str, use_tanh: bool = True) -> None:
        super().__init__()
        self.net = net
        self.residual_mode = residual_mode
        self.use_tanh = use_tanh

    def forward(self, images: Tensor, target: str = "b") -> Tensor:
        output = self.net(images)
        if self.residual_mode == "nothing":
            return output.tanh() if self.use_tanh else output
        if self.residual_mode == "brightness":
            output = output - to_grayscale(output)
        return (images + output).clamp(-1, 1)


def _validate_residual_mode(residual_mode: str, shapes: Shapes) -> None:
    """Raise `UserError` if the channel counts in `shapes` do not allow `residual_mode`."""
    if residual_mode != "nothing" and any(
        domain.is_label_map for domain in shapes.domains.values()
    ):
        raise UserError(
            f"net.keeps={residual_mode} adds the input to the output, which is undefined for a "
            "label map. Use net.keeps=auto."
        )
    if residual_mode == "input" and shapes.input_channels != shapes.channels:
        raise UserError(
            "net.keeps=input requires equal input and output channel counts, got "
            f"{shapes.input_channels} and {shapes.channels}. Use net.keeps=auto."
        )
    if residual_mode == "brightness" and shapes.input_channels != 1:
        raise UserError(
            f"net.keeps=brightness requires 1 input channel, got {shapes.input_channels}. "
            "Use net.keeps=auto."
        )


def build_pix2pix(shapes: Shapes, options: UnetNetOptions) -> Networks:
    """Yield a U-Net translator and then a PatchGAN on output-input pairs, for `shapes`."""
    _validate_residual_mode(options.keeps, shapes)
    level_count = options.levels or len(shapes.picture.get_pyramid(MAX_BASE_RESOLUTION)) - 1
    unet = UNet(shapes.input_channels, shapes.channels, options.width, level_count, options.g_norm)
    target = shapes.domains.get("b")
    is_linear = target is not None and (target.is_label_map or target.is_measurement)
    yield Pix2PixTranslator(unet, options.keeps, use_tanh=not is_linear)
    pair_channels = shapes.channels + shapes.input_channels
    yield build_patch_gan(pair_channels, shapes, options.width, options.d_norm, options.d_kernel)
