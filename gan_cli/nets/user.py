"""Adapters for the generator and discriminator passed to `gan_cli.train`, which train in place."""

import contextlib
import copy
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gan_cli.nets.base import Networks, Shapes
from gan_cli.utils.errors import UserError
from gan_cli.utils.memory_errors import is_out_of_memory_error
from gan_cli.utils.user_objects import UserObjects

# Matches the names of the autograd nodes that only rearrange or select values.
RESHAPE_NODE_PATTERN = re.compile(
    "View|UnsafeView|Reshape|Squeeze|Unsqueeze|Permute|Transpose|Clone|Select"
)
PROBE_BATCH_SIZE = 2


@dataclass(frozen=True)
class _ProbeResult:
    """The output of a trial forward pass, and the name of its last operation, such as "Tanh"."""

    output: Tensor
    last_operation: str


class UserModule(nn.Module):
    """Base class of the adapters around the user's generator and discriminator.

    Their weights are never converted to channels last, on which a typical `view` call would fail.

    Args:
        net: The user's module.
        shapes: The shapes that the training method uses.
        user_shape: One sample's shape for the user's modules: channels first, channels last, or
            flattened.
    """

    def __init__(self, net: nn.Module, shapes: Shapes, user_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.net = net
        self.shapes = shapes
        self.user_shape = user_shape
        self.is_channels_last = len(user_shape) == 3 and user_shape != shapes.sample_shape


class UserGenerator(UserModule):
    """Adapts the latent shape, sample shape and output range of the user's generator."""

    def __init__(self, net: nn.Module, shapes: Shapes) -> None:
        z = torch.randn(PROBE_BATCH_SIZE, shapes.latent)
        try:
            probe = _probe_module("generator", net, z, shapes.classes)
        except UserError:
            if not isinstance(_find_input_layer(net), nn.ConvTranspose2d):
                raise
            z = z[..., None, None]  # DCGAN generators take [batch, latent, 1, 1].
            probe = _probe_module("generator", net, z, shapes.classes)
        user_shape = tuple(probe.output.shape[1:])
        if user_shape not in _list_accepted_shapes(shapes.sample_shape):
            raise UserError(
                f"The generator returns samples of shape {list(user_shape)}, but the data has "
                f"shape {list(shapes.sample_shape)}."
            )
        super().__init__(net, shapes, user_shape)
        self.latent = shapes.latent
        self.latent_shape = z.shape[1:]
        self.gain, self.offset = _get_output_transform(probe.last_operation, shapes.max_abs_value)

    def forward(self, z: Tensor, *labels: Tensor) -> Tensor:
        samples = self.net(z.reshape(-1, *self.latent_shape), *labels).float()
        if self.gain != 1 or self.offset != 0:
            samples = samples * self.gain + self.offset
        if self.is_channels_last:
            return samples.movedim(-1, 1)
        return samples.reshape(-1, *self.shapes.sample_shape)


class UserDiscriminator(UserModule):
    """Passes samples to the user's discriminator in the shape that the user's generator returns."""

    def __init__(self, net: nn.Module, shapes: Shapes, user_shape: tuple[int, ...]) -> None:
        super().__init__(net, shapes, user_shape)
        samples = torch.randn(PROBE_BATCH_SIZE, *user_shape)
        probe = _probe_module("discriminator", net, samples, shapes.classes)
        if probe.last_operation in ("Sigmoid", "Softmax", "LogSoftmax"):
            raise UserError(
                f"The discriminator ends in a {probe.last_operation.lower()}. Remove it: the loss "
                "requires logits."
            )
        if probe.output.ndim > 1 and probe.output.shape[1] > 1:
            raise UserError(
                f"The discriminator returns {list(probe.output.shape[1:])} values per sample. It "
                "must return one logit, or a map of logits of shape [batch, 1, height, width]."
            )

    def forward(self, samples: Tensor, *labels: Tensor) -> Tensor:
        if self.is_channels_last:
            samples = samples.movedim(1, -1)
        return self.net(samples.contiguous().view(-1, *self.user_shape), *labels)


def _list_accepted_shapes(sample_shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return the channels-first, channels-last, flattened and squeezed forms of `sample_shape`."""
    channels, *spatial_shape = sample_shape
    shapes = [sample_shape, (*spatial_shape, channels), (math.prod(sample_shape),)]
    if channels == 1:
        shapes.append(tuple(spatial_shape))
    return shapes


def _get_output_transform(last_operation: str, max_abs_value: float) -> tuple[float, float]:
    """Return the gain and offset with which a bounded output covers ±`max_abs_value`."""
    if last_operation == "Sigmoid":
        return 2 * max_abs_value, -max_abs_value
    if last_operation == "Tanh":
        return max_abs_value, 0
    if last_operation in ("Relu", "Softplus", "Exp"):
        return 1, -max_abs_value
    return 1, 0


def _probe_module(role: str, net: nn.Module, batch: Tensor, class_count: int) -> _ProbeResult:
    """Return the output and the last operation of `net` for `batch` [2, ...], on the CPU.

    Labels are passed too if `class_count` is positive.

    Raises:
        UserError: `net` is not fp32, fails, or does not return one batched tensor. The message
            calls it `role`, which is "generator" or "discriminator".
    """
    inputs = [batch]
    input_description = f"[batch, {', '.join(map(str, batch.shape[1:]))}]"
    if class_count:
        inputs.append(torch.tensor([0, class_count - 1]))
        input_description += f" and labels up to {class_count - 1}"
    if any(parameter.dtype != torch.float32 for parameter in net.parameters()):
        raise UserError(f"The {role}'s weights must be float32. Call .float() on it.")
    with preserve_device_and_mode(net.cpu()):
        try:
            with torch.enable_grad():
                output = net.eval()(*inputs)
            # torch's hook-based weight and spectral norms cache a non-leaf weight, which
            # `copy.deepcopy` rejects. A pass without gradients replaces it.
            with torch.no_grad():
                net(*inputs)
        except Exception as error:
            if is_out_of_memory_error(error):
                raise
            message = f"The {role} cannot take {input_description}: {error}."
            if role == "generator":
                message += " If z has a different dimension, set net.latent."
            raise UserError(message) from error
    if not isinstance(output, Tensor) or output.shape[:1] != (PROBE_BATCH_SIZE,):
        raise UserError(
            f"Given {input_description}, the {role} must return one tensor of shape [batch, ...]."
        )
    return _ProbeResult(output, _find_last_operation(output))


def _find_last_operation(output: Tensor) -> str:
    """Return the name of the last autograd operation of `output`, ignoring reshapes, or ""."""
    node: Any = output.grad_fn
    while node and RESHAPE_NODE_PATTERN.match(node.name()):
        node = node.next_functions[0][0]
    return node.name().partition("Backward")[0] if node else ""


@contextlib.contextmanager
def preserve_device_and_mode(net: nn.Module) -> Iterator[None]:
    """Restore the device of `net` and the training mode of each of its submodules on exit."""
    training_modes = {module: module.training for module in net.modules()}
    parameter = next(net.parameters(), None)
    device = "cpu" if parameter is None else parameter.device
    try:
        yield
    finally:
        net.to(device)
        for module, is_training in training_modes.items():
            module.training = is_training


def infer_latent_dim(generator: nn.Module) -> int | None:
    """Return `generator.latent`, or else the input dimension of the generator's first layer.

    Only linear layers and transposed convolutions count. Without one, the result is None.
    """
    latent_dim = getattr(generator, "latent", None)
    if isinstance(latent_dim, int):
        return latent_dim
    layer = _find_input_layer(generator)
    return getattr(layer, "in_features", None) or getattr(layer, "in_channels", None)


def _find_input_layer(net: nn.Module) -> nn.Module | None:
    """Return the first linear layer or transposed convolution of `net`, or None."""
    for module in net.modules():
        if isinstance(module, nn.Linear | nn.ConvTranspose2d):
            return module
    return None


def build_user_networks(shapes: Shapes, user_objects: UserObjects) -> Networks:
    """Yield the generator and then the discriminator of `user_objects`, adapted to `shapes`."""
    net = user_objects.get_required("generator")
    if not isinstance(net, nn.Module):
        raise UserError(f"generator= must be an instance of nn.Module, got {type(net).__name__}.")
    generator = UserGenerator(net, shapes)
    if user_objects.discriminator is None:
        # Sampling loads a checkpoint, which must not overwrite the weights of the user's module.
        yield copy.deepcopy(generator)
    else:
        yield _prepare_for_training(generator, user_objects)
    net = user_objects.get_required("discriminator")
    discriminator = UserDiscriminator(net, shapes, generator.user_shape)
    yield _prepare_for_training(discriminator, user_objects)


def _prepare_for_training(adapter: UserModule, user_objects: UserObjects) -> UserModule:
    """Reset the user's module in `adapter` to its initial weights, and return `adapter`.

    The first call stores those weights in `user_objects.cache`, so all jobs of a sweep start from
    the same ones.
    """
    net = adapter.net
    if not any(parameter.requires_grad for parameter in net.parameters()):
        raise UserError(f"{type(net).__name__} has no weights that require a gradient.")
    cache_key = f"initial_state_dict/{id(net)}"
    if cache_key not in user_objects.cache:
        user_objects.cache[cache_key] = copy.deepcopy(net.state_dict())
    net.load_state_dict(user_objects.cache[cache_key])
    net.zero_grad()
    if not net.training:
        adapter.train()
    return adapter
