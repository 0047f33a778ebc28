"""Transfer of a state dict to networks for another resolution, other classes or another model."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from gan_cli.config.schema import Config

StateDict = dict[str, Tensor]
Layer = dict[str, str]  # the state-dict key of each of a layer's tensors, by the tensor's name
LayerStack = dict[str, Layer]  # the layers whose paths differ only in their indices, by path

# The path prefix of a network, whose indices identify it. Each feature head is one network.
NETWORK_PREFIX_PATTERN = re.compile(r"(.*heads\.\d+)?")
# Splits a key into the layer's path and the tensor's name. A parametrization belongs to its layer.
KEY_PATTERN = re.compile(r"(?:(.*?)\.)?(parametrizations\..*|[^.]*)")
WRAPPED_GENERATOR_PREFIX = "generator.net."


@dataclass(frozen=True, kw_only=True)
class Conditioning:
    """How a model feeds noise, labels and codes to its networks.

    Attributes:
        classes: The class names of a conditional model.
        input_dims: The length of each part of the generator's input vector, in order.
        wraps_generator: Whether the generator is a wrapper that holds the network as `net`.
    """

    classes: Sequence[str] = ()
    input_dims: dict[str, int] = field(default_factory=dict)
    wraps_generator: bool = False

    @classmethod
    def from_config(cls, config: Config, classes: Sequence[str]) -> Self:
        """Return the conditioning of the resolved `config`, on a dataset with `classes`."""
        model = config.model
        noise_dim = config.net.latent
        if model.conditional:
            return cls(classes=classes, input_dims={"noise": noise_dim, "label": noise_dim})
        if model.method == "infogan":
            code_dim = sum(model["categorical"]) + model["continuous"]
            return cls(input_dims={"codes": code_dim, "noise": noise_dim}, wraps_generator=True)
        if model.method == "gan" and model["clusters"]:
            input_dims = {"noise": noise_dim, "cluster": model["clusters"]}
            return cls(input_dims=input_dims, wraps_generator=True)
        return cls(input_dims={"noise": noise_dim})


UNCONDITIONAL = Conditioning()


def match_weights(
    source_state: StateDict,
    target_state: StateDict,
    source: Conditioning = UNCONDITIONAL,
    target: Conditioning = UNCONDITIONAL,
) -> StateDict:
    """Return the tensors of `source_state` that have a counterpart, by their key in `target_state`.

    Layers correspond by their paths and shapes. The order of the keys is irrelevant.
    """
    source_stacks = _group_layers(source_state, source.wraps_generator)
    matched_weights: StateDict = {}
    for stack_name, target_stack in _group_layers(target_state, target.wraps_generator).items():
        if stack_name not in source_stacks:
            continue
        source_stack = source_stacks[stack_name]
        source_layers = [_get_tensors(layer, source_state) for layer in source_stack.values()]
        target_layers = [_get_tensors(layer, target_state) for layer in target_stack.values()]
        if stack_name.endswith(".embed"):
            source_layers[0] = _convert_embedding(
                source_layers[0], target_layers[0], source, target
            )
        elif stack_name.startswith("generator.") and not stack_name.endswith(".style"):
            # Only the first layer of a stack can read the input vector. Style layers never do.
            source_layers[0] = _convert_input_layer(
                source_layers[0], target_layers[0], source, target
            )
        has_equal_paths = source_stack.keys() == target_stack.keys()
        target_keys = list(target_stack.values())
        for source_index, target_index in _align_layers(
            source_layers, target_layers, has_equal_paths
        ):
            for name, key in target_keys[target_index].items():
                matched_weights[key] = source_layers[source_index][name]
    return matched_weights


def _group_layers(state: StateDict, wraps_generator: bool) -> dict[str, LayerStack]:
    """Return the stacks of `state` by their path without indices, each in the order of indices."""
    stacks: dict[str, LayerStack] = defaultdict(lambda: defaultdict(dict))
    for key in sorted(state, key=_get_natural_sort_key):
        unwrapped_key = key
        if wraps_generator and key.startswith(WRAPPED_GENERATOR_PREFIX):
            unwrapped_key = f"generator.{key.removeprefix(WRAPPED_GENERATOR_PREFIX)}"
        key_match = KEY_PATTERN.fullmatch(unwrapped_key)
        assert key_match is not None
        path, tensor_name = key_match.groups("")
        prefix_match = NETWORK_PREFIX_PATTERN.match(path)
        network = prefix_match[0] if prefix_match else ""
        stack_name = network + re.sub(r"\d+", "", path.removeprefix(network))
        stacks[stack_name][path][tensor_name] = key
    return dict(stacks)


def _get_natural_sort_key(key: str) -> list[str | int]:
    """Return a sort key by which "body.2" precedes "body.10"."""
    parts = re.split(r"(\d+)", key)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _get_tensors(layer: Layer, state: StateDict) -> StateDict:
    return {name: state[key] for name, key in layer.items()}


def _align_layers(
    source_layers: list[StateDict], target_layers: list[StateDict], has_equal_paths: bool
) -> Iterator[tuple[int, int]]:
    """Yield the source index and the target index of each pair of layers with equal shapes.

    A network for larger images has additional layers, which shift the indices of the others.
    Unless both stacks have the same paths, they are therefore aligned as sequences.
    """
    source_signatures = list(map(_get_layer_signature, source_layers))
    target_signatures = list(map(_get_layer_signature, target_layers))
    if has_equal_paths:
        for index, signature in enumerate(source_signatures):
            if signature == target_signatures[index]:
                yield index, index
        return
    matcher = difflib.SequenceMatcher(a=source_signatures, b=target_signatures, autojunk=False)
    for source_start, target_start, layer_count in matcher.get_matching_blocks():
        for offset in range(layer_count):
            yield source_start + offset, target_start + offset


def _get_layer_signature(layer: StateDict) -> frozenset[tuple[str, torch.Size]]:
    return frozenset((name, tensor.shape) for name, tensor in layer.items())


def _convert_embedding(
    source_layer: StateDict, target_layer: StateDict, source: Conditioning, target: Conditioning
) -> StateDict:
    """Return `source_layer` with its rows, [classes, ...], reordered for the target's classes.

    A class that `source` lacks keeps its row of `target_layer`.

    If the class counts are equal and no name is shared, the classes are assumed to be renamed.
    """
    has_equal_count = len(source.classes) == len(target.classes)
    if has_equal_count and set(source.classes).isdisjoint(target.classes):
        return source_layer
    source_indices = {name: index for index, name in enumerate(source.classes)}
    converted_layer = dict(source_layer)
    for name in source_layer.keys() & target_layer.keys():
        source_tensor = source_layer[name]
        tensor = target_layer[name].to(source_tensor.device, copy=True)
        row_shape = tensor.shape[1:]
        expected_shapes = ((len(source.classes), *row_shape), (len(target.classes), *row_shape))
        if (source_tensor.shape, tensor.shape) != expected_shapes:
            continue
        for index, class_name in enumerate(target.classes):
            if class_name in source_indices:
                tensor[index] = source_tensor[source_indices[class_name]]
        converted_layer[name] = tensor
    return converted_layer


def _convert_input_layer(
    source_layer: StateDict, target_layer: StateDict, source: Conditioning, target: Conditioning
) -> StateDict:
    """Return `source_layer` with its weight, [outputs, input dim], in the layout of `target`.

    The columns of a part that the source lacks are zero, so that part initially has no effect.
    A layer that does not read the input vector is returned unchanged.
    """
    if "weight" not in source_layer or "weight" not in target_layer:
        return source_layer
    weight = source_layer["weight"]
    source_dims = list(source.input_dims.values())
    input_shapes = (weight.shape[1:], target_layer["weight"].shape[1:])
    if input_shapes != ((sum(source_dims),), (sum(target.input_dims.values()),)):
        return source_layer
    source_columns = dict(zip(source.input_dims, weight.split(source_dims, 1), strict=True))
    columns = [
        source_columns[part]
        if source.input_dims.get(part) == dim
        else weight.new_zeros(len(weight), dim)
        for part, dim in target.input_dims.items()
    ]
    return source_layer | {"weight": torch.cat(columns, 1)}
