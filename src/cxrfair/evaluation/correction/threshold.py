"""A threshold that moves: one level for everyone, plus an offset for each attribute."""

from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator
from scipy.special import logit

ScoreScale = Literal["probability", "percent", "unbounded"]
TOPS: dict[ScoreScale, float] = {"probability": 1, "percent": 100}
_NEAREST_TO_AN_END = 1e-15


class Strict(BaseModel, extra="forbid", allow_inf_nan=False, frozen=True):
    """A part of `correction.json`."""


class OffsetCurve(Strict):
    """Offsets `at` some values of a number. They are joined by lines, and held beyond the ends."""

    at: list[float] = Field(min_length=1)
    offsets: list[float]

    @model_validator(mode="after")
    def _is_a_curve(self) -> Self:
        if len(self.at) != len(self.offsets) or any(a >= b for a, b in pairwise(self.at)):
            raise ValueError("`at` must rise, and have as many numbers as `offsets`")
        return self


class MovingThreshold(Strict):
    """An image is flagged if its score's logit is at least `level` plus its offsets.

    Each attribute's offsets average 0, which is also the offset of a missing or unlisted value.
    """

    scale: ScoreScale
    level: float
    groups: dict[str, dict[str, float]] = {}
    curves: dict[str, OffsetCurve] = {}

    def moves_with(self, name: str) -> bool:
        return any(self.curves[name].offsets if name in self.curves else self.groups[name].values())

    def offsets(self, images: pd.DataFrame) -> NDArray:
        total = np.zeros(len(images))
        for name, offsets in self.groups.items():
            codes, groups = pd.factorize(images[name])  # A blank's code, -1, takes the last 0.
            total += np.array([*(offsets.get(group, 0) for group in groups), 0])[codes]
        for name, curve in self.curves.items():
            numbers = images[name].to_numpy(float, na_value=np.nan)
            total += np.nan_to_num(np.interp(numbers, curve.at, curve.offsets))
        return total

    def levelled(self, scores: NDArray, images: pd.DataFrame) -> NDArray:
        """Logits less their offsets, which `level` then divides for everyone alike."""
        return logits_of(scores, self.scale) - self.offsets(images)

    def decisions(self, scores: NDArray, images: pd.DataFrame) -> NDArray:
        """1 or 0, and NaN where there is no score."""
        return np.where(np.isnan(scores), np.nan, self.levelled(scores, images) >= self.level)


def scale_of(scores: NDArray) -> ScoreScale:
    """The narrowest scale that holds them all."""
    fitting = (name for name, top in TOPS.items() if not ((scores < 0) | (scores > top)).any())
    return next(fitting, "unbounded")


def logits_of(scores: NDArray, scale: ScoreScale) -> NDArray:
    """Unbounded scores are taken for logits as they are."""
    if scale == "unbounded":
        return scores
    return logit(np.clip(scores / TOPS[scale], _NEAREST_TO_AN_END, 1 - _NEAREST_TO_AN_END))
