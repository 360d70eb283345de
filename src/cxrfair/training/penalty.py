"""The age-difficulty slope penalty (eq. 4-8 of the age paper)."""

from typing import NamedTuple

import torch
from torch import Tensor

MAX_AGE_VARIANCE = 0.25


class Slopes(NamedTuple):
    """Tensors of shape (2, findings): negative images first, then positive ones."""

    slope: Tensor
    coverage: Tensor
    usable: Tensor

    def penalty(self, scale: Tensor | float) -> Tensor:
        return (scale * self.slope.square()).sum(0).mean()


def batch_slopes(
    logits: Tensor,
    labels: Tensor,
    z: Tensor,
    weights: Tensor | None = None,
    *,
    variance_floor: float = 0.0,
) -> Slopes:
    """Per label, the weighted least-squares slope of difficulty |p - y| on normalised age.

    Nothing here branches on the data, so a GPU never waits for the host.
    """
    dtype = torch.promote_types(logits.dtype, torch.float32)

    def as_columns(values: Tensor) -> Tensor:
        if len(values) != len(logits):
            raise ValueError(f"Got {len(logits)} logits, but {len(values)} of another argument.")
        return torch.as_tensor(values).to(logits.device, dtype).reshape(len(logits), -1)

    def mean(values: Tensor, weight: Tensor) -> Tensor:
        total = weight.sum(1, keepdim=True)
        return (weight * values).sum(1, keepdim=True) / torch.where(total > 0, total, 1)

    logits, labels, z = as_columns(logits), as_columns(labels), as_columns(z)
    if logits.shape != labels.shape:
        raise ValueError("Give one logit per label. For two classes, take their difference.")
    difficulty = torch.sigmoid(logits * (1 - 2 * labels))
    member = torch.stack([1 - labels, labels])
    weight = member if weights is None else member * as_columns(weights)

    # Equal ages can have a variance just above 0 in float32, so compare their extremes.
    oldest = torch.where(weight > 0, z, -torch.inf).amax(1)
    youngest = torch.where(weight > 0, z, torch.inf).amin(1)
    usable = oldest > youngest

    age_offset = z - mean(z, weight)
    covariance = mean(age_offset * (difficulty - mean(difficulty, weight)), weight).squeeze(1)
    variance = mean(age_offset.square(), weight).squeeze(1).clamp(min=variance_floor)
    slope = usable * covariance / torch.where(usable, variance, 1)
    coverage = mean((z - mean(z, member)).square(), member).squeeze(1) / MAX_AGE_VARIANCE
    return Slopes(slope, coverage, usable)


def slope_penalty(
    logits: Tensor,
    labels: Tensor,
    z: Tensor,
    weights: Tensor | None = None,
    *,
    coverage: bool = True,
) -> Tensor:
    """Eq. 8's sum without λ: Σ_y C_y · β_y², to add to any training loss.

    β_y is the batch's weighted slope of difficulty |p - y| on age among images with label y,
    and C_y the variance of their ages over 0.25. A label with under two distinct ages adds 0.
    The result is float32 (or float64) also under autocast.

    Args:
        logits: Shape (n,), or (n, findings), which gives the mean over findings.
        labels: 0 or 1, shaped like `logits`.
        z: Ages scaled to [0, 1], shape (n,).
        weights: From `trend_affinity`. None weighs all images alike.
        coverage: False sets C_y to 1.
    """
    if not len(logits):
        return logits.float().sum()
    slopes = batch_slopes(logits, labels, z, weights)
    return slopes.penalty(slopes.coverage if coverage else 1)
