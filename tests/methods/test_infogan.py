"""Tests of InfoGAN's latent codes, code loss and traversal grids."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

from gan_cli.sweeps.directory import SweepDirectory
from tests.helpers import TINY_OVERRIDES, build_trainer, get_first_batch


def test_codes_are_uniform_and_constant_q_loss_equals_their_entropy():
    _, trainer = build_trainer(
        TINY_OVERRIDES,
        "model=infogan model.categorical=[3,2] model.continuous=1",
        "model.information=1 batch_size=4096",
    )
    method = trainer.method
    torch.manual_seed(0)
    with torch.no_grad():
        fake, codes = method.generate_with_codes(get_first_batch(trainer))
        for parameter in method.q[-1].parameters():
            parameter.zero_()
        code_loss = method.compute_code_loss(fake, codes)

    expected_means = [1 / 3, 1 / 3, 1 / 3, 1 / 2, 1 / 2, 0]
    assert codes.mean(0).tolist() == pytest.approx(expected_means, abs=0.03)
    assert codes[:, 5].var() == pytest.approx(1 / 3, rel=0.05)
    assert codes[:, 5].abs().max() <= 1
    assert code_loss.item() == pytest.approx(math.log(6) + 1 / 6, abs=0.01)


def test_each_traversal_grid_varies_one_continuous_code():
    _, trainer = build_trainer(TINY_OVERRIDES, "model=infogan")
    _, *traversals = trainer.method.create_grid_inputs(5)
    assert len(traversals) == 2
    for code_index, (z, labels) in enumerate(traversals):
        codes = trainer.method.generator.compute_codes(z, torch.tensor(labels)).view(10, 5, 12)
        expected_values = np.linspace(-0.95, 0.95, 5)
        assert codes[3, :, 10 + code_index].tolist() == pytest.approx(expected_values, abs=1e-5)
        varying_dims_per_row = (z.view(10, 5, -1).diff(dim=1) != 0).any(1).sum(1)
        assert varying_dims_per_row.tolist() == [1] * 10


def test_codes_reach_first_layer_of_biggan():
    _, trainer = build_trainer(TINY_OVERRIDES, "model=infogan net=biggan")
    generator = trainer.method.generator.eval()
    outputs = []
    generator.net.first.register_forward_hook(lambda layer, args, output: outputs.append(output))
    generator(torch.zeros(2, generator.latent), torch.tensor([0, 1]))
    assert not torch.allclose(outputs[0][0], outputs[0][1])


@pytest.mark.usefixtures("no_reports", "no_evaluation")
def test_sweep_omits_warp_from_jobs_without_images(gan_train):
    gan_train("-m model=infogan data=mnist_5k,ring model.warp=0.5 net.width=4 steps=1 out=sweep")
    jobs = SweepDirectory(Path("sweep")).read_jobs()
    assert [job.overrides.get("model.warp") for job in jobs] == [0.5, None]
    assert [job.run.read_config()["model"]["warp"] for job in jobs] == [0.5, 0.2]
