"""Sweeps whose objective is not logged by every job."""

from pathlib import Path

import pytest

from tests.helpers import read_result

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")

SWEEP = "-m data=gaussian device=cpu optim=sgd net.width=4 batch_size=8 out=sweep"
PLUGIN_SOURCE = """
from gan_cli import register
from gan_cli.objectives import Loss

@register("loss")
def estimating():
    return Loss(discriminator=lambda r, f: f - r, generator=lambda f: -f, estimates="my_gap")
"""


@pytest.fixture(autouse=True, scope="module")
def plugin_override(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugins") / "objective_plugin.py"
    path.write_text(PLUGIN_SOURCE)
    return f"plugins=[{path}]"


@pytest.mark.parametrize("objective", ["my_gapp", "cycle"])
def test_missing_objective_fails_in_first_steps(gan_train, plugin_override, objective):
    args = f"{SWEEP} {plugin_override} loss=estimating seed=0,1 steps=100000 objective={objective}"
    assert f"objective {objective} is not logged" in gan_train(args, status=2).err
    assert [read_result(f"sweep/{index}")["step"] for index in range(2)] == [32, 32]

    gan_train("resume=sweep", plugin_override, "objective=my_gap steps=40")
    assert read_result("sweep/1")["status"] == "done"


def test_jobs_without_objective_finish_if_another_logs_it(gan_train, plugin_override):
    gan_train(SWEEP, plugin_override, "loss=hinge,estimating steps=2 objective=my_gap")
    assert [read_result(f"sweep/{index}")["status"] for index in range(2)] == ["done", "done"]

    summary = Path("sweep/summary.csv").read_text()
    error = gan_train("resume=sweep", plugin_override, "objective=my_gapp", status=2).err
    assert "no job logs my_gapp" in error
    assert Path("sweep/summary.csv").read_text() == summary
