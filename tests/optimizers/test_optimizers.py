"""Tests of the update rules of the built-in optimizers."""

import subprocess
import sys

import pytest
import torch

from gan_cli.optimizers import soap
from gan_cli.optimizers.base import Optimizer, PreconditionerUpdate
from gan_cli.optimizers.soap import SOAP
from gan_cli.optimizers.standard import SGD, Adam, RMSprop
from tests.helpers import read_result


def minimize_loss(optimizer_class, options, compute_loss, initial_values, step_count):
    """Return copies of `initial_values` after `step_count` updates on `compute_loss`."""
    parameters = [value.clone().requires_grad_() for value in initial_values]
    optimizer = optimizer_class(parameters, **options)
    if isinstance(optimizer, Optimizer):
        optimizer.initialize_state()
    return run_updates(optimizer, parameters, compute_loss, step_count)


def run_updates(optimizer, parameters, compute_loss, step_count):
    for _ in range(step_count):
        compute_loss(*parameters).backward()
        optimizer.step()
        for parameter in parameters:
            parameter.grad = None
    return parameters


def create_rotated_quadratic(seed, dim=8):
    """Return a loss of a [dim, dim] matrix, with condition number 1000 and rotated axes."""
    torch.manual_seed(seed)
    left_rotation = torch.linalg.qr(torch.randn(dim, dim)).Q
    right_rotation = torch.linalg.qr(torch.randn(dim, dim)).Q
    scales = torch.logspace(0, 0.75, dim)

    def compute_loss(weight):
        return ((left_rotation @ weight @ right_rotation) * scales * scales[:, None]).square().sum()

    return compute_loss


@pytest.mark.parametrize(
    "optimizer_class, torch_class, options",
    [
        (Adam, torch.optim.Adam, {"lr": 0.1, "eps": 0.3, "weight_decay": 2}),
        (RMSprop, torch.optim.RMSprop, {"lr": 0.1, "alpha": 0.9, "eps": 0.3, "weight_decay": 2}),
        (SGD, torch.optim.SGD, {"lr": 0.01, "momentum": 0.5, "weight_decay": 2}),
        (SGD, torch.optim.SGD, {"lr": 0.01, "momentum": 0.0}),
    ],
)
def test_optimizer_matches_torch_and_skips_unused_parameter(optimizer_class, torch_class, options):
    torch.manual_seed(0)
    initial_values = [torch.randn(3, 4), torch.randn(5)]
    torch_options = options
    if optimizer_class is Adam:
        torch_options = options | {"betas": (0.5, 0.9)}
        options = options | {"beta1": 0.5, "beta2": 0.9}

    def compute_loss(weight, unused_weight):
        return (weight**4).sum()

    actual = minimize_loss(optimizer_class, options, compute_loss, initial_values, 5)
    expected = minimize_loss(torch_class, torch_options, compute_loss, initial_values, 5)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("beta1", [0.0, 0.9])
def test_soap_is_equivariant_to_rotation(beta1):
    compute_loss = create_rotated_quadratic(0)
    initial_weight = torch.randn(8, 8)
    rotation = torch.linalg.qr(torch.randn(8, 8)).Q

    def run_soap(loss_function, initial_value):
        weight = initial_value.clone().requires_grad_()
        optimizer = SOAP([weight], lr=0.01, beta1=beta1, beta2=0.95).initialize_state()
        # The first gradient is diagonal in its own eigenbasis, and Adam would amplify the rounding
        # errors off the diagonal.
        optimizer.state[0]["exp_avg_sq"] += 1e4
        run_updates(optimizer, [weight], loss_function, 30)
        return weight

    expected = run_soap(compute_loss, initial_weight)
    rotated = run_soap(lambda weight: compute_loss(rotation.T @ weight), rotation @ initial_weight)
    assert (expected - initial_weight).abs().max() > 0.1
    torch.testing.assert_close(rotation.T @ rotated, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("updates_per_step", [1, 3])
def test_soap_preconditioner_schedule_is_independent_of_updates_per_step(updates_per_step):
    optimizer = SOAP([torch.ones(2, 2)], lr=1, beta1=0, beta2=0.9).initialize_state()
    plan = []
    while len(plan) < 105:
        plan.extend(optimizer.plan_updates(updates_per_step))
    assert plan == [optimizer.get_preconditioner_update(index) for index in range(105)]
    eigenbasis_indices = [
        index for index, update in enumerate(plan) if update is PreconditionerUpdate.EIGENBASIS
    ]
    assert eigenbasis_indices == [0, 8, 24, 48, 100]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_soap_converges_faster_than_adam_on_correlated_inputs(dtype):
    torch.manual_seed(1)
    mixing_matrix = torch.logspace(0, -2, 16)[:, None] * torch.linalg.qr(torch.randn(16, 16)).Q
    initial_weight = torch.randn(4, 16)
    options = {"lr": 0.03, "beta1": 0.0, "beta2": 0.95}

    def compute_loss(weight):
        return (torch.randn(32, 16) @ mixing_matrix @ weight.T).square().mean()

    soap_weight = initial_weight.clone().requires_grad_()
    optimizer = SOAP([soap_weight], **options).initialize_state(matmul_dtype=dtype)
    run_updates(optimizer, [soap_weight], compute_loss, 200)
    (adam_weight,) = minimize_loss(Adam, options, compute_loss, [initial_weight], 200)
    assert soap_weight.norm() < 0.7 * adam_weight.norm()


def test_soap_equals_adam_without_preconditioned_dimensions(monkeypatch):
    monkeypatch.setattr(soap, "MAX_PRECONDITIONED_DIM", 2)
    compute_loss = create_rotated_quadratic(2)
    initial_values = [torch.randn(8, 8)]
    options = {"lr": 0.02, "beta1": 0.5, "beta2": 0.9}
    torch.testing.assert_close(
        minimize_loss(SOAP, options, compute_loss, initial_values, 9),
        minimize_loss(Adam, options, compute_loss, initial_values, 9),
    )


def test_default_run_does_not_import_torch_dynamo():
    script = (
        "import sys\n"
        "from gan_cli.cli.train import main\n"
        "status = main(['steps=1', 'out=run'])\n"
        "sys.exit(status or 'torch._dynamo' in sys.modules)\n"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert read_result("run")["status"] == "done"
