"""Several models on the same images, at thresholds that give them all the same sensitivity.

Under `all at matched sensitivity` a model has `tpr`, `specificity` and `auc`, and under `sex at
matched sensitivity` and the like it has `tpr_gap` and `fpr_gap`. Each comes per finding and as a
mean under `ALL_FINDINGS`, where `average_odds_gap` is the mean of all the gaps. `Level.COMPARISON`
rows are its figure minus that of `reference`. Only what has enough patients to be judged counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.evaluation.cases import Cases, Part
from cxrfair.evaluation.comparisons import decide, difference
from cxrfair.evaluation.disclosure import FEWEST, mark_exposing
from cxrfair.evaluation.estimate import Estimate
from cxrfair.evaluation.evidence import (
    Evidence,
    intervals_of,
    mean_of,
    means_by_figure,
    rests_on,
)
from cxrfair.evaluation.flag_rates import FlagRates, decisions_at
from cxrfair.evaluation.groupings import Grouping
from cxrfair.evaluation.mistakes import RATES, with_illness_positive
from cxrfair.evaluation.table import ALL, ALL_FINDINGS, Division, Result
from cxrfair.metrics.registry import METRICS, Need, metric_of

MATCHED = " at matched sensitivity"
FAIRNESS = "average_odds_gap"

Figures = dict[str, dict[tuple[str, str], Evidence]]
"""One model's, by finding and then by attribute and metric."""


@dataclass(frozen=True)
class Contender:
    """One model's output for one finding."""

    name: str
    cases: Cases
    decides: bool
    """Its decisions are its own, and may follow no single threshold, so they are kept."""


def compare_models(
    findings: Sequence[Sequence[Contender]],
    groupings: Sequence[Grouping],
    settings: StatisticsSettings,
) -> Iterator[tuple[str, Result]]:
    """Each row with its model. `findings` has every model's cases, for the same images."""
    evidence: dict[str, list[Evidence]] = {}
    for models in findings:
        for model, each in _measured(models, groupings, settings):
            evidence.setdefault(model, []).append(each)
    figures = {model: _with_means(found) for model, found in evidence.items()}

    changes = []
    for reference, model in combinations(figures, 2):
        # Every pair is compared on the means, but finding by finding only with the first model.
        for finding in figures[model] if reference == next(iter(figures)) else [ALL_FINDINGS]:
            ours, theirs = figures[model][finding], figures[reference][finding]
            deciding = [(ALL, "auc" if (ALL, "auc") in ours else "specificity"), (ALL, FAIRNESS)]
            for key in (key for key in ours if key != (ALL, "tpr")):
                change = difference(key, ours, theirs, settings)
                change.result.reference = reference
                is_only_pair = len(figures) == 2
                change.result.primary = is_only_pair and finding == ALL_FINDINGS and key in deciding
                changes.append((model, change))
    decide([change for _, change in changes], settings)

    own = [(m, e) for m, found in figures.items() for by in found.values() for e in by.values()]
    for _, each in own:
        # The intervals of gaps are in each model's own audit, where they allow for noise.
        if metric_of(each.result.metric).is_magnitude:
            each.result = replace(each.result, ci_low=np.nan, ci_high=np.nan)
    for model, each in [*own, *changes]:
        name = each.result.attribute
        source = "" if name == ALL else name
        row = replace(each.result, attribute=name + MATCHED, source=source)
        yield model, replace(row, division=Division.MATCHED)


def _with_means(found: Sequence[Evidence]) -> Figures:
    means = list(means_by_figure(found, finding=ALL_FINDINGS))
    if gaps := [each for each in found if each.result.attribute != ALL]:
        means.append(mean_of(gaps, finding=ALL_FINDINGS, attribute=ALL, metric=FAIRNESS))
    figures: Figures = {}
    for each in [*means, *found]:
        row = each.result
        figures.setdefault(row.finding, {})[row.attribute, row.metric] = each
    return figures


