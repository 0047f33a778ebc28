"""The record of which samples a run has trained on and held out."""

from dataclasses import dataclass, field, replace
from typing import IO, Self

import numpy as np

STORED_FIELDS = ("trained_ids", "holdout_ids", "holdout_fraction", "labeled_ids", "labels")


def _create_empty_ids() -> np.ndarray:
    return np.empty(0, np.uint64)


@dataclass(frozen=True, kw_only=True, eq=False)
class SplitRecord:
    """The samples of a run and of the runs that it continues, by the IDs of `identity`.

    Attributes:
        trained_ids: The samples that were ever in the training set. None of them can be held out.
        holdout_ids: The samples that a fraction has held out. They stay held out.
        holdout_fraction: That fraction. A lower one releases `holdout_ids`.
        labeled_ids: The samples of the latest training set, if it has classes.
        labels: The class index of each of `labeled_ids`.
        is_inferred: Whether the run has no stored record, so that this one is a fallback.
        is_complete: Whether a sample that is not in `trained_ids` is known to be unseen.
    """

    trained_ids: np.ndarray = field(default_factory=_create_empty_ids)
    holdout_ids: np.ndarray = field(default_factory=_create_empty_ids)
    holdout_fraction: float = 0.0
    labeled_ids: np.ndarray = field(default_factory=_create_empty_ids)
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    is_inferred: bool = False
    is_complete: bool = True

    @property
    def is_empty(self) -> bool:
        """Whether no sample can have been trained on."""
        return self.is_complete and len(self.trained_ids) == 0

    def add_training_samples(self, ids: np.ndarray, labels: np.ndarray | None = None) -> Self:
        """Return the record after training on the samples `ids`, of the classes `labels`."""
        return replace(
            self,
            trained_ids=np.union1d(self.trained_ids, ids),
            holdout_ids=np.setdiff1d(self.holdout_ids, ids),
            labeled_ids=_create_empty_ids() if labels is None else ids.ravel(),
            labels=np.empty(0, np.int64) if labels is None else labels,
        )

    def add_holdout_samples(self, ids: np.ndarray, fraction: float) -> Self:
        """Return the record after `fraction` has held out the samples `ids`."""
        holdout_ids = np.union1d(self.get_retained_holdout_ids(fraction), ids)
        return replace(self, holdout_ids=holdout_ids, holdout_fraction=fraction)

    def get_retained_holdout_ids(self, fraction: float) -> np.ndarray:
        """Return the samples that stay held out if the holdout fraction becomes `fraction`."""
        return self.holdout_ids if fraction >= self.holdout_fraction else _create_empty_ids()

    def save(self, file: IO[bytes]) -> None:
        """Write STORED_FIELDS to `file` in the .npz format."""
        np.savez(file, **{name: getattr(self, name) for name in STORED_FIELDS})

    @classmethod
    def load(cls, file: IO[bytes]) -> Self:
        """Read the record that `save` wrote."""
        with np.load(file) as arrays:
            return cls(**{name: arrays[name][()] for name in STORED_FIELDS})


EMPTY_SPLIT_RECORD = SplitRecord()
