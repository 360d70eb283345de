"""Which rates by period would give a few patients away.

To search all attributes and periods at once would take minutes. So each attribute is searched
with the periods' totals, which any other attribute reveals, and with those attributes that are so
closely tied to it, or to time, that a reader could know how their groups overlap.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrfair.evaluation.cases import Cases
from cxrfair.evaluation.disclosure import mark_exposing
from cxrfair.evaluation.groupings import Grouping
from cxrfair.evaluation.over_time import Periods
from cxrfair.evaluation.table import CROSSED, UNGROUPED, Division, Result

CLOSELY_TIED = 0.5


class PeriodDisclosure:
    def __init__(self, groupings: Sequence[Grouping], periods: Periods) -> None:
        everyone = groupings[0]
        main = [each for each in groupings if each.division is Division.MAIN]
        by_period = {e.name: _crossed(e, periods) for e in main if periods.can_follow(e)}
        timed = [each.name for each in main if _are_tied(each.codes, periods.codes)]
        self._searches = []
        for own in (each for each in main if each.name in by_period):
            tied = [each.name for each in main if each is own or _are_tied(each.codes, own.codes)]
            # Those tied to time come first in every search, so that all refuse the same totals.
            names = dict.fromkeys([*timed, *tied])
            known = [everyone, *(each for each in main if each.name in names)]
            cells = [by_period[name] for name in names if name in by_period]
            self._searches.append((own.name, [*known, _crossed(everyone, periods), *cells]))

    def mark(self, rates: Sequence[Result], cases: Cases) -> None:
        for attribute, groupings in self._searches:
            mark_exposing([row for row in rates if row.source == attribute], cases, groupings)


def _crossed(grouping: Grouping, periods: Periods) -> Grouping:
    """Unknown groups and dates have cells too, since a few such patients need protecting."""
    cells = product([UNGROUPED, *grouping.groups], [UNGROUPED, *periods.names])
    names = [CROSSED.join(cell) for cell in cells]
    codes, used = pd.factorize((grouping.codes + 1) * (len(periods.names) + 1) + periods.codes + 1)
    name = grouping.name + CROSSED + periods.unit
    return Grouping(name, Division.PERIODS, tuple(names[cell] for cell in used), codes)


def _are_tied(first: NDArray, second: NDArray) -> bool:
    """By the highest correlation between any scoring of the one's groups and of the other's."""
    counts = np.zeros((first.max() + 2, second.max() + 2))
    np.add.at(counts, (first, second), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)).clip(1)
    return bool(np.linalg.svd(counts / np.sqrt(expected), compute_uv=False)[1] > CLOSELY_TIED)
