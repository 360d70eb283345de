"""Which figures would give a few patients away, by subtraction from the others.

A mean times its count is a sum, and sums of groups can be added and subtracted. So the groups
are admitted one by one, and one is refused if it would let those sums single out a few patients.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrfair.evaluation.cases import Cases, count_distinct
from cxrfair.evaluation.conclusions import FINER
from cxrfair.evaluation.groupings import Grouping
from cxrfair.evaluation.table import COUNTS, Result
from cxrfair.metrics.registry import BOTH, NEGATIVES, POSITIVES, Need, metric_of

FEWEST = 11
"""No count under this is shown, nor a name or figure that rests on fewer patients."""

Group = tuple[str, str]
"""An attribute and one of its groups."""
_LABELS_OF_COUNT = {"positive_patients": POSITIVES, "negative_patients": NEGATIVES}


def mark_exposing(
    results: Iterable[Result], cases: Cases, groupings: Sequence[Grouping], *, may_tie: bool = False
) -> None:
    """Set `exposing` in one finding's rows.

    Areas under curves do not add up, unless scores `may_tie` or a group is nearly everyone.
    """
    scored = _refused_by_label(cases, groupings, cases.scored)
    unscored: list[set[Group]] = [set(), set()]
    few_unscored: dict[tuple[int, ...], set[str]] = defaultdict(set)
    if (cases.labelled & ~cases.scored).any():
        unscored = _refused_by_label(cases, groupings, cases.labelled)
        for some in (NEGATIVES, POSITIVES, BOTH):
            few_unscored[some] = {g.name for g in groupings if _has_few_unscored(cases, g, some)}
    results = list(results)
    compared = {
        row.attribute
        for row in results
        if row.metric == "auprc_std_gap" and row.division not in FINER and row.lowest_group
        if min(row.positive_patients, row.negative_patients) >= FEWEST
    }
    for row in results:
        if row.metric in COUNTS:
            needs = Need.UNSCORED if row.metric == "unscored" else Need.NOTHING
            labels: tuple[int, ...] = _LABELS_OF_COUNT.get(row.metric, BOTH)
        else:
            metric = metric_of(row.metric)
            needs, labels = metric.needs, metric.labels or BOTH
        refused = unscored if needs is Need.UNSCORED else scored
        groups = {g for label in labels for name, g in refused[label] if name == row.attribute}
        if row.metric != "within_auc":  # It is a mean over all the groups.
            groups &= {row.group, row.other_group, row.lowest_group, row.highest_group}
        spared = needs is Need.CURVE and not may_tie and row.attribute in compared
        row.exposing = bool(groups) and not spared
        if needs is Need.UNSCORED:
            row.exposing |= row.attribute in few_unscored[labels] | few_unscored[BOTH]


def _has_few_unscored(cases: Cases, grouping: Grouping, labels: tuple[int, ...]) -> bool:
    """Then even the other groups' zeros would tell where those few patients are."""
    rows = cases.labelled & ~cases.scored & np.isin(cases.sample.labels, labels)
    counts = pd.Series(cases.patients[rows]).groupby(grouping.codes[rows]).nunique()
    return bool((counts < FEWEST).any())


def _refused_by_label(
    cases: Cases, groupings: Sequence[Grouping], among: NDArray
) -> list[set[Group]]:
    # A cell is a set of images that no grouping divides.
    cell_of = np.zeros(among.sum(), int)
    for each in groupings:
        cell_of = pd.factorize(cell_of * (len(each.groups) + 1) + each.codes[among] + 1)[0]
    examples = np.zeros(cell_of.max(initial=-1) + 1, int)
    examples[cell_of] = np.flatnonzero(among)
    members = {
        each.name: each.codes[examples] == np.arange(-1, len(each.groups))[:, None]
        for each in groupings
    }
    labels, patients = cases.sample.labels[among], cases.patients[among]
    return [
        _refused(groupings, members, cell_of[labels == label], patients[labels == label])
        for label in BOTH
    ]


def _refused(
    groupings: Sequence[Grouping], members: dict[str, NDArray], cell_of: NDArray, patients: NDArray
) -> set[Group]:
    """The groups that have enough of these patients, but would expose others.

    `members` has a row for those in no group and then for each group, and a column for each cell.
    """
    cell_count = members[groupings[0].name].shape[1]
    firsts = np.bincount(cell_of[~pd.Index(patients).duplicated()], minlength=cell_count)

    def are_few(chosen: NDArray) -> bool:
        return chosen @ firsts < FEWEST and count_distinct(patients[chosen[cell_of]]) < FEWEST

    occupied = np.bincount(cell_of, minlength=cell_count) > 0
    secrets, rarest = [], np.where(occupied, np.inf, -1)
    for groups in members.values():
        small = groups[list(map(are_few, groups))]
        secrets += [
            s for s in np.vstack([small, small.any(axis=0)]) if are_few(s) and s[occupied].any()
        ]
        rarest = np.minimum(rarest, groups @ firsts @ groups)

    # `sums` is all that the admitted groups combine into, in reduced row echelon form, and
    # `unknown` what that leaves open of each small group. The cells of small groups are the last
    # to become pivots, so any other sum of a few patients tends to be a row of its own.
    sums, pivots, refused = np.zeros((0, cell_count)), np.zeros(0, int), set()
    unknown = np.reshape(secrets, (-1, cell_count)).astype(float)
    for grouping in groupings:
        groups = members[grouping.name][1:]
        sizes = np.bincount(grouping.codes[grouping.codes >= 0])
        # The largest main group comes last, since it is the most like everyone.
        for code in np.argsort(-sizes if grouping.division in FINER else sizes):
            new = (groups[code] - groups[code][pivots] @ sums).round(9)
            if are_few(groups[code]) or not new.any():
                continue
            pivot = np.argmax(np.where(new, rarest, -2))
            new /= new[pivot]
            grown = np.vstack([sums - np.outer(sums[:, pivot], new), new])
            left = unknown - np.outer(unknown[:, pivot], new)
            changed = np.abs(grown[np.r_[sums[:, pivot] != 0, True]]) > 1e-6
            if any(map(are_few, changed)) or not left[:, occupied].round(6).any(axis=1).all():
                refused.add((grouping.name, grouping.groups[code]))
            else:
                sums, pivots, unknown = grown, np.r_[pivots, pivot], left
    return refused
