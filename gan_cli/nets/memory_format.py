"""The memory format of weights: channels last, which fast kernels need, and its exceptions."""

import itertools

import torch
from torch import Tensor, nn

from gan_cli.nets.layers.channels_first import ChannelsFirstFunction
from gan_cli.nets.layers.instance_norm import InstanceNorm
from gan_cli.nets.translation import Translator
from gan_cli.nets.user import UserModule

# On MPS before torch 2.14, these layers fail or give wrong gradients on channels-last tensors.
CHANNELS_FIRST_LAYERS_ON_MPS = (nn.BatchNorm2d, nn.AvgPool2d)


def _find_user_modules(module: nn.Module) -> list[UserModule]:
    return [submodule for submodule in module.modules() if isinstance(submodule, UserModule)]


def convert_to_channels_last[Module: nn.Module](module: Module) -> Module:
    """Convert the 4D parameters and buffers of `module` to channels last, and return `module`.

    The parameters of the user's own networks are not converted.
    """
    user_parameters = {
        parameter for adapter in _find_user_modules(module) for parameter in adapter.parameters()
    }
    for tensor in itertools.chain(module.parameters(), module.buffers()):
        if tensor.ndim == 4 and tensor not in user_parameters:
            tensor.data = tensor.data.to(memory_format=torch.channels_last)
    return module


def adapt_to_device(module: nn.Module, device: torch.device) -> None:
    """Switch to channels first where channels last is slow or wrong for `module` on `device`."""
    if device.type == "cpu":
        return
    for submodule in module.modules():
        # On a GPU, instance norm returns channels first, so each convolution would copy its input.
        if isinstance(submodule, Translator) and _has_instance_norm(submodule):
            submodule.to(memory_format=torch.contiguous_format)
    if device.type == "mps":
        add_mps_layout_hooks(module)


def _has_instance_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, InstanceNorm) for layer in module.modules())


def add_mps_layout_hooks(module: nn.Module) -> None:
    """Give each layer in `CHANNELS_FIRST_LAYERS_ON_MPS` channels-first inputs and gradients.

    The user's own modules get no hooks.
    """
    user_layers = {layer for adapter in _find_user_modules(module) for layer in adapter.modules()}
    for layer in module.modules():
        if isinstance(layer, CHANNELS_FIRST_LAYERS_ON_MPS) and layer not in user_layers:
            layer.register_forward_pre_hook(_convert_input)
            layer.register_forward_hook(_convert_output)


def _convert_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return ChannelsFirstFunction.apply(*inputs)


def _convert_output(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    return ChannelsFirstFunction.apply(output)
