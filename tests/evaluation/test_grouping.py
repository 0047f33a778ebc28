"""gan-eval's grouping of runs by how they were trained."""

import numpy as np
import pytest

from gan_cli.evaluation.points import PointEvaluator
from gan_cli.evaluation.vectors import VectorEvaluator
from gan_cli.reporting.comparison import BASELINE_LABEL
from tests.helpers import read_result

pytestmark = pytest.mark.usefixtures("no_reports", "no_evaluation")

TINY_RUN = "device=cpu optim=sgd net.width=4 batch_size=8"
POINTS = f"data=gaussian {TINY_RUN}"


@pytest.fixture
def get_group_sizes(gan_eval, monkeypatch):
    """Return a function that compares runs, and returns the sorted run counts of the rows."""

    def evaluate_model(job):
        return job.record_writer.write_record("exact", {"score": 1.0}, []).content

    for evaluator_class in (PointEvaluator, VectorEvaluator):
        monkeypatch.setattr(evaluator_class, "evaluate_model", evaluate_model)

    def compare_runs(*args):
        table = gan_eval(*args).out.partition("Settings")[2].partition(BASELINE_LABEL)[0]
        return sorted(int(row.split("  ", 1)[1].split()[0]) for row in table.splitlines()[1:])

    return compare_runs


def test_extended_seeds_share_row_wherever_their_best_step_is(
    gan_train, get_group_sizes, monkeypatch
):
    scores = iter([1, 5, 9, 2])
    monkeypatch.setattr(PointEvaluator, "compute_metrics", lambda *args: {"score": next(scores)})
    gan_train("-m", POINTS, "seed=0,1 steps=2 out=sweep")
    gan_train("resume=sweep steps=4")
    assert [read_result(f"sweep/{index}")["best_step"] for index in range(2)] == [2, 4]
    assert get_group_sizes("run=sweep") == [2]


@pytest.mark.parametrize(
    "schedule, change, expected_sizes",
    [
        ("constant", "loss=hinge", [1, 1]),
        ("constant", "", [2]),
        ("linear", "", [1, 1]),  # the learning rate had already decayed
    ],
)
def test_resumed_run_is_seed_only_if_its_history_is_equal(
    gan_train, get_group_sizes, schedule, change, expected_sizes
):
    gan_train(POINTS, f"schedule={schedule} steps=2 out=a")
    gan_train("resume=a steps=4", change)
    gan_train(POINTS, f"schedule={schedule} steps=4 seed=1 out=b", change)
    assert get_group_sizes("run=[a,b]") == expected_sizes


def test_unfinished_run_has_own_row(gan_train, get_group_sizes, at_step):
    gan_train(POINTS, "steps=4 every.eval=1 out=a")
    at_step(2)
    gan_train(POINTS, "steps=4 every.eval=1 seed=1 out=b", status=130)
    assert get_group_sizes("run=[a,b]") == [1, 1]


def test_run_that_began_on_other_data_has_own_row(gan_train, get_group_sizes):
    for seed, name in enumerate("xy"):
        np.save(f"{name}.npy", np.random.default_rng(seed).normal(size=(20, 2)))
    overrides = f"data=array {TINY_RUN} schedule=constant"
    gan_train(overrides, "data.path=x.npy steps=2 out=parent")
    gan_train("resume=parent new_data=true data.path=y.npy steps=4 out=a")
    gan_train(overrides, "data.path=y.npy steps=4 seed=1 out=b")
    assert get_group_sizes("run=[a,b]") == [1, 1]
