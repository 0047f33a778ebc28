"""Tests that the commands that each kind of report suggests work after its directory is moved."""

import html
import re
import shlex
import shutil
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from gan_cli.config import plugins, registry
from tests.helpers import TINY_OVERRIDES, prepare_model_overrides, read_result

PLUGIN_SOURCE = """
from gan_cli import register
register("augment", "dimmer")(lambda: lambda samples: samples / 2)
"""
IMAGE_OVERRIDES = f"{TINY_OVERRIDES} steps=1"
POINT_OVERRIDES = "data=gaussian steps=1 every.sample=0"
SEARCH_OVERRIDES = "hydra/sweeper=optuna hydra.sweeper.n_trials=1 optim.lr=interval(1e-4,1e-3)"


def send_interrupt(trainer):
    signal.raise_signal(signal.SIGINT)


def fill_weights_with_nan(trainer):
    next(trainer.method.generator.parameters()).data.fill_(float("nan"))


def raise_memory_error(trainer):
    raise MemoryError


@dataclass(frozen=True)
class Scenario:
    overrides: str
    expected_actions: tuple[str, ...] = ("Continue", "Sample", "Export")
    model: str | None = None
    first_step_action: Callable | None = None
    exit_status: int = 0


SCENARIOS = {
    "images": Scenario(IMAGE_OVERRIDES),
    "points": Scenario("data=gaussian epochs=0.003"),
    "cyclegan": Scenario(IMAGE_OVERRIDES, model="cyclegan"),
    "pix2pix": Scenario(IMAGE_OVERRIDES, model="pix2pix"),
    "interrupted": Scenario(
        f"{POINT_OVERRIDES} steps=2", first_step_action=send_interrupt, exit_status=130
    ),
    "diverged": Scenario(
        f"{POINT_OVERRIDES} steps=3",
        expected_actions=("Retry",),
        first_step_action=fill_weights_with_nan,
        exit_status=1,
    ),
    "out of memory": Scenario(
        f"{POINT_OVERRIDES} steps=3",
        expected_actions=("Retry",),
        first_step_action=raise_memory_error,
        exit_status=1,
    ),
    "sweep": Scenario(
        f"-m {POINT_OVERRIDES} seed=0,1 plugins=[lab.py] augment=dimmer",
        expected_actions=("Continue",),
    ),
    "search": Scenario(f"-m {POINT_OVERRIDES} {SEARCH_OVERRIDES}", expected_actions=("Continue",)),
}


@pytest.fixture(autouse=True)
def _unregister_plugins():
    yield
    registry.plugin_components.pop(("augment", "dimmer"), None)
    plugins.import_plugin.cache_clear()


def read_commands(report_path):
    """Return the argument list of each command in a report, by action."""
    matches = re.findall(r"<b>(\w+)</b><pre>(.+?)</pre>", report_path.read_text("utf-8"))
    return {action: shlex.split(html.unescape(command_line)) for action, command_line in matches}


def count_trained_steps(directory):
    return sum(read_result(path.parent)["step"] for path in directory.rglob("result.json"))


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_suggested_commands_work_after_move(
    request, gan_train, at_step, no_evaluation, monkeypatch, scenario
):
    Path("lab.py").write_text(PLUGIN_SOURCE)
    if scenario.first_step_action:
        at_step(1, scenario.first_step_action)
    model_overrides = prepare_model_overrides(scenario.model) if scenario.model else ""
    gan_train(
        model_overrides, scenario.overrides, "device=cpu out=run", status=scenario.exit_status
    )
    moved_directory = Path("run").rename("it's moved").absolute()
    assert read_commands(moved_directory / "report.html").keys() >= set(scenario.expected_actions)

    report_paths = sorted(moved_directory.rglob("report.html"))[:2]
    for index, report_path in enumerate(report_paths):
        for action, (program, *args) in read_commands(report_path).items():
            copy_directory = moved_directory.with_name(f"{action} {index}")
            shutil.copytree(moved_directory, copy_directory)
            monkeypatch.chdir(copy_directory / report_path.parent.relative_to(moved_directory))
            initial_step_count = count_trained_steps(copy_directory)
            call_command = request.getfixturevalue(program.replace("-", "_"))
            call_command(args)
            has_trained = count_trained_steps(copy_directory) > initial_step_count
            assert has_trained == (program == "gan-train"), action
