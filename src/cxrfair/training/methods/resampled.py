"""Resampled batches: every age bin fills an equal share of each batch."""

import numpy as np

from cxrfair.training.batches import Images
from cxrfair.training.methods.age_bins import age_bins
from cxrfair.training.methods.base import Method


class Resampled(Method):
    continues_warmup = False

    def __init__(self, training: Images, feature_count: int, *, min_bin_patients: int) -> None:
        super().__init__(training, feature_count)
        bins = age_bins(training.table, min_bin_patients)
        self.members = [np.flatnonzero(bins == each) for each in range(bins.max() + 1)]

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Bins take turns, and each goes through all of its images before it repeats one."""
        turns = -(-self.image_count // len(self.members))
        per_bin = [np.resize(rng.permutation(rows), turns) for rows in self.members]
        return np.stack(per_bin, axis=1).ravel()[: self.image_count]
