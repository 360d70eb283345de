"""Audit any models from tables of their predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cxrfair.core.attributes import AGE, RACE, SEX, Attribute
from cxrfair.core.columns import TEST, TRAIN, VALIDATION
from cxrfair.core.errors import UserError
from cxrfair.evaluation.across_thresholds import across_thresholds
from cxrfair.evaluation.audit_settings import AuditSettings
from cxrfair.evaluation.cases import Cases
from cxrfair.evaluation.disclosure import mark_exposing
from cxrfair.evaluation.evidence import Evidence
from cxrfair.evaluation.groupings import Grouping, groupings_of
from cxrfair.evaluation.harms import harms
from cxrfair.evaluation.model_comparison import Contender, compare_models
from cxrfair.evaluation.over_time import Periods, judge_changes, over_time
from cxrfair.evaluation.period_disclosure import PeriodDisclosure
from cxrfair.evaluation.published import published
from cxrfair.evaluation.reading.predictions import ModelOutput, Predictions
from cxrfair.evaluation.reading.read import Tables, read_predictions
from cxrfair.evaluation.table import ALL, Reason, Result, table_of
from cxrfair.evaluation.threads import on_one_thread
from cxrfair.evaluation.thresholds import Decided, decide
from cxrfair.evaluation.underdiagnosis import underdiagnosis
from cxrfair.evaluation.unjudged import unevenly_unmatched, unevenly_unread
from cxrfair.evaluation.verdicts import judge, measure


@dataclass
class Audit:
    """The statistics, and what became of the rows on the way to them."""

    settings: AuditSettings
    predictions: Predictions
    """The judged images."""
    synthetic: bool
    table: pd.DataFrame
    attributes: list[Attribute]
    splits: dict[str, int]
    missing: dict[str, int]
    """Judged rows without a value, by column."""
    shared_patients: dict[str, int]
    """Judged patients who are in another split too."""
    unpaired: list[str]


def audit(
    frame: Tables | Mapping[str, pd.DataFrame],
    *,
    labels: Tables = (),
    **options: Any,
) -> pd.DataFrame:
    """Return each group's metrics and the gaps, with intervals, noise floors and p-values.

    Args:
        frame: A model's scores, as a data frame or a file. For several models, a list of those,
            or a mapping from their names.
        labels: Data frames or files to join on the image or the patient, with whatever the scores
            lack of the labels, `patient_id`, `age`, `sex` and `race`.
        threshold: Positive means `score >= threshold`; one for all, or a mapping from findings
            or models. The default is the model's own, or else Youden's J on other patients.
        sensitivity: Choose thresholds that catch this share of cases, on other patients.
        columns: The tables' own names for ours, such as `{"label": "truth"}`.
        attributes: Further columns whose groups are compared.
        scale: What the scores are. Calibration needs it, unless they are probabilities.
        uncertain: What a label of -1 counts as: `negative`, `positive` or `unread`.
        blank: What a blank label counts as: `unread` or `negative`.
        date_order: `day-first` or `month-first`, for dates such as 01/02/2024.
        **options: Also any field of `StatisticsSettings`, such as `old_age` or `adjust_for`.
    """
    if isinstance(frame, Mapping):
        options["model_names"], frame = list(frame), list(frame.values())
    settings = AuditSettings.checked(**{k: v for k, v in options.items() if v is not None})
    return published(run_audit(frame, settings, labels).table, settings.min_patients)


@on_one_thread
def run_audit(scores: Tables, settings: AuditSettings, labels: Tables = ()) -> Audit:
    everyone = read_predictions(scores, labels, settings)
    settings = settings.model_copy(update={"adjust_for": everyone.covariate})
    judged, validation = everyone.divided()
    decided = decide(judged, validation, settings)
    attributes = judged.attributes(settings.old_age)
    groupings = groupings_of(judged.images, attributes, settings)
    periods = None if judged.dates is None else Periods.of(pd.Series(judged.dates))
    unmatched = list(unevenly_unmatched(judged, attributes))
    tables, cases = [], []
    for model, own in zip(judged.models, decided, strict=True):
        cases.append(cases_of(judged, model, own, settings))
        results = [row for finding in own for row in _facts(judged, finding, own[finding])]
        lost = [row for row in unmatched if row.finding in own]
        results += _judged(list(cases[-1].values()), lost, groupings, periods, settings)
        tables.append(_table_of_model(results, judged, model))
    if len(judged.models) > 1:
        tables.append(_compared(judged, cases, decided, groupings, settings))
    columns = list(dict.fromkeys([AGE.name, SEX.name, RACE.name, *judged.groups]))
    missing = judged.images.reindex(columns=columns).isna().sum().to_dict()
    seen = everyone.images["patient_id"].where(everyone.of_test_patients())
    return Audit(
        settings,
        judged,
        any(model.synthetic for model in judged.models),
        pd.concat(tables, ignore_index=True),
        attributes,
        splits={s: int(everyone.in_split(s).sum()) for s in (TRAIN, VALIDATION, TEST)},
        missing=missing | {"patient_id": int((~judged.has_patient_id).sum())},
        shared_patients={s: seen[everyone.in_split(s)].nunique() for s in (TRAIN, VALIDATION)},
        unpaired=judged.unpaired,
    )


def cases_of(
    judged: Predictions, model: ModelOutput, decided: dict[str, Decided], settings: AuditSettings
) -> dict[str, Cases]:
    patients, known = pd.factorize(judged.images["patient_id"], sort=True)
    numbering = pd.DataFrame(
        {"patient": patients, "image": range(len(patients)), "run": 0, "fold": 0}
    )
    found = {}
    for finding, scores in model.scores.items():
        found[finding] = Cases.of(
            finding,
            numbering,
            judged.labels[finding],
            scores,
            decisions=decided[finding].decisions,
            patient_count=len(known),
            scale=settings.scale,
            only_flags=decided[finding].origin is Reason.OWN_FLAGS,
        )
        if not found[finding].scored.any():
            raise UserError(
                f"{model.name} has no test row with both a label and a score for '{finding}'. "
                "Fill those columns in, or remove them."
            )
    return found


def _judged(
    findings: Sequence[Cases],
    unmatched: Sequence[Result],
    groupings: Sequence[Grouping],
    periods: Periods | None,
    settings: AuditSettings,
) -> list[Result]:
    """All the figures of one model, with their verdicts."""
    evidence: list[Evidence] = []
    elsewhere: list[Result] = []
    for cases in findings:
        # An audit averages nothing, so it need not keep the patients' influences.
        measured = [Evidence(e.result, test=e.test) for e in measure(cases, groupings, settings)]
        results = [each.result for each in measured]
        mark_exposing(results, cases, groupings, may_tie=True)
        elsewhere += across_thresholds(cases, groupings, results)
        evidence += [*measured, *map(Evidence, unevenly_unread(cases, groupings))]
    evidence += map(Evidence, unmatched)
    if periods:
        evidence += map(Evidence, _by_period(findings, groupings, periods, settings))
    evidence += underdiagnosis(findings, groupings, settings)
    results = judge(evidence, settings)
    return [*results, *harms(results), *elsewhere]


def _by_period(
    findings: Sequence[Cases],
    groupings: Sequence[Grouping],
    periods: Periods,
    settings: AuditSettings,
) -> Iterator[Result]:
    disclosure, changes = PeriodDisclosure(groupings, periods), []
    for cases in findings:
        rates, own_changes = over_time(cases, groupings, periods, settings)
        disclosure.mark(rates, cases)
        changes += own_changes
        yield from rates
    yield from judge_changes(changes, settings)


def _compared(
    judged: Predictions,
    cases: Sequence[Mapping[str, Cases]],
    decided: Sequence[Mapping[str, Decided]],
    groupings: Sequence[Grouping],
    settings: AuditSettings,
) -> pd.DataFrame:
    """On the findings that all the models score."""
    own_rule = (Reason.OWN_FLAGS, Reason.OWN_DECISIONS)
    findings = [
        [
            Contender(model.name, own[finding], decisions[finding].origin in own_rule)
            for model, own, decisions in zip(judged.models, cases, decided, strict=True)
        ]
        for finding in judged.findings
        if all(finding in own for own in cases)
    ]
    rows = list(compare_models(findings, groupings, settings))
    models = pd.Series([model for model, _ in rows], dtype=str)
    return table_of(row for _, row in rows).assign(model=models)


def _table_of_model(results: list[Result], judged: Predictions, model: ModelOutput) -> pd.DataFrame:
    table = table_of(results).assign(model=model.name)
    if not judged.has_patient_id.all():
        table.loc[table["metric"] == "patients", "reason"] = Reason.ROWS_AS_PATIENTS
    if model.synthetic:
        table.loc[table["metric"] == "images", "reason"] = Reason.SYNTHETIC
    return table


def _facts(judged: Predictions, finding: str, decided: Decided) -> Iterator[Result]:
    written = judged.written_labels[finding]
    unread = np.isnan(written) & np.isnan(judged.labels[finding])
    yield Result(finding, ALL, ALL, "threshold", decided.threshold, reason=decided.origin)
    yield Result(finding, ALL, ALL, "unread", unread.sum())
    yield Result(finding, ALL, ALL, "uncertain", (written == -1).sum())
