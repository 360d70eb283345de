"""ROC and reliability curves by group, in steps that each rest on many patients."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cxrfair.core.columns import label_column, score_column
from cxrfair.core.stored import write_frame
from cxrfair.evaluation.cases import count_distinct
from cxrfair.evaluation.disclosure import FEWEST
from cxrfair.evaluation.family import FamilyPredictions, run_columns

MAX_STEPS = 10
_COLUMNS = ["finding", "attribute", "group", "tpr", "fpr", "predicted", "observed"]
_COLUMNS += ["positive_patients", "negative_patients"]


def write_group_curves(families: Sequence[FamilyPredictions], path: Path) -> None:
    """A row for each step down the scores, by each studied attribute.

    `tpr` and `fpr` are the rates if this step and those above are flagged. `predicted` and
    `observed` are the step's own risks, and the counts its own patients.
    """
    parts = [
        (files, list(_of_method(family, *family.stacked(files))))
        for family in families
        for files in family.by_method()
        if files[0].keys.role != "sweep point"
    ]
    steps = pd.DataFrame([step for _, steps in parts for step in steps], columns=_COLUMNS)
    write_frame(pd.concat([run_columns(parts), steps], axis=1), path)


def _of_method(
    family: FamilyPredictions, images: pd.DataFrame, numbering: pd.DataFrame
) -> Iterator[tuple]:
    for finding in family.findings:
        labels, scores = images[label_column(finding)].astype(float), images[score_column(finding)]
        # Folds and seeds score on scales of their own, so their ranks are pooled.
        ranks = scores.where(labels.notna()).groupby(numbering["file"]).rank(pct=True)
        risks = scores if scores.dropna().between(0, 1).all() else np.nan
        cases = numbering[["patient"]].assign(label=labels, rank=ranks, risk=risks)
        for attribute in family.studied:
            members = attribute.members(images).where(ranks.notna())
            for group in attribute.groups:
                for step in _steps(cases[members == group]):
                    yield finding, attribute.name, group, *step


def _steps(cases: pd.DataFrame) -> Iterator[tuple]:
    """Each has an equal share of the positives. One with too few patients joins the next."""
    patient = cases["patient"].to_numpy()
    label, rank, risk = cases[["label", "rank", "risk"]].to_numpy(float).T

    def patients(chosen: np.ndarray) -> list[int]:
        return [count_distinct(patient[chosen & (label == each)]) for each in (1, 0)]

    if min(patients(np.isfinite(rank))) < FEWEST:
        return
    cuts = np.quantile(rank[label == 1], np.linspace(1, 0, MAX_STEPS + 1)[1:-1])
    top = np.inf
    for cut in [*cuts, -np.inf]:
        flagged = rank >= cut
        step = flagged & (rank < top)
        sizes = patients(step)
        if min(sizes) >= FEWEST and (flagged.all() or min(patients(~flagged)) >= FEWEST):
            rates = (flagged[label == each].mean() for each in (1, 0))
            yield *rates, risk[step].mean(), label[step].mean(), *sizes
            top = cut