def _measured(
    models: Sequence[Contender], groupings: Sequence[Grouping], settings: StatisticsSettings
) -> Iterator[tuple[str, Evidence]]:
    """One finding's figures, on the images that every model scores."""
    shared = np.all([each.cases.scored for each in models], axis=0)
    lacking = {need for each in models for need in each.cases.lacking}
    # Kept decisions are those of the model's own audit, so a few lost images would show.
    lost = (each.cases.patients[each.cases.scored & ~shared] for each in models if each.decides)
    exposing = any(0 < len(np.unique(patients)) < FEWEST for patients in lost)
    models = [
        replace(each, cases=with_illness_positive(replace(each.cases, scored=shared)))
        for each in models
    ]
    first, rows = models[0].cases, np.flatnonzero(shared)
    size = first.size(rows)
    if size.by_label.min() < settings.min_patients or Need.THRESHOLD in lacking:
        return
    found, target, auc = [], _target(models), METRICS["auc"]
    for model in models:
        figures = list(_Matched(_in_order_of_flagging(model), target, settings).figures(groupings))
        if auc.needs not in lacking:
            area = model.cases.estimate(auc, [[Part(rows, model.cases.sample[rows])]], [size])
            row = Result(first.finding, ALL, ALL, "auc", **rests_on([size], auc, settings))
            figures.append(Evidence(row, area))
        found += [(model.name, each) for each in figures]

    mark_exposing([each.result for _, each in found], first, groupings)
    for name, each in found:
        assert each.estimate
        row, intervals = each.result, intervals_of(each.estimate, (0, 1))
        row = replace(row, value=each.estimate.value[0], exposing=row.exposing or exposing)
        yield name, replace(each, result=replace(row, **intervals))


def _target(models: Sequence[Contender]) -> Estimate:
    """The mean sensitivity of the models that decide for themselves, or else of all."""
    leading = [each.cases for each in [m for m in models if m.decides] or models]
    rates, everyone = FlagRates(leading[0], "tpr"), np.zeros(len(leading[0].scored), int)
    own = Estimate.stacked([rates.estimate(each.sample.decisions, everyone, 1) for each in leading])
    return own.combined(np.full(len(leading), 1 / len(leading)))


def _in_order_of_flagging(model: Contender) -> Cases:
    """A model's own decisions rank before its scores, so that matching moves as few as it can."""
    if not model.decides:
        return model.cases
    sample = model.cases.sample
    order = 2 * sample.decisions + pd.Series(sample.scores).rank(pct=True).to_numpy()
    return replace(model.cases, sample=replace(sample, scores=order))


class _Matched:
    """One model's rates at the threshold that gives it the `target` sensitivity.

    That threshold is itself estimated. So each rate's influences also carry those of the
    sensitivity, times the slope of the rate against it, which is read off nearby thresholds.
    """

    def __init__(self, cases: Cases, target: Estimate, settings: StatisticsSettings) -> None:
        self._settings, self._result = settings, partial(Result, cases.finding)
        self._rates = {rate: FlagRates(cases, rate) for rate in RATES}
        self._everyone = np.zeros(len(cases.scored), int)
        wanted = float(target.value[0])
        reach = np.sqrt(wanted * (1 - wanted)) / np.cbrt(target.patients[0]) + 1e-6
        self._nearby = np.clip([wanted - reach, wanted + reach], 0, 1)
        self._decisions, *self._around = (decisions_at(s, cases) for s in [wanted, *self._nearby])
        reached = self._rates["tpr"].estimate(self._decisions, self._everyone, 1)
        self._overshoot = reached.influence - target.influence

    def figures(self, groupings: Sequence[Grouping]) -> Iterator[Evidence]:
        for rate, rates in self._rates.items():
            sizes = rates.rests_on(rates.patients(self._everyone, 1)[0], self._settings)
            overall, name = self._estimate(rate, self._everyone, 1), rate
            if rate == "fpr":
                name = "specificity"
                overall = Estimate(1 - overall.values, -overall.influence, overall.patients)
            yield Evidence(self._result(ALL, ALL, name, **sizes), overall)
            for grouping in groupings:
                if grouping.division is Division.MAIN:
                    yield from self._gap(rate, grouping)

    def _gap(self, rate: str, grouping: Grouping) -> Iterator[Evidence]:
        rates, count = self._rates[rate], len(grouping.groups)
        patients = rates.patients(grouping.codes, count)
        judged = np.flatnonzero(patients >= self._settings.min_patients)
        if len(judged) > 1:
            estimate = self._estimate(rate, grouping.codes, count)
            ends = judged[estimate.value[judged].argsort()[[0, -1]]]
            sizes = rates.rests_on(patients[judged].min(), self._settings)
            row = self._result(grouping.name, ALL, f"{rate}_gap", **sizes)
            row.lowest_group, row.highest_group = (grouping.groups[end] for end in ends)
            yield Evidence(row, estimate[ends].combined([-1, 1]))

    def _estimate(self, rate: str, codes: NDArray, groups: int) -> Estimate:
        rates = self._rates[rate]
        estimate = rates.estimate(self._decisions, codes, groups)
        below, above = (rates.values(each, codes, groups) for each in self._around)
        slopes = np.nan_to_num((above - below) / np.ptp(self._nearby))
        return replace(estimate, influence=estimate.influence - slopes[:, None] * self._overshoot)
