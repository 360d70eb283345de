"""How well scores rank positives above negatives. A figure that is undefined is NaN."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


def rank_cells(labels: ArrayLike, scores: ArrayLike) -> tuple[NDArray, NDArray]:
    """Sort once: return each row's cell in a `Curve`, and the thresholds, highest first.

    Only a positive's score can change a curve, so those are the thresholds; -inf ends them.
    """
    positive, scores = np.asarray(labels, dtype=float) == 1, np.asarray(scores, dtype=float)
    if np.isnan(scores).any():
        raise ValueError("Scores contain NaN, which has no rank.")
    thresholds = np.r_[np.unique(scores[positive])[::-1], -np.inf]
    step = np.searchsorted(-thresholds, -scores)
    kind = np.where(positive, 0, np.where(scores == thresholds[step], 1, 2))
    return kind * len(thresholds) + step, thresholds


@dataclass(frozen=True)
class Curve:
    """ROC and precision-recall curves, as the weight of rows at and down to each threshold."""

    positives: NDArray
    tied_negatives: NDArray
    true_positives: NDArray
    false_positives: NDArray

    @classmethod
    def from_cells(
        cls, cells: NDArray, thresholds: NDArray, weights: NDArray | None = None
    ) -> "Curve":
        totals = np.bincount(cells, weights, minlength=3 * len(thresholds)).astype(float)
        positives, tied, above = totals.reshape(3, -1)
        return cls(positives, tied, positives.cumsum(), (tied + above).cumsum())

    @classmethod
    def of(cls, labels: ArrayLike, scores: ArrayLike) -> "Curve":
        return cls.from_cells(*rank_cells(labels, scores))

    @property
    def pairs(self) -> NDArray:
        """The number of pairs of one positive and one negative."""
        return self.true_positives[-1] * self.false_positives[-1]

    def ordered_pairs(self) -> NDArray:
        """The pairs in which the positive scores higher; a tie counts half."""
        outranking = self.false_positives - 0.5 * self.tied_negatives
        return self.pairs - self._summed_over_positives(outranking)

    def auc(self) -> NDArray:
        return ratio(self.ordered_pairs(), self.pairs)

    def average_precision(self, prevalence: ArrayLike | None = None) -> NDArray:
        """With `prevalence`, as if positives were that share of the rows."""
        found, alarms = self.true_positives, self.false_positives
        if prevalence is not None:
            share = np.asarray(prevalence)
            alarms = alarms * ratio(found[-1] * (1 - share), alarms[-1] * share)
        # Where nothing is flagged yet there is no positive either, so any divisor will do.
        total = self._summed_over_positives(found / (found + alarms + 1e-30))
        return ratio(total, np.where(self.pairs > 0, found[-1], 0))

    def _summed_over_positives(self, at_threshold: NDArray) -> NDArray:
        return np.einsum("k...,k...->...", self.positives, at_threshold)


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> NDArray:
    """Divide, giving NaN where the denominator is 0."""
    return np.divide(numerator, np.where(denominator, denominator, np.nan))


def stratified_auc(curves: Sequence[Curve]) -> NDArray:
    """The AUC over the pairs that lie within one of the curves."""
    return ratio(sum(c.ordered_pairs() for c in curves), sum(c.pairs for c in curves))


def auc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a positive scores above a negative."""
    return float(Curve.of(labels, scores).auc())


def average_precision(labels: ArrayLike, scores: ArrayLike) -> float:
    """The area under the precision-recall curve (AUPRC), without interpolation."""
    return float(Curve.of(labels, scores).average_precision())


def youden_threshold(labels: ArrayLike, scores: ArrayLike) -> float:
    """The highest threshold that maximises TPR - FPR, where positive is `score >= threshold`."""
    cells, thresholds = rank_cells(labels, scores)
    curve = Curve.from_cells(cells, thresholds)
    if curve.pairs == 0:
        return float("nan")
    found, alarms = curve.true_positives, curve.false_positives
    # Whole numbers, so that rounding cannot break a tie.
    youden = found * alarms[-1] - alarms * found[-1]
    return float(thresholds[youden.argmax()])


def threshold_for_recall(positive_scores: ArrayLike, recall: float) -> float:
    """The highest threshold at which at least `recall` of these positives are flagged."""
    scores = np.sort(positive_scores)
    if not len(scores):
        return math.nan
    return float(scores[-max(math.ceil(round(recall * len(scores), 9)), 1)])
