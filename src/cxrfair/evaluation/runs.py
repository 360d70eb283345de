"""The one evaluation of a study: from a family's predictions to its long table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.core.attributes import Attribute
from cxrfair.core.stored import write_frame
from cxrfair.evaluation.cases import SIZES, Cases, Part, Size
from cxrfair.evaluation.disclosure import mark_exposing
from cxrfair.evaluation.evidence import (
    Evidence,
    intervals_of,
    mean_of,
    means_by_figure,
    over_runs,
    rests_on,
)
from cxrfair.evaluation.family import FamilyPredictions, Scored, by_run, labelled, repeats
from cxrfair.evaluation.group_rows import HEADLINE, why_empty
from cxrfair.evaluation.groupings import groupings_of
from cxrfair.evaluation.keys import RunKeys
from cxrfair.evaluation.noise import noise_floor_of_mean, passes_noise
from cxrfair.evaluation.pooled import (
    JOINT_AUC,
    OF_ALL_ATTRIBUTES,
    Key,
    Pooled,
    Rows,
    add_shares,
    comparison_rows,
    mean_rows,
    over_gammas,
)
from cxrfair.evaluation.probes import probe_rows
from cxrfair.evaluation.shares import SHARE_LEFT
from cxrfair.evaluation.table import (
    ALL,
    ALL_FINDINGS,
    COSTS,
    Division,
    Level,
    Reason,
    Result,
    TableNotes,
)
from cxrfair.evaluation.trends import gap_name, within_name
from cxrfair.evaluation.verdicts import judge, measure
from cxrfair.metrics.registry import metric_of

ODDS_GAP, RATE_GAPS = "average_odds_gap", ("tpr_gap", "fpr_gap")
GAPS = ("delta_sep10", "delta_sep", ODDS_GAP)
"""What the methods set out to lower, by the kind of attribute."""
HEAD_GAP = (ALL, "auprc_std_gap")
MEAN, DEVIATION = "attribute_mean", "attribute_sd"


def evaluate(
    *,
    predictions: list[Path],
    runs: list[RunKeys],
    attributes: list[str],
    settings: StatisticsSettings,
    statistics: Path,
) -> None:
    """`attributes` are those that the methods are to make fair."""
    family = FamilyPredictions(predictions, runs, settings, attributes)
    rows, methods = measure_methods(family, settings)
    rows += [(each.files, list(mean_rows(each))) for each in methods]
    rows += comparison_rows(methods, _compared(family, attributes), family.studied, settings)
    about = {"attributes": family.attributes, "fingerprint": family.fingerprint}
    write_frame(labelled(rows), statistics, TableNotes(studied=tuple(attributes), **about))


def measure_methods(
    family: FamilyPredictions, settings: StatisticsSettings, *, in_brief: bool = False
) -> tuple[list[Rows], list[Pooled]]:
    """Each method's rows by finding, and its means. `in_brief`, only the headline figures."""
    rows: list[Rows] = []
    methods, gaps = [], [(each.name, gap_name(each)) for each in family.studied]
    if family.files[0].keys.study == "head":
        gaps = [HEAD_GAP]
    for files in family.by_method():
        keys = files[0].keys
        is_brief = in_brief or keys.role == "sweep point"
        own_rows, evidence = _method(family, files, settings, is_brief)
        rows += own_rows
        methods.append(method := Pooled(files, _headline(evidence, keys.study, settings)))
        if keys.method == keys.baseline:
            parts = {key: _gaps_in(key, evidence) for key in gaps if key in method.headline}
            method.clear_gaps = frozenset(k for k in parts if passes_noise(parts[k], settings.seed))
    if len({each.keys.gamma for each in methods}) > 1:
        methods += over_gammas(methods)
    add_shares(methods, gaps)
    return rows, methods


