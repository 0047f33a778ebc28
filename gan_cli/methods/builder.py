"""Construction of a Method, or of only its generator, from a validated config."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from torch import nn

from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.domain_description import SINGLE_DOMAIN
from gan_cli.config.epochs import CriticSchedule
from gan_cli.config.instantiate import build_component, create_options, get_section_component
from gan_cli.config.registry import load_builder
from gan_cli.config.schema import ComponentConfig, Config
from gan_cli.data.augmentation import Augmentation
from gan_cli.methods.method import Method, Parts
from gan_cli.nets import Shapes
from gan_cli.nets.backbone import Backbone
from gan_cli.nets.heads import FeatureHead
from gan_cli.nets.memory_format import convert_to_channels_last
from gan_cli.objectives import Loss, Penalty
from gan_cli.utils.errors import UserError
from gan_cli.utils.seeds import fork_seeded_rng
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects


def build_method(
    config: Config,
    dataset_info: DatasetInfo,
    user_objects: UserObjects = NO_USER_OBJECTS,
    backbone: Backbone | None = None,
) -> Method:
    """Return the Method that `config` selects, for the data of `dataset_info`.

    The Method is built on the CPU, so that a seed gives the same initial weights on every device
    and rank. A `backbone` must already have its feature statistics.
    """
    with fork_seeded_rng(config.seed, "weights"):
        augmentation = _build_augmentation(config, dataset_info)
        parts = Parts(
            net=functools.partial(_build_networks, config, user_objects),
            shapes=_create_shapes(config, dataset_info),
            loss=build_checked_component(
                "loss", config.loss, expected_type=Loss, type_description="a Loss"
            ),
            penalty=build_checked_component(
                "penalty", config.penalty, expected_type=Penalty, type_description="a Penalty"
            ),
            augment=augmentation,
            critic_steps=CriticSchedule.from_config(dict(config)).count_updates,
            backbone=backbone,
        )
        method = build_checked_component(
            "model", config.model, parts, expected_type=Method, type_description="a Method"
        )
    has_heads = any(isinstance(module, FeatureHead) for module in method.modules())
    if backbone is not None and not has_heads:
        raise UserError(
            f"model={config.model.name} does not use a backbone, so "
            f"backbone={config.backbone.name} would have no effect. Use backbone=none."
        )
    return convert_to_channels_last(method)


def build_generator(
    config: Config, dataset_info: DatasetInfo, user_objects: UserObjects = NO_USER_OBJECTS
) -> tuple[nn.Module, Shapes]:
    """Return the untrained generator of the Method that `config` selects, and its shapes.

    For a built-in Method, no discriminator is built. A plug-in's Method is built in full, because
    its constructor may change the generator.
    """
    if not get_section_component("model", config.model).is_builtin:
        method = build_method(config, dataset_info, user_objects)
        return method.generator, method.shapes

    def create_generator(net_shapes: Shapes) -> nn.Module:
        return next(_build_networks(config, user_objects, net_shapes))

    method_class: Any = load_builder("model", config.model.method)
    with fork_seeded_rng(config.seed, "weights"):
        generator, shapes = method_class.build_sampling_generator(
            create_generator,
            _create_shapes(config, dataset_info),
            create_options("model", config.model),
        )
    return convert_to_channels_last(generator), shapes


def build_checked_component(
    group: str,
    section: ComponentConfig,
    *arguments: Any,
    expected_type: Any,
    type_description: str,
    user_objects: UserObjects = NO_USER_OBJECTS,
) -> Any:
    """Return the result of `build_component`, which must be an instance of `expected_type`.

    Raises:
        UserError: If a plug-in returns another type. The message quotes `type_description`.
    """
    component = build_component(group, section, *arguments, user_objects=user_objects)
    if not isinstance(component, expected_type):
        raise UserError(
            f"{group}={section.name} must return {type_description}, "
            f"but returned {type(component).__name__}."
        )
    return component


def _create_shapes(config: Config, dataset_info: DatasetInfo) -> Shapes:
    """Return the networks' shapes. Only a conditional model gets the dataset's classes."""
    if config.model.conditional and len(dataset_info.classes) < 2:
        raise UserError(
            f"model={config.model.name} needs labels of at least 2 classes, but the dataset has "
            f"{len(dataset_info.classes)}. Put the images of each class in a separate "
            "subdirectory, set data.labels for an array, use points with several modes, or choose "
            "another model."
        )
    normalization = dataset_info.normalization or {}
    return Shapes(
        sample_shape=dataset_info.sample_shape,
        latent=config.net.latent,
        classes=len(dataset_info.classes) if config.model.conditional else 0,
        max_abs_value=normalization.get("reach", 1.0),
        input_channels=dataset_info.input_channels,
        domains=dataset_info.domains,
    )


def _build_networks(
    config: Config, user_objects: UserObjects, shapes: Shapes
) -> Iterator[nn.Module]:
    """Return an iterator over the generator and the discriminator. Built-in nets are lazy."""
    networks = build_checked_component(
        "net",
        config.net,
        shapes,
        expected_type=tuple | Iterator,
        type_description="two nets, a generator and a discriminator",
        user_objects=user_objects,
    )
    return iter(networks)


def _build_augmentation(config: Config, dataset_info: DatasetInfo) -> Augmentation:
    """Return the Augmentation that `config` selects, wrapping a plug-in's plain function."""
    augmentation = build_checked_component(
        "augment", config.augment, expected_type=Callable, type_description="a function"
    )
    if not isinstance(augmentation, Augmentation):
        augmentation = Augmentation(augmentation)
    augmentation.batch_size = config.batch_size
    if SINGLE_DOMAIN in dataset_info.domains:
        augmentation.domains = (dataset_info.domains[SINGLE_DOMAIN],)
    return augmentation
