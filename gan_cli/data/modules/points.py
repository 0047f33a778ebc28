"""The data module for synthetic points with a known density, which allows exact evaluation."""

import math

import torch

from gan_cli.config.components.data import (
    GaussianDataOptions,
    GridDataOptions,
    RingDataOptions,
    SwissRollDataOptions,
)
from gan_cli.config.dataset_info import Modality
from gan_cli.config.schema import DataConfig
from gan_cli.data.mixtures import GaussianMixture
from gan_cli.data.modules.base import DataModule
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.utils.errors import UserError

SWISS_ROLL_COMPONENT_COUNT = 256


class PointDataModule(DataModule):
    """Points that are sampled from the Gaussian mixture `mixture`. `rules` is data.rules."""

    modality = Modality.POINTS
    requires_fp32 = True

    def __init__(self, mixture: GaussianMixture, rules: int) -> None:
        super().__init__(mixture.create_dataset())
        self.mixture = mixture
        self.rules = rules

    def describe(self) -> str:
        return f"{self.sample_count:,} points in {self.mixture.dim}-D"

    def apply_holdout(self, config: DataConfig, record: SplitRecord = EMPTY_SPLIT_RECORD) -> None:
        """Raise UserError if data.holdout is set."""
        if config.holdout is not None:
            raise UserError(
                f"data.holdout has no effect on data={config.name}, a point set that is scored "
                "against its exact density. Remove it."
            )

    def create_split_record(self) -> SplitRecord:
        """Return an empty record, because no point is ever held out."""
        return EMPTY_SPLIT_RECORD


def build_gaussian(options: GaussianDataOptions) -> PointDataModule:
    """Create data=gaussian: one or more Gaussians in one dimension."""
    means = torch.tensor(options.means).view(-1, 1)
    return PointDataModule(GaussianMixture(means, options.std), options.rules)


def build_ring(options: RingDataOptions) -> PointDataModule:
    """Create data=ring: Gaussians that are evenly spaced on a circle."""
    angles = torch.arange(options.modes) * (2 * math.pi / options.modes)
    means = options.radius * torch.stack([angles.cos(), angles.sin()], dim=1)
    return PointDataModule(GaussianMixture(means, options.std), options.rules)


def build_grid(options: GridDataOptions) -> PointDataModule:
    """Create data=grid: Gaussians on a square lattice that is centered on the origin."""
    coordinates = options.spacing * (torch.arange(options.rows) - (options.rows - 1) / 2)
    means = torch.cartesian_prod(coordinates, coordinates)
    return PointDataModule(GaussianMixture(means, options.std), options.rules)


def build_swiss_roll(options: SwissRollDataOptions) -> PointDataModule:
    """Create data=swiss_roll: one and a half turns of a spiral, out to a radius of 2."""
    angles = torch.linspace(1.5 * math.pi, 4.5 * math.pi, SWISS_ROLL_COMPONENT_COUNT)
    spiral = angles[:, None] * torch.stack([angles.cos(), angles.sin()], dim=1)
    mixture = GaussianMixture(spiral * (2 / angles[-1]), options.std, has_modes=False)
    return PointDataModule(mixture, options.rules)
