"""The long table of a correction: the audit's error rates before and after it, and their changes.

Its `model` is `BEFORE`, `AFTER` or `CHANGE`. A change is of one group's `tpr` or `fpr`, or of
everyone's `balanced_accuracy`, and is paired over patients. The changes and the gaps also come as
means, under `ALL_FINDINGS`. For `No Finding`, the positives are the ill.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.evaluation.audit import cases_of
from cxrfair.evaluation.audit_settings import AuditSettings
from cxrfair.evaluation.cases import Cases, Part
from cxrfair.evaluation.disclosure import mark_exposing
from cxrfair.evaluation.estimate import Estimate
from cxrfair.evaluation.evidence import Evidence, fewest_of, intervals_of
from cxrfair.evaluation.groupings import MAX_INTERSECTION_GROUPS, Grouping, crossed, groupings_of
from cxrfair.evaluation.mistakes import with_illness_positive
from cxrfair.evaluation.reading.predictions import Predictions
from cxrfair.evaluation.table import ALL, ALL_FINDINGS, Division, Reason, Result, table_of
from cxrfair.evaluation.thresholds import Decided
from cxrfair.evaluation.verdicts import judge, measure
from cxrfair.metrics.registry import METRICS, SIGNED

BEFORE, AFTER, CHANGE = "before", "after", "after - before"
RATES = ("fpr", "tpr")
GAPS = ("fpr_gap", "tpr_gap", "delta_sep10")


def before_and_after(
    judged: Predictions,
    before: Mapping[str, Decided],
    after: Mapping[str, NDArray],
    by: Sequence[str],
    settings: AuditSettings,
) -> pd.DataFrame:
    """Every recorded attribute is judged, since correcting by one can widen another's gap."""
    groupings = _groupings(judged, by, settings)
    evidence: dict[str, list[Evidence]] = {BEFORE: [], AFTER: []}
    facts, changes, sums = [], [], _Sums()
    for finding, decisions in after.items():
        labels, old = judged.labels[finding], before[finding]
        # An image that had no decision before is judged at neither stage.
        scores = np.where(np.isnan(old.decisions), np.nan, judged.models[0].scores[finding])
        model = replace(judged.models[0], scores={finding: scores})
        pair = [
            with_illness_positive(cases_of(judged, model, {finding: each}, settings)[finding])
            for each in (old, replace(old, decisions=decisions))
        ]
        rows = []
        for stage, cases in zip(evidence, pair, strict=True):
            found = [Evidence(e.result, test=e.test) for e in measure(cases, groupings, settings)]
            evidence[stage] += found
            rows += [each.result for each in found]
        mark_exposing(rows, pair[0], groupings, may_tie=True)
        facts.append(Result(finding, ALL, ALL, "threshold", old.threshold, reason=old.origin))
        facts.append(Result(finding, ALL, ALL, "unread", np.isnan(labels).sum()))
        for change, estimate in _changes(pair, groupings, rows):
            changes.append(change)
            sums.add(change, estimate)

    tables = {stage: judge(found, settings) for stage, found in evidence.items()}
    for results in tables.values():
        results += _mean_gaps(results)
    tables[BEFORE] += facts
    tables[CHANGE] = [*changes, *sums.means()]
    parts = [table_of(results).assign(model=stage) for stage, results in tables.items()]
    table = pd.concat(parts, ignore_index=True)
    if judged.models[0].synthetic:
        table.loc[table["metric"] == "images", "reason"] = Reason.SYNTHETIC
    return table


def _groupings(
    judged: Predictions, by: Sequence[str], settings: StatisticsSettings
) -> list[Grouping]:
    plain = settings.model_copy(update={"intersections": False})
    everyone, *others = groupings_of(judged.images, judged.attributes(settings.old_age), plain)
    # The offsets add up, which need not make every combination of groups equal.
    moving = [each for each in others if each.name in by]
    if len(moving) > 1 and prod(len(each.groups) for each in moving) <= MAX_INTERSECTION_GROUPS:
        others.append(reduce(crossed, moving))
    others = [replace(each, metrics=RATES) for each in others if each.groups]
    return [replace(everyone, metrics=("auc", *RATES)), *others]


def _changes(
    pair: Sequence[Cases], groupings: Sequence[Grouping], rows: Sequence[Result]
) -> Iterator[tuple[Result, Estimate]]:
    """Each takes its counts of patients from the rate's own row, so it is hidden when that is."""
    rates = {(row.attribute, row.group, row.metric): row for row in rows}
    for grouping in (each for each in groupings if each.division is not Division.CROSSED):
        for code, group in enumerate(grouping.groups):
            members = np.flatnonzero(pair[0].scored & (grouping.codes == code))
            size, parts = [pair[0].size(members)], [Part(members, c.sample[members]) for c in pair]
            estimates = Estimate.stacked(
                [
                    cases.estimate(METRICS[name], [[part]], size)
                    for name in RATES
                    for cases, part in zip(pair, parts, strict=True)
                ]
            )
            fpr, tpr = (rates[grouping.name, group, name] for name in RATES)
            yield _change(fpr, estimates[[0, 1]])
            yield _change(tpr, estimates[[2, 3]])
            if grouping.division is Division.NONE:
                halves = estimates.combined([[-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
                row = replace(tpr, metric="balanced_accuracy", **fewest_of([fpr, tpr]))
                yield _change(row, replace(halves, values=halves.values + 0.5))


def _change(like: Result, pair: Estimate) -> tuple[Result, Estimate]:
    change = pair.combined([-1, 1])
    row = replace(like, **intervals_of(change, SIGNED))
    row.value, (row.reference_value, row.method_value) = change.value[0], pair.value
    return row, change


def _can_be_averaged(row: Result) -> bool:
    """A figure that is hidden would follow from a mean and the other findings' figures."""
    return not (row.too_small or row.exposing or np.isnan(row.value))


def _mean(rows: Sequence[Result], *figures: str) -> Result:
    first = rows[0]
    means = {name: np.mean([getattr(row, name) for row in rows]) for name in figures}
    mean = Result(ALL_FINDINGS, first.attribute, first.group, first.metric)
    return replace(mean, division=first.division, source=first.source, **means, **fewest_of(rows))


def _mean_gaps(results: Sequence[Result]) -> list[Result]:
    """Each finding has offsets of its own, so its gap's noise does not average out with others'."""
    alike: dict[tuple[str, str], list[Result]] = {}
    for row in results:
        if row.metric in GAPS and _can_be_averaged(row):
            alike.setdefault((row.attribute, row.metric), []).append(row)
    return [_mean(rows, "value", "ci_low", "ci_high", "noise_floor") for rows in alike.values()]


@dataclass
class _Sum:
    rows: list[Result]
    estimate: Estimate


class _Sums:
    """Adds changes up as they come, as all their patients' influences would fill the memory."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str, str], _Sum] = {}

    def add(self, row: Result, estimate: Estimate) -> None:
        if not _can_be_averaged(row):
            return
        key = row.attribute, row.group, row.metric
        if earlier := self._sums.get(key):
            earlier.rows.append(row)
            earlier.estimate = Estimate.stacked([earlier.estimate, estimate]).combined([1, 1])
        else:
            self._sums[key] = _Sum([row], estimate)

    def means(self) -> Iterator[Result]:
        for each in self._sums.values():
            mean = _mean(each.rows, "value", "reference_value", "method_value")
            yield replace(mean, **intervals_of(each.estimate.combined(1 / len(each.rows)), SIGNED))
