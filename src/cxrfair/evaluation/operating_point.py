"""The head paper's Table 5: error rates by group, at one threshold for a subpopulation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cxrfair.config.head_study import OperatingPointSettings
from cxrfair.config.statistics import StatisticsSettings
from cxrfair.core.attributes import group_columns
from cxrfair.core.columns import VALIDATION, label_column, score_column
from cxrfair.core.errors import UserError
from cxrfair.core.stored import read_frame, write_frame
from cxrfair.evaluation.disclosure import mark_exposing
from cxrfair.evaluation.evidence import INTERVALS, Evidence, estimates_of, fewest_of, over_runs
from cxrfair.evaluation.family import FamilyPredictions, Scored, labelled
from cxrfair.evaluation.group_rows import Groups
from cxrfair.evaluation.groupings import Grouping, grouping_by
from cxrfair.evaluation.keys import RunKeys
from cxrfair.evaluation.table import ALL, Division, Level, OperatingPointNotes, Reason, Result
from cxrfair.metrics.ranking import threshold_for_recall

USUAL_FINDING = "Pleural Effusion"


def write_operating_point(
    *,
    predictions: list[Path],
    runs: list[RunKeys],
    settings: OperatingPointSettings,
    statistics: StatisticsSettings,
    operating_point: Path,
) -> None:
    family = FamilyPredictions(predictions, runs, statistics)
    findings = family.findings
    finding = settings.finding or (USUAL_FINDING if USUAL_FINDING in findings else findings[0])
    if finding not in findings:
        raise UserError(f"finding_rule left out {finding}. Set operating_point.finding to another.")

    def among(images: pd.DataFrame) -> np.ndarray:
        groups = group_columns(images, family.attributes).reindex(columns=list(settings.among))
        return (groups == list(settings.among.values())).all(axis=1).to_numpy()

    # The paper's gaps span every group, however small.
    every_group = statistics.model_copy(update={"min_patients": 0})
    rows: list[tuple[Sequence[Scored], list[Result]]] = []
    for method in dict.fromkeys(keys.method for keys in runs):
        files, thresholds = [file for file in family.files if file.keys.method == method], []
        for file in files:
            images = read_frame(file.path)
            positive = (images["split"] == VALIDATION) & (images[label_column(finding)] == 1)
            chosen = images[among(images) & positive]
            thresholds.append(threshold_for_recall(chosen[score_column(finding)], settings.recall))
            result = Result(finding, ALL, ALL, "threshold", thresholds[-1], level=Level.RUN)
            result.patients = result.positive_patients = chosen["patient_id"].nunique()
            rows.append(
                ([file], [replace(result, reason="" if len(chosen) else Reason.NO_POSITIVES)])
            )

        images, numbering = family.stacked(files)
        cases = family.cases(images, numbering, finding, thresholds)
        for attribute in family.attributes:
            if attribute.name == settings.by and attribute.is_recorded(images[among(images)]):
                grouping = grouping_by(images, attribute, among(images))
                groups = Groups(cases, grouping, every_group, cases.scored)
                found = [each for name in ("fnr", "tpr", "fpr") for each in groups.evidence(name)]
                results = [each.result for each in [*groups.counts(), *found]]
                # The study's own tables give the size of this whole.
                whole = Grouping(ALL, Division.NONE, (ALL,), np.where(among(images), 0, -1))
                mark_exposing(results, cases, [whole, grouping])
                rows.append((files, [*results, _equalised_odds_gap(found)]))
    about = {"attributes": family.attributes, "fingerprint": family.fingerprint}
    point = settings.model_dump() | {"finding": finding}
    notes = OperatingPointNotes(studied=(settings.by,), **about, **point)
    write_frame(labelled(rows), operating_point, notes)


def _equalised_odds_gap(evidence: Sequence[Evidence]) -> Result:
    """The larger of the TPR gap and the FPR gap, in each run."""
    gaps = [each for each in evidence if each.result.metric in ("tpr_gap", "fpr_gap")]
    tpr, fpr = (each.result for each in gaps)
    columns = over_runs(estimates_of(gaps).values.max(axis=0)) | fewest_of([tpr, fpr])
    beyond = columns["value"] - max(tpr.value, fpr.value)
    for name in INTERVALS:
        end = np.maximum(getattr(tpr, name), getattr(fpr, name))
        columns[name] = np.minimum(end + beyond, 1) if name.endswith("high") else end
    columns |= {"reason": tpr.reason or fpr.reason, "lowest_group": "", "highest_group": ""}
    return replace(tpr, metric="equalised_odds_gap", **columns)
