"""Fit a moving threshold by a smooth quantile regression of the scores on the attributes.

If a fifth of the negatives are to be flagged, the threshold for a kind of patient is the score
that a fifth of such negatives pass: a quantile. At the regression's optimum, every group has that
share of false alarms, and it has no slope in age. Misses are the same among the positives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from cxrfair.core.attributes import Attribute
from cxrfair.evaluation.correction.terms import Term, curve_term, group_term, usual_ages
from cxrfair.evaluation.correction.threshold import (
    TOPS,
    MovingThreshold,
    OffsetCurve,
    ScoreScale,
    logits_of,
)
from cxrfair.evaluation.thresholds import fit_threshold
from cxrfair.metrics.ranking import ratio
from cxrfair.metrics.registry import BOTH, NEGATIVES, POSITIVES

Errors = Literal["false-alarms", "misses", "both"]
LABELS: dict[Errors, tuple[int, ...]] = {
    "false-alarms": NEGATIVES,
    "misses": POSITIVES,
    "both": BOTH,
}
# The level decides which quantile is fitted, and the offsets move the level. Two rounds settle it.
ROUNDS = 2
# It pulls a group toward the common threshold about as hard as six more patients there would.
SHRINKAGE = 2


@dataclass(frozen=True)
class Goal:
    equalise: Errors = "false-alarms"
    """With `both`, a group's excess of false alarms is balanced against its excess of misses."""
    sensitivity: float | None = None
    """Over all patients. Without one, Youden's J sets the level."""
    strength: float = 1
    """The share of the fitted offsets that is used."""
    means_health: bool = False
    """As for `No Finding`, the cases that `sensitivity` is about are the negatives."""


def fit_moving_threshold(
    images: pd.DataFrame,
    labels: NDArray,
    scores: NDArray,
    by: Sequence[Attribute],
    goal: Goal,
    *,
    scale: ScoreScale = "probability",
    ages: Sequence[float] | None = None,
) -> MovingThreshold:
    """`images` has `patient_id` and the attributes. Each has a score, and both labels occur.

    `ages` are the ends and bends of the age curve, if they are not to follow the patients.
    """
    logits, used = logits_of(scores, scale), np.isin(labels, LABELS[goal.equalise])
    patients = pd.factorize(images["patient_id"][used])[0]
    kinds = labels[used, None] == LABELS[goal.equalise]
    weights = (kinds / kinds.sum(axis=0)).mean(axis=1)
    described = images.loc[used, [each.name for each in by]]
    terms = {each: _term(each, described, patients, weights, ages) for each in by}
    columns = np.hstack([term.columns for term in terms.values()])
    # Scores of exactly 0 or 1 have logits of no meaningful size.
    inner = ~np.isin(scores, (0, TOPS[scale])) if scale in TOPS else np.isfinite(scores)
    spread = (logits[used & inner].std() if (used & inner).any() else 0) or 1
    regression = _Regression(
        logits[used] / spread, np.hstack([kinds, columns]), kinds, weights, patients
    )

    moved, level = np.zeros(columns.shape[1]), _level(labels, logits, goal)
    for _ in range(ROUNDS):
        moved = regression.solve(level / spread, moved)
        threshold = _threshold(terms, goal.strength * spread * moved, scale)
        level = _level(labels, threshold.levelled(scores, images), goal)
    return threshold.model_copy(update={"level": level})


def _term(
    attribute: Attribute,
    images: pd.DataFrame,
    patients: NDArray,
    weights: NDArray,
    ages: Sequence[float] | None,
) -> Term:
    if not attribute.continuous:
        return group_term(images[attribute.name], patients, weights)
    numbers = attribute.numbers(images)
    return curve_term(numbers, ages or usual_ages(numbers, patients), weights)


def _level(labels: NDArray, logits: NDArray, goal: Goal) -> float:
    """Halfway down to the next score, so that it is nobody's own and rounding flips no tie."""
    if goal.sensitivity and goal.means_health:
        return -_level(1 - labels, -logits, Goal(sensitivity=goal.sensitivity))
    lowest_flagged = fit_threshold(labels, logits, goal.sensitivity)
    below = logits[logits < lowest_flagged]
    return float(lowest_flagged + below.max()) / 2 if len(below) else lowest_flagged - 1


def _threshold(
    terms: dict[Attribute, Term], coefficients: NDArray, scale: ScoreScale
) -> MovingThreshold:
    groups, curves = {}, {}
    ends = np.cumsum([term.columns.shape[1] for term in terms.values()])
    for (attribute, term), own in zip(terms.items(), np.split(coefficients, ends), strict=False):
        # Further digits would be noise, and would let the groups' exact sizes be worked out.
        offsets = [float(f"{offset:.3g}") for offset in term.basis @ own]
        if attribute.continuous:
            curves[attribute.name] = OffsetCurve(at=term.points, offsets=offsets)
        else:
            groups[attribute.name] = dict(zip(term.points, offsets, strict=True))
    return MovingThreshold(scale=scale, level=0, groups=groups, curves=curves)


class _Regression:
    """The quantile loss with its corner rounded by a logistic kernel, and a ridge. It is convex.

    `design` opens with `kinds`, which mark each label, so that each has its own intercept.
    """

    def __init__(
        self, logits: NDArray, design: NDArray, kinds: NDArray, weights: NDArray, patients: NDArray
    ) -> None:
        self.logits, self.design, self.kinds, self.weights = logits, design, kinds, weights
        self.width = 0.5 * (weights @ weights) ** 0.2  # The usual fifth root of the sample's size.
        # One patient's many images are little more evidence than one.
        parts = design.T * weights
        by_patient = np.array([np.square(np.bincount(patients, part)).sum() for part in parts])
        noise = np.maximum(by_patient, np.square(parts).sum(axis=1))
        self.ridge = SHRINKAGE * np.nan_to_num(ratio(noise, weights @ design**2), nan=1)
        self.ridge[: kinds.shape[1]] = 0

    def solve(self, level: float, coefficients: NDArray) -> NDArray:
        """New coefficients, which flag as much of each label as these do at this `level`."""
        intercepts = self.kinds.shape[1]
        start = np.r_[np.full(intercepts, level), coefficients]
        flagged = expit(self._margins(start))
        shares = self.kinds @ (flagged @ self.kinds / self.kinds.sum(axis=0))
        found = minimize(
            self._loss,
            start,
            args=(shares,),
            method="trust-exact",
            jac=True,
            hess=self._curvature,
            options={"gtol": 1e-6},
        )
        return found.x[intercepts:]

    def _margins(self, coefficients: NDArray) -> NDArray:
        return (self.logits - self.design @ coefficients) / self.width

    def _loss(self, coefficients: NDArray, shares: NDArray) -> tuple[float, NDArray]:
        margins, pull = self._margins(coefficients), self.ridge * coefficients
        loss = self.width * self.weights @ (np.logaddexp(0, margins) - shares * margins)
        gradient = (self.weights * (shares - expit(margins))) @ self.design
        return loss + pull @ coefficients / 2, gradient + pull

    def _curvature(self, coefficients: NDArray, _: NDArray) -> NDArray:
        flagged = expit(self._margins(coefficients))
        density = self.weights * flagged * (1 - flagged) / self.width
        return (self.design.T * density) @ self.design + np.diag(self.ridge)
