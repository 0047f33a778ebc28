"""Tests of the component registry, and of the options that it reads from a plug-in's signature."""

import inspect
import re

import pytest

from gan_cli import register
from gan_cli.config.checks import validate_config
from gan_cli.config.components.models import GanModelOptions
from gan_cli.config.instantiate import build_component, create_options
from gan_cli.config.registry import (
    BUILTIN_COMPONENTS,
    BUILTIN_TRACKERS,
    get_component,
    load_builder,
    load_tracker,
)
from gan_cli.methods import GAN
from gan_cli.tracking import Tracker
from gan_cli.utils.errors import UserError
from tests.helpers import compose_config

COMPONENTS = {
    f"{component.group}={component.name}": component
    for components in BUILTIN_COMPONENTS.values()
    for component in components
    if component.builder is not None
}


@pytest.mark.parametrize("selection", COMPONENTS)
def test_builtin_builder_takes_its_options_class(selection):
    component = COMPONENTS[selection]
    signature = inspect.signature(load_builder(component.group, component.name))
    keywords = {}
    if component.options_class is not None:
        assert issubclass(component.options_class, signature.parameters["options"].annotation)
        keywords["options"] = component.options_class()
    if component.takes_user_objects:
        keywords["user_objects"] = None
    arguments = [None] if component.group in ("model", "net", "optim") else []
    signature.bind(*arguments, **keywords)
    assert all(option.description for option in component.options.values())


@pytest.mark.parametrize("name", BUILTIN_TRACKERS)
def test_builtin_tracker_is_importable(name):
    assert issubclass(load_tracker(name), Tracker)


@pytest.mark.parametrize(
    ("group", "candidates"),
    [
        ("net", ["dcgan", "mlp", "patch", "style"]),
        ("optim", ["adam", "soap"]),
        ("backbone", ["resnet18", "resnet50"]),
        ("augment", ["none", "ada"]),
    ],
)
def test_auto_has_options_common_to_its_candidates(group, candidates):
    option_names = [set(get_component(group, name).options) for name in candidates]
    assert set(get_component(group, "auto").options) == set.intersection(*option_names)


def test_component_help_shows_field_description(gan_train):
    assert re.search(r"net.width=auto +channels of a patch", gan_train("net=patch --help").out)


def test_plugin_receives_options_with_annotated_types():
    @register("loss")
    def echo(bounds: tuple[float, float] = (0, 1), count: int = 1, label="text"):
        return bounds, count, label

    config = validate_config(compose_config("loss=echo loss.bounds=[2,3] loss.label=4"))
    assert config.loss["bounds"] == [2, 3]
    assert build_component("loss", config.loss) == ((2.0, 3.0), 1, 4)


def test_postponed_annotations_are_resolved_individually():
    @register("loss")
    def echo(count: "int" = 1, mask: "Undefined" = None):  # noqa: F821
        return count, mask

    assert compose_config("loss=echo loss.mask=x")["loss"]["mask"] == "x"
    with pytest.raises(UserError, match=r"loss\.count=x"):
        compose_config("loss=echo loss.count=x")


def test_plugin_inherits_options_of_builtin_method():
    @register("model", "derived")
    class DerivedGAN(GAN):
        pass

    config = validate_config(compose_config("model=derived model.clusters=3 model.pairing=0"))
    assert create_options("model", config.model) == GanModelOptions(clusters=3)


@pytest.mark.parametrize(
    ("group", "name", "builder", "expected_message"),
    [
        ("losses", "custom", lambda: None, 'no group "losses"'),
        ("loss", "hinge", lambda: None, "name of a built-in"),
        ("loss", "custom", lambda name="x": None, 'option "name"'),
    ],
)
def test_register_rejects_invalid_component(group, name, builder, expected_message):
    with pytest.raises(UserError, match=expected_message):
        register(group, name)(builder)