def _compared(family: FamilyPredictions, studied: Sequence[str]) -> list[Key]:
    """The figures in which methods are compared. The first is primary."""
    study = family.files[0].keys.study
    if study == "head":
        gaps = [(name, gap) for gap in ("auprc_gap", "auprc_std_gap") for name in studied]
        return [HEAD_GAP, (ALL, "auprc"), *gaps]
    figures = [(a.name, name(a)) for a in family.studied for name in (gap_name, within_name)]
    if studied[0] not in [each.name for each in family.studied]:
        figures.insert(0, (studied[0], ""))  # It is not recorded here, so nothing is primary.
    figures += [(ALL, SHARE_LEFT), (ALL, JOINT_AUC), (ALL, "auc")]
    if study == "study":  # One shortcut can replace another.
        figures += [(a.name, gap_name(a)) for a in family.attributes if a not in family.studied]
    return figures


def _method(
    family: FamilyPredictions, files: list[Scored], settings: StatisticsSettings, in_brief: bool
) -> tuple[list[Rows], list[Evidence]]:
    """One method's rows at one setting, and the evidence of its headline figures."""
    keys, (images, numbering) = files[0].keys, family.stacked(files)
    is_baseline, is_own_study = keys.method == keys.baseline, keys.study == "study"
    # Intersections triple the rows, so only baselines get them. `cxrfair audit` takes any run.
    crossing = settings.intersections and is_baseline
    recorded = [each for each in family.attributes if each.is_recorded(images)]
    groupings = groupings_of(
        images, recorded, settings.model_copy(update={"intersections": crossing})
    )
    if in_brief:
        groupings = [
            replace(each, metrics=HEADLINE[each.division])
            for each in groupings
            if each.division in HEADLINE
        ]
    evidence: list[Evidence] = []
    findings: list[Cases] = []
    rows: list[Rows] = [([file], list(_costs([file], Level.RUN))) for file in files]
    for finding in family.findings:
        thresholds = [file.notes.thresholds[finding] for file in files]
        findings.append(cases := family.cases(images, numbering, finding, thresholds))
        evidence += (measured := list(measure(cases, groupings, settings)))
        mark_exposing([each.result for each in measured], cases, groupings)
        for position, (_, results) in enumerate(rows):
            own = np.flatnonzero(cases.scored & (numbering["file"] == position))
            sizes = cases.size(own).columns
            results += [
                _fact(finding, "threshold", thresholds[position], Level.RUN, **sizes),
                _fact(finding, "images", len(own), Level.RUN, **sizes),
                _fact(finding, "patients", sizes["patients"], Level.RUN, **sizes),
            ]

    headline = [e for e in evidence if e.estimate and e.result.division in HEADLINE]
    results = [each.result for each in headline] if in_brief else judge(evidence, settings)
    further = list(_odds_gaps(headline, settings))
    if is_own_study and len(family.studied) > 1:
        cells = np.column_stack([each.strata(images) for each in family.studied])
        further += [_joint_auc(cases, cells, settings) for cases in findings]
    headline += further
    results += [each.result for each in further]
    if is_own_study and not in_brief:
        for attribute in recorded:
            results += probe_rows(attribute, files, images, findings, settings)
            if is_baseline and attribute.cut is not None:
                results += _described(attribute, images, numbering["patient"])
    for position, repeat in enumerate(repeats(files)):
        of_run = [file for file in files if repeats([file]) == [repeat]]
        rows.append((of_run, [_of_run(each, position) for each in headline]))
    return [*rows, (files, [*results, *_costs(files, Level.METHOD)])], headline


def _odds_gaps(headline: Sequence[Evidence], settings: StatisticsSettings) -> Iterator[Evidence]:
    rates = {(e.result.finding, e.result.attribute, e.result.metric): e for e in headline}
    for finding, name, metric in rates:
        if metric == RATE_GAPS[0]:
            gaps = [rates[finding, name, gap] for gap in RATE_GAPS]
            floor = noise_floor_of_mean(gaps, settings.seed)
            yield mean_of(gaps, metric=ODDS_GAP, noise_floor=floor)


