"""Fixtures for the tests of sweeps."""

import pytest

from gan_cli.evaluation.factory import EVALUATORS


@pytest.fixture
def weight_based_score(no_evaluation, monkeypatch):
    """Replace the score with a cheap, deterministic function of the generator's weights."""

    def compute_metrics(evaluator, method, sampler):
        parameters = method.generator.parameters()
        return {"score": sum(parameter.detach().abs().sum().item() for parameter in parameters)}

    for evaluator_class in EVALUATORS.values():
        monkeypatch.setattr(evaluator_class, "compute_metrics", compute_metrics)
