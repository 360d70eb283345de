"""The age paper's method: penalise the slope of difficulty on age within each label."""

import numpy as np
from torch import Tensor

from cxrfair.training.batches import Images
from cxrfair.training.methods.base import Batch, Method
from cxrfair.training.penalty import MAX_AGE_VARIANCE, batch_slopes


class SlopePenalty(Method):
    """Eq. 8: cross-entropy + λ · Σ_y C_y · β_y²."""

    affinity: Tensor
    training_coverage: Tensor

    def __init__(
        self,
        training: Images,
        feature_count: int,
        *,
        strength: float,
        affinity: bool,
        coverage: str,
        variance_floor: float,
    ) -> None:
        super().__init__(training, feature_count)
        self.strength, self.coverage, self.variance_floor = strength, coverage, variance_floor
        table = training.table
        self.keep("affinity", table["affinity"] if affinity else np.ones(len(table)))
        variances = [
            [table["z"][y == label].var(ddof=0) for y in training.labels.T] for label in (0, 1)
        ]
        self.keep("training_coverage", np.array(variances) / MAX_AGE_VARIANCE)

    def loss(self, batch: Batch) -> Tensor:
        weights = self.affinity[batch.index]
        slopes = batch_slopes(
            batch.logits, batch.labels, batch.z, weights, variance_floor=self.variance_floor
        )
        scales: dict[str, Tensor | float] = {
            "batch": slopes.coverage,
            "fixed": self.training_coverage,
            "none": 1,
        }
        penalty = slopes.penalty(scales[self.coverage])
        batch.log["penalty"] = penalty
        batch.log["batches_missing_a_slope"] = ~slopes.usable.all()
        return batch.cross_entropy().mean() + self.strength * penalty
