"""Patients whom no gap covers: a group too small to judge, those in no group, and the lost.

They cannot clear a model, but overwhelming evidence among them keeps it from being cleared.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betaincinv

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.core.attributes import Attribute
from cxrfair.core.values import translate
from cxrfair.data.exclusions import lopsided_losses
from cxrfair.evaluation.cases import Cases
from cxrfair.evaluation.groupings import Grouping
from cxrfair.evaluation.reading.predictions import Predictions
from cxrfair.evaluation.table import ALL, UNGROUPED, Division, Reason, Result
from cxrfair.metrics.registry import METRICS, Need

CHANCE = 0.001


def far_worse(cases: Cases, grouping: Grouping, settings: StatisticsSettings) -> Iterator[Result]:
    """The figures in which such patients fare worse than all others by more than the margin."""
    sample, names = cases.sample, [*grouping.groups, UNGROUPED]
    harms = {
        "tpr": 1 - sample.decisions,
        "fpr": sample.decisions,
        "shift_pos": 1 - sample.percentiles,
        "shift_neg": sample.percentiles,
        "unscored_share_pos": ~cases.scored,
        "unscored_share_neg": ~cases.scored,
    }
    for name, harm in harms.items():
        metric = METRICS[name]
        used = cases.labelled if metric.needs is Need.UNSCORED else cases.scored
        used = used & (sample.labels == metric.labels[0])
        if name not in grouping.metrics or metric.needs in cases.lacking or not harm[used].any():
            continue
        for code in np.flatnonzero(np.bincount(grouping.codes[used] + 1)) - 1:
            inside, others = (
                used & side for side in (grouping.codes == code, grouping.codes != code)
            )
            patients = cases.count_patients(inside)
            if (
                (code >= 0 and patients >= settings.min_patients)
                or patients < 2
                or not others.any()
            ):
                continue
            own = _at_least(harm[inside], cases.patients[inside], CHANCE / len(names))
            usual = 1 - _at_least(1 - harm[others], cases.patients[others], CHANCE)
            if own - usual > settings.margin:
                reason = Reason.SMALL_GROUP_WORSE if code >= 0 else Reason.UNGROUPED_WORSE
                row = Result(cases.finding, grouping.name, names[code], name, reason=reason)
                row.division, row.source, row.patients = grouping.division, grouping.name, patients
                yield row


def unevenly_unread(cases: Cases, groupings: Sequence[Grouping]) -> Iterator[Result]:
    """The count of images without a label, for a group that has far more than its share."""
    images = pd.DataFrame({"patient": cases.patients, "lost": ~cases.labelled})
    for grouping in groupings:
        if grouping.division is Division.MAIN and grouping.attribute:
            codes = pd.Series(grouping.codes).where(grouping.codes >= 0)
            if any(lopsided_losses(images, grouping.attribute, codes)):
                beyond = images["lost"] - images["lost"][codes.notna()].mean()
                code = int(beyond.groupby(codes).sum().idxmax())
                lost = images["patient"][images["lost"] & (codes == code)]
                row = Result(
                    cases.finding, grouping.name, grouping.groups[code], "unread", len(lost)
                )
                row.division, row.source = grouping.division, grouping.name
                yield replace(row, reason=Reason.UNEVENLY_UNREAD, patients=lost.nunique())


def unevenly_unmatched(judged: Predictions, attributes: Sequence[Attribute]) -> Iterator[Result]:
    """A row for each finding, and each attribute of `lopsided_join`."""
    for name in lopsided_join(judged, attributes):
        for finding in judged.findings:
            row = Result(finding, name, ALL, "unmatched", source=name)
            yield replace(row, division=Division.MAIN, reason=Reason.UNEVENLY_UNMATCHED)


def lopsided_join(judged: Predictions, attributes: Sequence[Attribute]) -> list[str]:
    """The attributes by which one group lost far more images in the join."""
    return [
        attribute.name
        for attribute in attributes
        if any(_is_lopsided(judged.images, lost, attribute) for lost in judged.unmatched)
    ]


def _is_lopsided(kept: pd.DataFrame, lost: pd.DataFrame, attribute: Attribute) -> bool:
    if attribute.name not in lost:
        return False
    if attribute.continuous:
        groups = attribute.members(lost)
    else:  # A group may be lost altogether.
        groups = translate(lost[attribute.name], {each: each for each in attribute.groups})
    # The two tables number their patients apart.
    patients = np.r_[2 * kept["patient_id"], 2 * lost["patient_id"] + 1]
    images = pd.DataFrame({"patient": patients, "lost": patients % 2 == 1})
    groups = pd.concat([attribute.members(kept), groups], ignore_index=True)
    return any(lopsided_losses(images, attribute, groups))


def _at_least(shares: NDArray, patients: NDArray, chance: float) -> float:
    """Clopper and Pearson's lower bound, as if all of a patient's images said the same."""
    films = np.bincount(patients)
    count = films.sum() ** 2 / (films @ films)
    hits = count * shares.mean()
    return float(betaincinv(hits, count - hits + 1, chance)) if hits else 0
