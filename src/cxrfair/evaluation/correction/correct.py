"""Fit a correction to a model's scores, and judge it on patients that it was not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from cxrfair.core.attributes import AGE, Attribute
from cxrfair.core.columns import SYNONYMS
from cxrfair.core.errors import UserError
from cxrfair.core.stored import FORMAT_VERSION
from cxrfair.core.tables import name_key
from cxrfair.evaluation.audit_settings import AuditSettings
from cxrfair.evaluation.cases import is_flag
from cxrfair.evaluation.correction.before_after import before_and_after
from cxrfair.evaluation.correction.fitting import Errors, Goal, fit_moving_threshold
from cxrfair.evaluation.correction.stored import CorrectedFinding, Correction
from cxrfair.evaluation.correction.threshold import (
    TOPS,
    MovingThreshold,
    ScoreScale,
    logits_of,
    scale_of,
)
from cxrfair.evaluation.disclosure import FEWEST
from cxrfair.evaluation.mistakes import means_health
from cxrfair.evaluation.reading.predictions import Predictions
from cxrfair.evaluation.reading.read import Tables, read_predictions
from cxrfair.evaluation.reading.sources import TableLike
from cxrfair.evaluation.table import Reason
from cxrfair.evaluation.threads import on_one_thread
from cxrfair.evaluation.thresholds import Decided, decide
from cxrfair.evaluation.unjudged import lopsided_join

MAX_GROUPS_IN_ALL = 100
OWN_THRESHOLD = (Reason.GIVEN, Reason.STORED, Reason.OWN_DECISIONS)
"""A model that already decides keeps its sensitivity."""
FOR_HEALTH: dict[Errors, Errors] = {
    "false-alarms": "misses",
    "misses": "false-alarms",
    "both": "both",
}
"""To miss `No Finding` is a false alarm."""

ONLY_FLAGS = "the model gives only yes or no"
TOO_FEW = f"under {FEWEST} patients to fit on have it, or lack it"
NONE_FOUND = "its threshold finds no case"
NONE_TO_JUDGE = "no test row has a label and a score"


class CorrectSettings(AuditSettings):
    by: list[str] = Field(min_length=1)
    """The attributes that thresholds move with."""

    equalise: Errors = "false-alarms"
    strength: float = Field(default=1, gt=0, le=1)


@dataclass(frozen=True)
class Corrected:
    correction: Correction
    settings: CorrectSettings
    by: list[str]
    judged: Predictions
    by_folds: bool
    """Or else it was fitted on the validation rows."""
    table: pd.DataFrame
    """See `before_and_after`."""
    left_out: dict[str, str]
    """The findings that were not corrected, and why."""
    lopsided: list[str]
    """The attributes by which one group lost far more images in the join."""


@on_one_thread
def run_correction(scores: TableLike, settings: CorrectSettings, labels: Tables = ()) -> Corrected:
    # Naming age among the attributes would have it read as bands.
    named = [name for name in settings.by if not _means(name, AGE.name)]
    reading = settings.model_copy(update={"attributes": [*named, *settings.attributes]})
    judged, validation = read_predictions(scores, labels, reading).divided()
    by_folds = validation.images.empty
    known = judged if by_folds else validation
    by = _moving_with(known, settings)
    scale = _scale([judged, validation], settings)
    before = decide(judged, validation, settings)[0]
    on_known = before if by_folds else decide(validation, validation, settings)[0]

    findings, after, left_out = {}, {}, {}
    for finding, own in judged.models[0].scores.items():
        fitter = _Fitter(known, finding, by, scale, on_known[finding], settings)
        is_judged = (~np.isnan(own + judged.labels[finding])).any()
        if reason := fitter.obstacle() or ("" if is_judged else NONE_TO_JUDGE):
            left_out[finding] = reason
            continue
        findings[finding] = CorrectedFinding(threshold=fitter.fit(), quartiles=fitter.quartiles())
        if by_folds:
            after[finding] = fitter.decisions_by_folds()
        else:
            after[finding] = findings[finding].threshold.decisions(own, judged.images)
    if not findings:
        reasons = "; ".join(f"{name}: {why}" for name, why in list(left_out.items())[:5])
        hint = "" if by_folds else " To fit on the test rows by folds, drop the split column."
        raise UserError(f"Nothing in {judged.files[0].name} can be corrected. {reasons}.{hint}")
    correction = Correction(
        format_version=FORMAT_VERSION,
        equalise=settings.equalise,
        synthetic=judged.models[0].synthetic,
        findings=findings,
    )
    names = [each.name for each in by]
    table = before_and_after(judged, before, after, names, settings)
    lopsided = lopsided_join(judged, judged.attributes(settings.old_age))
    return Corrected(correction, settings, names, judged, by_folds, table, left_out, lopsided)


def _means(given: str, ours: str) -> bool:
    return name_key(given) in map(name_key, [ours, *SYNONYMS.get(ours, ())])


def _moving_with(known: Predictions, settings: CorrectSettings) -> list[Attribute]:
    recorded, by = known.attributes(settings.old_age), []
    for name in settings.by:
        found = [each for each in recorded if name_key(each.name) == name_key(name)]
        found += [each for each in recorded if _means(name, each.name)]
        if not found:
            raise UserError(
                f"Cannot correct by '{name}': no image to fit on has a value for it. Add a file "
                f'that has it with --labels, or name its column with --column "{name}=NAME".'
            )
        by.append(found[0])
    if (groups := sum(len(each.groups) for each in set(by))) > MAX_GROUPS_IN_ALL:
        raise UserError(
            f"The attributes of --by have {groups} groups in all, and the limit is "
            f"{MAX_GROUPS_IN_ALL}. Name fewer, or merge some groups."
        )
    return list(dict.fromkeys(by))


def _scale(parts: Sequence[Predictions], settings: CorrectSettings) -> ScoreScale:
    """One for the whole model, since a rare finding's percentages may all lie under 1."""
    found = scale_of(np.concatenate([s for part in parts for s in part.models[0].scores.values()]))
    if settings.scale == "auto":
        return found
    if settings.scale == "logit":
        return "unbounded"
    if TOPS.get(found, np.inf) > TOPS[settings.scale]:
        raise UserError(
            f"Some scores of {parts[0].files[0].name} are not between 0 and "
            f"{TOPS[settings.scale]:g}, as the scale '{settings.scale}' has them. Name another."
        )
    return settings.scale


