"""Each attribute as columns of a regression, whose coefficients give its offsets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrfair.evaluation.cases import count_distinct
from cxrfair.evaluation.disclosure import FEWEST

YEARS_BETWEEN_BENDS = 20
# A bend is expected to be this much smaller than the slope, so few patients give a straight line.
BEND_SIZE = 0.5


@dataclass(frozen=True)
class Term:
    """`columns` has a row for each image, and `basis` one for each of the `points`.

    Those are the attribute's groups, or values of a number. Either matrix times the coefficients
    gives offsets. An image without a value has a row of zeros, and the others' average is zero.
    """

    points: list
    basis: NDArray
    columns: NDArray


def group_term(groups: pd.Series, patients: NDArray, weights: NDArray) -> Term:
    """A group of too few patients to be named gets no offset."""
    codes, names = pd.factorize(groups, sort=True)
    sizes = [count_distinct(patients[codes == code]) for code in range(len(names))]
    named = np.flatnonzero(np.greater_equal(sizes, FEWEST))
    if not len(named):
        return Term([], np.zeros((0, 0)), np.zeros((len(codes), 0)))
    members = codes[:, None] == named
    shares = weights @ members
    # The largest group's offset is whatever balances the others.
    basis = np.eye(len(named))
    basis[shares.argmax()] = -shares / shares.max()
    basis = np.delete(basis, shares.argmax(), axis=1)
    return Term(list(names[named]), basis, members @ basis)


def curve_term(numbers: NDArray, at: Sequence[float], weights: NDArray) -> Term:
    """A line from the first of `at` to the last, which may bend at the others."""
    known = ~np.isnan(numbers)
    held = np.clip(numbers[known], at[0], at[-1])
    if not (len(held) and np.ptp(held)):
        return Term([at[0]], np.zeros((1, 0)), np.zeros((len(numbers), 0)))
    sizes = np.r_[1, np.full(len(at) - 2, BEND_SIZE)] / held.std()

    def ramps(values: NDArray) -> NDArray:
        return np.maximum(values[:, None] - at[:-1], 0) * sizes

    centre = np.average(ramps(held), axis=0, weights=weights[known])
    columns = np.zeros((len(numbers), len(sizes)))
    columns[known] = ramps(held) - centre
    return Term(list(at), ramps(np.array(at)) - centre, columns)


def usual_ages(ages: NDArray, patients: NDArray) -> list[float]:
    """The ends of an age curve, and its bends. Enough patients lie beyond each end to hide in."""
    by_patient = pd.Series(ages).groupby(patients)
    youngest, oldest = np.sort(by_patient.min().dropna()), np.sort(by_patient.max().dropna())
    if len(youngest) < FEWEST:
        return [0]
    low, high = np.ceil(youngest[FEWEST - 1]), np.floor(oldest[-FEWEST])
    if low >= high:
        return [0]
    bends = np.arange(0, high, YEARS_BETWEEN_BENDS)
    return [low, *bends[np.minimum(bends - low, high - bends) >= YEARS_BETWEEN_BENDS / 2], high]
