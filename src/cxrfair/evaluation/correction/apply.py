"""Decide on new images with a stored correction."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrfair.core.attributes import AGE
from cxrfair.core.errors import UserError
from cxrfair.core.values import translate
from cxrfair.evaluation.audit_settings import AuditSettings
from cxrfair.evaluation.cases import is_flag
from cxrfair.evaluation.correction.stored import Correction
from cxrfair.evaluation.correction.threshold import TOPS, ScoreScale, logits_of, scale_of
from cxrfair.evaluation.disclosure import FEWEST
from cxrfair.evaluation.reading.predictions import Predictions
from cxrfair.evaluation.reading.read import Tables, read_scores

SCALES: dict[ScoreScale, str] = {
    "probability": "probabilities from 0 to 1",
    "percent": "scores from 0 to 100",
    "unbounded": "logits or other unbounded scores",
}
# A quarter of the scores are expected beyond each quartile. In so many, to find none is no chance.
ENOUGH_SCORES = 30
SHIFTED_SHARE = 0.6


@dataclass(frozen=True)
class Applied:
    read: Predictions
    decisions: dict[str, NDArray]
    """For each row of the scores file: 1, 0, or NaN without a score."""
    notes: list[str]
    """For the console. They quote cells."""


def apply_correction(
    correction: Correction, scores: Path, labels: Tables, settings: AuditSettings
) -> Applied:
    first = correction.first
    settings = settings.model_copy(update={"attributes": list(first.groups)})
    needs_age = AGE.name in [*first.curves, *first.groups]
    read = read_scores(scores, labels, settings, list(correction.findings), needs_age=needs_age)
    model = read.models[0]
    scored = {
        finding: own
        for finding, own in model.scores.items()
        if own is not model.decisions.get(finding) and not np.isnan(own).all()
    }
    if not scored:
        example = next(iter(correction.findings))
        raise UserError(
            f"{scores} has no scores for '{example}' or any other finding that was corrected. "
            f'Name their columns like --column "{example}_score=NAME".'
        )
    for name in (name for name in first.curves if name not in read.images):
        raise UserError(
            f"The thresholds move with {name}, which {scores} does not have. Add a file that has "
            f"it with --labels, or name its column with --column {name}=NAME."
        )
    images = read.images.copy()
    thresholds = {finding: correction.findings[finding].threshold for finding in scored}
    for name in first.groups:
        groups = {group: group for each in thresholds.values() for group in each.groups[name]}
        images[name] = translate(images[name], groups)

    notes = [remark.text for remark in read.remarks]
    if correction.synthetic and not model.synthetic:
        notes.append(
            "This correction was fitted on synthetic data. It says nothing about patients."
        )
    if absent := [finding for finding in correction.findings if finding not in scored]:
        notes.append(f"No scores, and so no decisions, for {', '.join(absent)}.")
    notes += _on_the_scale(correction, scored, scores)
    notes += _on_the_attributes(correction, scored, images, scores)
    unscored = np.isnan(list(scored.values()))
    if count := (unscored.all(axis=0) if read.is_long else unscored.any(axis=0)).sum():
        notes.append(f"Rows with a blank decision, for lack of a score or a correction: {count:,}.")
    decisions = {name: each.decisions(scored[name], images) for name, each in thresholds.items()}
    return Applied(read, decisions, notes)


def _on_the_scale(
    correction: Correction, scored: Mapping[str, NDArray], file: Path
) -> Iterator[str]:
    """Refuse scores that are plainly on another scale, and remark on those that may be."""
    fitted = correction.first.scale
    beyond = {}
    for finding, scores in scored.items():
        logits = logits_of(scores[~np.isnan(scores)], fitted)
        low, high = correction.findings[finding].quartiles
        beyond[finding] = np.c_[logits < low, logits > high]
    every, sides = np.concatenate(list(scored.values())), np.vstack(list(beyond.values()))
    top, fitted_top = TOPS.get(scale_of(every), np.inf), TOPS.get(fitted, np.inf)
    is_squeezed = top < fitted_top and not sides.any(axis=0).all()
    facts = (
        f"The correction was fitted on {SCALES[fitted]}, but the scores of {file} run from "
        f"{np.nanmin(every):g} to {np.nanmax(every):g}"
    )
    if len(sides) >= ENOUGH_SCORES and is_flag(every):
        raise UserError(f"{facts}, with nothing between. Give the scores, not decisions.")
    if top > fitted_top or (is_squeezed and len(sides) >= ENOUGH_SCORES):
        raise UserError(f"{facts}. Convert them, or run `cxrfair correct` on scores like these.")
    if is_squeezed:
        yield f"{facts}. Check that they are on the same scale."
    shifted = [
        finding
        for finding, own in beyond.items()
        if len(own) >= ENOUGH_SCORES and own.mean(axis=0).max() > SHIFTED_SHARE
    ]
    if shifted:
        yield (
            f"The scores for {', '.join(shifted)} lie far from those that the correction was "
            "fitted on. If the model or the kind of patients has changed, fit it again."
        )


def _on_the_attributes(
    correction: Correction, scored: Mapping[str, NDArray], images: pd.DataFrame, file: Path
) -> Iterator[str]:
    """Count the rows with a missing or unseen value. If most are unseen, the codes have changed."""
    used = [(correction.findings[name].threshold, ~np.isnan(own)) for name, own in scored.items()]
    rule = "They get the average offset, which is 0."
    for name in [*correction.first.curves, *correction.first.groups]:
        cells = images[name]
        if blanks := cells.isna().sum():
            yield f"Rows with no {name}: {blanks:,} of {len(cells):,}. {rule}"
        if name in correction.first.curves:
            ends = [(each.curves[name].at, rows) for each, rows in used]
            held = np.any(
                [rows & ((cells < at[0]) | (cells > at[-1])) for at, rows in ends], axis=0
            )
            if held.any():
                yield (
                    f"Rows beyond the fitted range of {name}: {held.sum():,} of {len(cells):,}. "
                    "They get the offset at its nearer end."
                )
            continue
        unlisted = [rows & ~cells.isin(list(each.groups[name])) for each, rows in used]
        if len(unseen := cells[np.any(unlisted, axis=0)].dropna()):
            sizes = images["patient_id"].groupby(unseen).nunique().sort_values(ascending=False)
            common = ", ".join(repr(each[:40]) for each in sizes.index[sizes >= FEWEST][:3])
            facts = (
                f"Rows whose {name} was unseen or too rare in the fit"
                f"{f', such as {common}' if common else ''}: {len(unseen):,} of {len(cells):,}."
            )
            known = list(used[0][0].groups[name])
            if known and len(unseen) >= max(ENOUGH_SCORES, cells.count() / 2):
                raise UserError(
                    f"{file}: {facts} Spell them as the correction does ({', '.join(known[:5])}), "
                    "or fit it again. To give them the average offset, blank those cells."
                )
            yield f"{facts} {rule}"
