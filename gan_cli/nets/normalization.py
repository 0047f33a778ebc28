"""The layers and weight initialization that `net.g_norm` and `net.d_norm` select."""

from torch import nn

from gan_cli.nets.base import LEAKY_RELU_SLOPE, Discriminator
from gan_cli.nets.layers.instance_norm import InstanceNorm
from gan_cli.nets.layers.spectral_norm import apply_spectral_norm


def create_norm_layers(norm: str, channels: int, is_vector: bool = False) -> list[nn.Module]:
    """Return a list with the layer for `norm` on `channels` channels, or [] if `norm` has none.

    "none" and "spectral" add no layer, not even `nn.Identity`, because the indices of an
    `nn.Sequential` are state-dict keys.
    """
    if norm == "batch":
        return [nn.BatchNorm1d(channels) if is_vector else nn.BatchNorm2d(channels)]
    if norm == "instance":
        return [InstanceNorm()]
    if norm == "layer":
        return [nn.GroupNorm(1, channels)]
    return []


def create_norm_activation(norm: str, channels: int) -> list[nn.Module]:
    """Return a generator's `norm` layer on `channels` channels, if any, and its activation.

    The activation is ReLU after batch norm. Otherwise it is leaky ReLU, because ReLU units can
    die when no batch norm recenters their inputs.
    """
    activation = nn.ReLU(inplace=True) if norm == "batch" else nn.LeakyReLU(LEAKY_RELU_SLOPE)
    return [*create_norm_layers(norm, channels), activation]


def initialize_weights[Network: nn.Module](network: Network, norm: str) -> Network:
    """Initialize the convolutional and linear layers of `network` for `norm`; return `network`.

    With "batch", weights are normal with std 0.02, as in DCGAN. Otherwise a `Discriminator` gets
    Kaiming initialization, because torch's default shrinks the activations in each layer.
    With "spectral", every such layer also gets spectral normalization.
    """
    for layer in list(network.modules()):
        if not isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            continue
        if norm == "batch":
            nn.init.normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
        elif isinstance(network, Discriminator):
            nn.init.kaiming_normal_(layer.weight)
        if norm == "spectral":
            apply_spectral_norm(layer)
    return network