def _joint_auc(cases: Cases, cells: np.ndarray, settings: StatisticsSettings) -> Evidence:
    """The AUC over pairs that are alike in every column of `cells`, where -1 is unknown."""
    metric, strata = metric_of(JOINT_AUC), np.ravel_multi_index(cells.T + 1, cells.max(axis=0) + 2)
    sample = replace(cases.sample, strata=strata)
    runs = cases.by_run(cases.scored & (cells >= 0).all(axis=1))
    size = Size.fewest([cases.size(rows) for rows in runs])
    estimate = cases.estimate(metric, [[Part(rows, sample[rows]) for rows in runs]], [size])
    columns = over_runs(estimate.values[0]) | rests_on([size], metric, settings)
    columns |= intervals_of(estimate, metric.bounds)
    reason = why_empty(cases, metric, size) if np.isnan(columns["value"]) else ""
    return Evidence(Result(cases.finding, ALL, ALL, JOINT_AUC, reason=reason, **columns), estimate)


def _described(attribute: Attribute, images: pd.DataFrame, patients: pd.Series) -> list[Result]:
    """The mean and standard deviation of a column of numbers, over patients."""
    numbers = pd.Series(attribute.numbers(images)).groupby(patients).mean().dropna()
    about: dict[str, Any] = {"division": Division.MAIN, "source": attribute.name}
    return [
        Result(
            ALL_FINDINGS,
            attribute.name,
            ALL,
            name,
            np.nan_to_num(value),
            patients=len(numbers),
            **about,
        )
        for name, value in [(MEAN, numbers.mean()), (DEVIATION, numbers.std())]
    ]


def _fact(finding: str, name: str, value: float | None, level: Level, **columns: Any) -> Result:
    result = Result(finding, ALL, ALL, name, level=level, **columns)
    if value is None or np.isnan(value):
        return replace(result, reason=Reason.NOT_MEASURED if name in COSTS else Reason.NO_THRESHOLD)
    return replace(result, value=value)


def _costs(files: Sequence[Scored], level: Level) -> Iterator[Result]:
    for name in COSTS:
        columns = over_runs(by_run(files, [getattr(file.notes, name) for file in files]))
        yield _fact(ALL_FINDINGS, name, columns.pop("value"), level, **columns)


def _of_run(evidence: Evidence, position: int) -> Result:
    assert evidence.estimate
    pooled, value = evidence.result, evidence.estimate.values[0, position]
    kept = ("division", "source", "too_small", "groups_left_out", *SIZES)
    result = Result(pooled.finding, pooled.attribute, ALL, pooled.metric, value, level=Level.RUN)
    result.reason = pooled.reason if np.isnan(value) else ""
    return replace(result, **{name: getattr(pooled, name) for name in kept})


def _headline(
    evidence: Sequence[Evidence], study: str, settings: StatisticsSettings
) -> dict[Key, Evidence]:
    means = list(means_by_figure(evidence, finding=ALL_FINDINGS))
    for mean in (each.result for each in means if each.result.metric in GAPS):
        gaps = _gaps_in((mean.attribute, mean.metric), evidence)
        mean.noise_floor = noise_floor_of_mean(gaps, settings.seed)
    if study == "head" and (gaps := _gaps_in(HEAD_GAP, means)):
        means.append(mean_of(gaps, **OF_ALL_ATTRIBUTES))
    return {(each.result.attribute, each.result.metric): each for each in means}


def _gaps_in(mean: Key, evidence: Sequence[Evidence]) -> list[Evidence]:
    """What it is the mean of. Over all attributes, that is those large enough to judge, if any."""
    attribute, metric = mean
    gaps = [
        e for e in evidence if e.result.metric in (RATE_GAPS if metric == ODDS_GAP else [metric])
    ]
    if attribute == ALL:
        return [each for each in gaps if not each.result.too_small] or gaps
    return [each for each in gaps if each.result.attribute == attribute]
