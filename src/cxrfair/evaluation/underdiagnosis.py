"""Images that show some disease, on which the model flags no disease at all.

Its rows are under `ALL_FINDINGS`: `underdiagnosis` with its `_diff` and `_gap`, and `COUNTS`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.evaluation.cases import Cases
from cxrfair.evaluation.disclosure import FEWEST, mark_exposing
from cxrfair.evaluation.evidence import Evidence
from cxrfair.evaluation.group_rows import Groups
from cxrfair.evaluation.groupings import Grouping
from cxrfair.evaluation.mistakes import is_disease
from cxrfair.evaluation.table import ALL_FINDINGS, Division
from cxrfair.metrics.registry import Need


def underdiagnosis(
    findings: Sequence[Cases], groupings: Sequence[Grouping], settings: StatisticsSettings
) -> list[Evidence]:
    """With one disease, it would only repeat the missed cases."""
    diseases = [c for c in findings if is_disease(c.finding) and Need.THRESHOLD not in c.lacking]
    if len(diseases) < 2:
        return []
    ill = [each.labelled & (each.sample.labels == 1) for each in diseases]
    flagged = np.any([each.sample.decisions == 1 for each in diseases], axis=0)
    scored = np.any([each.scored for each in diseases], axis=0)
    sample = replace(diseases[0].sample, labels=np.any(ill, axis=0) * 1, decisions=flagged * 1.0)
    cases = replace(
        diseases[0], finding=ALL_FINDINGS, sample=sample, labelled=scored, scored=scored
    )

    groupings = [each for each in groupings if each.division in (Division.NONE, Division.MAIN)]
    found: list[Evidence] = []
    for grouping in groupings:
        groups = Groups(cases, grouping, settings, scored)
        found += [*groups.counts(), *groups.evidence("fnr")]
    mark_exposing([each.result for each in found], cases, groupings)
    close = {(each.name, g) for each in groupings for g in _nearly_one_disease(cases, ill, each)}
    for row in (each.result for each in found):
        row.metric = row.metric.replace("fnr", "underdiagnosis")
        named = (row.group, row.other_group, row.lowest_group, row.highest_group)
        row.exposing |= any((row.attribute, group) in close for group in named)
    return found


def _nearly_one_disease(cases: Cases, ill: Sequence[NDArray], grouping: Grouping) -> Iterator[str]:
    """Groups in which one disease covers all but a few ill patients, whom subtraction counts."""
    has_any = cases.scored & (cases.sample.labels == 1) & (grouping.codes >= 0)
    cells = grouping.codes * cases.patient_count + cases.patients
    for has_one in ill:
        others = np.bincount(
            np.flatnonzero(np.bincount(cells[has_any & ~has_one])) // cases.patient_count
        )
        yield from compress(grouping.groups, (others > 0) & (others < FEWEST))
