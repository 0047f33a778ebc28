"""Tests of the differentiable augmentations and their transforms."""

import pytest
import torch

from gan_cli.config.components.data import AdaAugmentOptions
from gan_cli.data.augmentation import AdaptiveAugmentation, DiffAugment, LightAugmentation
from gan_cli.data.transforms import adjust_color, shift_and_cutout


def test_adjust_color_matches_sequential_reference_and_preserves_alpha():
    torch.manual_seed(0)
    images = torch.randn(5, 4, 6, 6)
    brightness, saturation, contrast = torch.rand(3, 5, 1, 1, 1)
    rgb = images[:, :3] + brightness
    gray = rgb.mean(1, keepdim=True)
    rgb = (rgb - gray) * saturation + gray
    mean = rgb.mean((1, 2, 3), keepdim=True)
    rgb = (rgb - mean) * contrast + mean
    expected = torch.cat([rgb, images[:, 3:]], 1)
    torch.testing.assert_close(adjust_color(images, brightness, saturation, contrast), expected)


def test_shift_and_cutout_zero_expected_pixels():
    images = 1 + torch.rand(2, 3, 16, 16)
    actual = shift_and_cutout(
        images,
        shifts=torch.tensor([[0.49, 0], [-0.2, 0]]),
        cutout_centers=torch.full((2, 2), 0.5),
        cutout_mask=torch.tensor([False, True]),
    )
    expected = torch.zeros_like(images)
    expected[0, :, :-2, 1:] = images[0, :, 2:, :-1]
    expected[1] = images[1]
    expected[1, :, 4:12, 4:12] = 0
    assert actual.equal(expected)


def test_ada_probability_starts_at_zero_and_follows_sign_within_bounds():
    augmentation = AdaptiveAugmentation(AdaAugmentOptions(ramp=400))
    augmentation.batch_size = 10
    images = torch.randn(8, 3, 16, 16)
    assert augmentation(images).equal(images)
    stages = [(1, 3, 0), (1, 1, 0.1), (0.9, 96, 0.8), (0.5, 8, 0.6), (0, 99, 0)]
    for real_sign, update_count, expected_probability in stages:
        for _ in range(update_count):
            augmentation.update_probability(torch.tensor(real_sign))
        assert augmentation.probability.item() == pytest.approx(expected_probability, abs=1e-6)


def test_light_augmentation_shifts_and_flips_without_zeroing_pixels():
    torch.manual_seed(0)
    horizontal_ramps = torch.linspace(-1, 1, 32).expand(4000, 1, 32, 32)
    middle_rows = LightAugmentation()(horizontal_ramps)[:, 0, 16]
    slopes = middle_rows[:, 16] - middle_rows[:, 15]
    assert (slopes < 0).float().mean() == pytest.approx(0.35, abs=0.03)
    relative_slopes = middle_rows.diff().abs() / slopes.abs()[:, None]
    assert (relative_slopes - 1).abs().max() <= 1e-3
    left_edge_columns = middle_rows[slopes > 0].argmin(1)
    assert set(left_edge_columns.tolist()) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    "augmentation", [LightAugmentation(), DiffAugment(), AdaptiveAugmentation(AdaAugmentOptions())]
)
def test_augment_pair_shares_random_parameters(augmentation):
    torch.manual_seed(0)
    augmentation.probability.fill_(0.5)
    images = torch.randn(8, 3, 16, 16)
    first_batch, second_batch = augmentation.augment_pair(images, images)
    assert not first_batch.equal(images)
    torch.testing.assert_close(first_batch, second_batch)
    assert not torch.allclose(*augmentation(torch.cat([images, images])).chunk(2))
