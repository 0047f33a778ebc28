"""Tests of the `tuned` rule tables and the resolution of "auto" values."""

import re

import pytest
import yaml

from gan_cli.config.auto.resolve import (
    Environment,
    explain_auto_values,
    find_required_weights,
    resolve_auto_values,
)
from gan_cli.config.auto.rules import validate_rule_tables
from gan_cli.config.dataset_info import Modality
from gan_cli.config.raw_config import flatten_config
from gan_cli.utils.errors import UserError
from tests.config.helpers import (
    CPU,
    DIGIT_INFO,
    PHOTO_INFO,
    compose_from_files,
    create_image_info,
    resolve_on_cpu,
    write_files,
)
from tests.helpers import ALL_MODELS, DEFAULT_CONFIG, compose_config

PHOTO_OVERRIDES = "data=folder data.path=photos"
OFFLINE = Environment(has_gpu=False, unavailable_weights={"dinov2": "x", "resnet18": "y"})
TRANSLATION_MODALITIES = {
    "cyclegan": Modality.UNPAIRED_IMAGES,
    "xgan": Modality.UNPAIRED_IMAGES,
    "pix2pix": Modality.PAIRED_IMAGES,
}


@pytest.mark.parametrize(
    ("tables", "expected_message"),
    [
        ("pictres: {any: {steps: 5}}", "Did you mean pictures"),
        ("pictures: {colur cpu: {steps: 5}}", "Did you mean colour"),
        ("pictures: {any: {net: {widht: 5}}}", "Did you mean net.width"),
        ("pictures: {any: {net: {width: -5}}}", "net.width=-5"),
        ("pictures: {any: {net: {name: dcgn}}}", "Did you mean dcgan"),
        ("pictures: {any: {net: dcgan}}", "net: {name: dcgan}"),
        ("pictures: {any: {seed: 5}}", "never auto"),
    ],
)
def test_invalid_rule_is_rejected(tables, expected_message):
    with pytest.raises(UserError, match=re.escape(expected_message)):
        validate_rule_tables(yaml.safe_load(tables))


def test_composer_validates_rules_of_user_file():
    write_files({"custom.yaml": "tuned: {pictres: {any: {steps: 5}}}\n"})
    with pytest.raises(UserError, match="Did you mean pictures"):
        compose_from_files(config_name="custom")


def test_rule_precedence_is_tag_count_then_position():
    rules = DEFAULT_CONFIG["tuned"]["pictures"] | {
        "cpu grey small": {"batch_size": 3},
        "any grey small": {"batch_size": 5},
        "cpu grey": {"batch_size": 7},
    }
    resolution = explain_auto_values(
        DEFAULT_CONFIG | {"tuned": {"pictures": rules}}, DIGIT_INFO, CPU
    )
    assert resolution.config.batch_size == 5
    assert resolution.reasons["batch_size"] == 'the rule "any grey small"'


def test_resolve_flag_prints_each_value_with_its_rule(gan_train):
    write_files({"custom.yaml": "tuned:\n  pictures: {grey gpu soap: {net: {width: 12}}}\n"})
    output = gan_train("--config-name custom optim=soap device=cuda --cfg job --resolve").out
    assert 'width: 12  # auto: the rule "grey gpu soap"' in output
    values = flatten_config(yaml.safe_load(output))
    unresolved_keys = {key for key, value in values.items() if "auto" in str(value)}
    assert unresolved_keys == {"threads", "precision", "every.eval"}


@pytest.mark.parametrize("model", ALL_MODELS)
def test_gpu_changes_only_sizes_and_intervals(model):
    if model in TRANSLATION_MODALITIES:
        raw_config = compose_config(f"model={model} data.a=a data.b=b data.size=28 steps=5000")
        info = create_image_info(side=28, sample_count=11, modality=TRANSLATION_MODALITIES[model])
    else:
        raw_config = compose_config(f"model={model} steps=5000")
        info = DIGIT_INFO
    cpu_values = flatten_config(resolve_on_cpu(raw_config, info).to_raw())
    gpu_config = resolve_auto_values(raw_config, info, Environment(has_gpu=True))
    gpu_values = flatten_config(gpu_config.to_raw())
    changed_keys = {
        key
        for key in cpu_values | gpu_values
        if cpu_values[key] != gpu_values[key] and not key.startswith("every.")
    }
    assert changed_keys <= {"net.width", "net.blocks", "follow_length"}


@pytest.mark.parametrize(
    ("args", "info", "expected_names"),
    [
        ("", DIGIT_INFO, []),
        (PHOTO_OVERRIDES, PHOTO_INFO, ["dinov2", "resnet18"]),
        (f"{PHOTO_OVERRIDES} judge=patches backbone=resnet50", PHOTO_INFO, ["resnet50"]),
        (f"{PHOTO_OVERRIDES} backbone.weights=local.safetensors", PHOTO_INFO, ["dinov2"]),
    ],
)
def test_find_required_weights_lists_downloads(args, info, expected_names):
    assert find_required_weights(compose_config(args), info, has_gpu=False) == expected_names


def test_auto_falls_back_without_pretrained_weights():
    raw_config = compose_config(PHOTO_OVERRIDES)
    online_config = resolve_on_cpu(raw_config, PHOTO_INFO)
    offline_config = resolve_auto_values(raw_config, PHOTO_INFO, OFFLINE)
    assert (online_config.judge, online_config.backbone.name) == ("dinov2", "resnet18")
    assert (offline_config.judge, offline_config.backbone.name) == ("patches", "none")


@pytest.mark.parametrize("override", ["judge=dinov2", "backbone=resnet18"])
def test_explicit_choice_fails_without_pretrained_weights(override):
    with pytest.raises(UserError, match=f"{override} requires pretrained weights"):
        resolve_auto_values(compose_config(PHOTO_OVERRIDES, override), PHOTO_INFO, OFFLINE)


@pytest.mark.parametrize(
    ("sample_count", "expected_name"), [(299, "diffaugment"), (300, "ada"), (5000, "none")]
)
def test_augmentation_depends_on_dataset_size(sample_count, expected_name):
    raw_config = compose_config(PHOTO_OVERRIDES, "model=r1gan")
    config = resolve_on_cpu(raw_config, create_image_info(sample_count=sample_count))
    assert config.augment.name == expected_name


@pytest.mark.parametrize(("side", "expected_size"), [(128, None), (256, 64)])
def test_large_photos_train_progressively(side, expected_size):
    raw_config = compose_config(PHOTO_OVERRIDES, f"data.size={side}")
    assert resolve_on_cpu(raw_config, create_image_info(side)).grow_from == expected_size


def test_value_range_is_measured_or_rejected_as_unused():
    high_depth_info = create_image_info(value_ranges={"data.range": (0, 4095)})
    config = resolve_on_cpu(compose_config(PHOTO_OVERRIDES), high_depth_info)
    assert config.data["range"] == [0, 4095]
    eight_bit_info = create_image_info(unused_range_keys=("data.range",))
    with pytest.raises(UserError, match=r"data\.range has no effect"):
        resolve_on_cpu(compose_config(PHOTO_OVERRIDES, "data.range=[0,9]"), eight_bit_info)