class _Fitter:
    """Fits one finding's threshold on all the `known` images, or on some."""

    def __init__(
        self,
        known: Predictions,
        finding: str,
        by: Sequence[Attribute],
        scale: ScoreScale,
        before: Decided,
        settings: CorrectSettings,
    ) -> None:
        self.known, self.by, self.scale, self.settings = known, by, scale, settings
        self.labels, self.scores = known.labels[finding], known.models[0].scores[finding]
        self.usable, self.before = ~np.isnan(self.labels + self.scores), before
        self.means_health = means_health(finding)
        self.equalise = FOR_HEALTH[settings.equalise] if self.means_health else settings.equalise

    def obstacle(self) -> str:
        patients = self.known.images["patient_id"]
        if min(patients[self.usable & (self.labels == y)].nunique() for y in (0, 1)) < FEWEST:
            return TOO_FEW
        if is_flag(self.scores):
            return ONLY_FLAGS
        return NONE_FOUND if self._sensitivity(self.usable) == 0 else ""

    def fit(self, among: NDArray | bool = True) -> MovingThreshold:
        rows = self.usable & among
        goal = Goal(
            self.equalise, self._sensitivity(rows), self.settings.strength, self.means_health
        )
        images, labels, scores = self.known.images[rows], self.labels[rows], self.scores[rows]
        return fit_moving_threshold(images, labels, scores, self.by, goal, scale=self.scale)

    def decisions_by_folds(self) -> NDArray:
        decisions = np.full(len(self.scores), np.nan)
        for fold in np.unique(self.known.folds):
            own = self.known.folds == fold
            decisions[own] = self.fit(~own).decisions(self.scores[own], self.known.images[own])
        return decisions

    def quartiles(self) -> tuple[float, float]:
        """Rounded outward, so that they are nobody's scores and keep their ties between them."""
        low, high = 10 * np.quantile(logits_of(self.scores[self.usable], self.scale), [0.25, 0.75])
        return np.floor(low) / 10, np.ceil(high) / 10

    def _sensitivity(self, rows: NDArray) -> float | None:
        if self.before.origin not in OWN_THRESHOLD:
            return self.settings.sensitivity
        ill = int(not self.means_health)
        found = self.before.decisions[rows & (self.labels == ill)]
        found = found if ill else 1 - found
        return 0 if np.isnan(found).all() else float(np.nanmean(found))
