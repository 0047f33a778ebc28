"""Tests of each command's --help."""

import subprocess
import sys
from pathlib import Path

import pytest

from gan_cli.cli import edit, evaluate, export, sample, studio, train, train_help
from gan_cli.config.registry import GROUPS, list_builtin_choices
from tests.helpers import run_command

CLI_MODULES = [train, sample, edit, evaluate, export, studio]


@pytest.mark.parametrize("cli_module", CLI_MODULES, ids=lambda module: module.__name__)
def test_help_fits_one_screen(capsys, cli_module):
    run_command(cli_module, "--help")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100


def test_help_and_config_errors_do_not_import_torch():
    script = f"""
import importlib, sys
for module_name in {[module.__name__ for module in CLI_MODULES]}:
    main = importlib.import_module(module_name).main
    assert main(["--help"]) == 0
    assert main(["model=cgan", "--help"]) == 0
    assert main(["unknown_key=1"]) == 2
    assert "torch" not in sys.modules, module_name
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_train_help_lists_every_builtin_choice(gan_train):
    help_text = gan_train("--help").out
    for group in GROUPS:
        assert all(name in help_text for name in list_builtin_choices(group))


def test_every_preset_has_a_description():
    for group in train_help.PRESET_GROUPS:
        for name in list_builtin_choices(group):
            assert train_help._read_description(group, name, config_dir=None).endswith("."), name


@pytest.mark.parametrize(
    "args, expected_texts",
    [
        ("model=cgan", ["Conditional GAN", "model.conditional=true", "model.pairing=auto"]),
        ("model=projected", ["Projected GAN", "loss=hinge", "backbone.weights=null"]),
        ("experiment=paper_gan", ["Goodfellow", "epochs=250", "optim.momentum=0.5  "]),
        ("experiment=clipping", ["It sweeps penalty=clip,gp"]),
        ("-m model=wgan,infogan net=style", ["penalty.limit", "model.categorical", "net.width"]),
        ("-cd configs experiment=short", ["experiment=short: A short run.", "steps=7"]),
        ("model=unknown", ["Train a GAN."]),
    ],
)
def test_preset_help_explains_choice_and_keys(gan_train, args, expected_texts):
    Path("configs/experiment").mkdir(parents=True)
    preset_text = "# @package _global_\n# A short run.\nsteps: 7\n"
    Path("configs/experiment/short.yaml").write_text(preset_text)
    help_text = gan_train(args, "--help").out
    assert [text for text in expected_texts if text not in help_text] == []
