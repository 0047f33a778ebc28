"""Tests that an epoch is one pass of the training set through the discriminator."""

import collections

import pytest
import torch

from gan_cli.config.epochs import compute_step_limit, convert_steps_to_epochs
from tests.helpers import TINY_OVERRIDES, build_trainer, compose_config


def record_rows(trainer, step_count):
    """Return the dataset indices of each batch of `step_count` steps, by phase name."""
    rows = collections.defaultdict(list)

    def record_update(phase, batch, preconditioner_update):
        rows[phase.name].append(batch["rows"].tolist())
        return {"loss": torch.zeros(())}

    trainer.update_phase = record_update
    for _ in range(step_count):
        trainer.train_step()
    return rows


@pytest.mark.parametrize(
    ("critic_steps", "critic_boost", "expected_step_count"), [(1, 0, 79), (3, 0, 27), (2, 3, 27)]
)
def test_discriminator_sees_every_sample_in_one_epoch(
    critic_steps, critic_boost, expected_step_count
):
    config, trainer = build_trainer(
        TINY_OVERRIDES,
        "model=gan optim=adam batch_size=64 epochs=1",
        f"schedule.critic_steps={critic_steps} schedule.critic_boost={critic_boost}",
    )
    step_count = compute_step_limit(dict(config), 5000)
    assert step_count == expected_step_count
    rows = record_rows(trainer, step_count)
    seen_rows = [row for batch in rows["discriminator"] for row in batch]
    assert sorted(seen_rows[:5000]) == list(range(5000))
    assert rows["generator"][-1] == rows["discriminator"][-1]
    assert convert_steps_to_epochs(dict(config), 5000, step_count) == len(seen_rows) / 5000


def test_stored_run_keeps_its_batch_order_and_epoch_length():
    config, trainer = build_trainer(TINY_OVERRIDES, "model=gan epochs=1 data.rules=2")
    batches = trainer.loader.load_batches(0, 8)["rows"].tolist()
    rows = record_rows(trainer, 2)
    assert rows == {"discriminator": batches[:3] + batches[4:7], "generator": batches[3::4]}
    assert compute_step_limit(dict(config), 5000) == 625


def test_tutorial_experiment_has_the_generator_updates_of_its_source():
    assert compute_step_limit(compose_config("experiment=mlp_gan_mnist"), 60_000) == 200 * 600
