"""What an audit could not judge, and what may bias it."""

from collections.abc import Iterator, Sequence
from math import isnan

from cxrfair.core.columns import TEST, TRAIN, VALIDATION
from cxrfair.evaluation.audit_settings import AuditSettings
from cxrfair.evaluation.reading.headers import SINGLE_FINDING
from cxrfair.evaluation.table import ALL, Division, Reason, select
from cxrfair.reporting.gate.audit import ScreenedAudit, ScreenedFile
from cxrfair.reporting.gate.rules import FEWEST, HIDDEN
from cxrfair.reporting.html import sentences
from cxrfair.reporting.html.audited_model import AuditedModel
from cxrfair.reporting.html.finding import Finding
from cxrfair.reporting.numbers import capitalised, first_few, listed, several

# A threshold that flags less than this share of images, or clears less, is probably a mistake.
_ODD_SHARE = 0.005
_FATES = {
    "duplicate": "repeated",
    "conflicting": "that contradict each other",
    "unmatched": "without a match",
}
_AS_PATIENTS = (
    "patient id, so each such row was taken as a patient. If patients have several images, the "
    "intervals are too narrow, and chance can pass for a disparity."
)


def warnings(audit: ScreenedAudit, models: Sequence[AuditedModel]) -> Iterator[str]:
    if audit.often_unread:
        yield f"{_unread(audit)} If a blank means that the finding is absent, use --blank negative."
    if audit.unevenly_unread:
        name, attribute = audit.unevenly_unread[0]
        finding = next(each for model in models for each in model.findings if each.name == name)
        rows = (row for row in finding.of(attribute) if row.metric == "unread")
        where = next((sentences.patients(finding, row) for row in rows), "one group")
        others = len(audit.unevenly_unread) - 1
        yield (
            f"By {attribute}, labels{_for([name])} are missing much more often in {where} than in "
            "the others. Those rows are left out, which may hide a gap or make one."
            + (
                f" So it is for {several(others, 'other pair')} of finding and attribute."
                if others
                else ""
            )
        )
    uneven = select(audit.statistics.rows, metric="unmatched", reason=Reason.UNEVENLY_UNMATCHED)
    if names := list(uneven["attribute"].unique()):
        yield (
            f"By {first_few(names, 3)}, {Reason.UNEVENLY_UNMATCHED}. They are left out, which may "
            "hide a gap or make one. If the model failed on them, add them with blank scores."
        )
    elif lost := [file.title for file in audit.files[: len(models)] if file.lost_many]:
        yield f"{first_few(lost, 2)}: many rows were lost in the join, which may bias the result."
    if "patient_id" in audit.never_recorded:
        yield f"No row has a {_AS_PATIENTS}"
    odd = (f.name for model in models for f in model.findings if _has_odd_threshold(f))
    if names := list(dict.fromkeys(odd)):
        yield (
            f"The threshold{_for(names)} flags almost all images, or almost none. Is it on the "
            "scores' scale?"
        )


def unjudged(audit: ScreenedAudit, models: Sequence[AuditedModel]) -> Iterator[str]:
    findings = [finding for model in models for finding in model.findings]
    absent = [name for name in audit.never_recorded if name != "patient_id"]
    if absent:
        yield f"{capitalised(first_few(absent, 4))} {'are' if absent[1:] else 'is'} not recorded."
    if small := _small_groups(findings):
        yield f"Too few patients for some or all figures: {first_few(small, 3)}."
    if missing := [f"{n} ({rows})" for n, rows in audit.missing.items() if n != "patient_id"]:
        yield f"Images with no recorded {first_few(missing, 3)} are not compared by it."
    if losses := [_losses(file) for file in audit.files if file.left_out]:
        more = f"; and rows of {several(len(losses) - 3, 'more file')}" if losses[3:] else ""
        yield f"Rows left out in joining the files: {'; '.join(losses[:3])}{more}."
    if audit.unread and not audit.often_unread:
        yield _unread(audit)
    for model in models[:3]:
        yield from _unscored(model, model.title if len(models) > 1 else "The model")
    if audit.unpaired:
        yield f"No matching label or score: {first_few(audit.unpaired, 3)}."


def caveats(
    audit: ScreenedAudit, models: Sequence[AuditedModel], settings: AuditSettings
) -> Iterator[str]:
    yield from audit.remarks
    if rows := audit.missing.get("patient_id"):
        yield f"Some test rows ({rows}) have no {_AS_PATIENTS}"
    if patients := audit.shared_patients.get(TRAIN):
        yield f"Some test patients ({patients}) are also in training, which flatters the model."
    if patients := audit.shared_patients.get(VALIDATION):
        yield f"Some test patients ({patients}) also have validation rows. Those were not used."
    if settings.blank == "negative":
        yield "Blank labels were taken as negative."
    first = models[0]
    if uncertain := [f for f in first.findings if f(ALL, "uncertain").count != "0"]:
        count = f" ({uncertain[0](ALL, 'uncertain').count})" if len(uncertain) == 1 else ""
        names = _for([each.name for each in uncertain])
        yield f"Uncertain labels{names}{count} were taken as {settings.uncertain}."
    followed = {f.sources[name] for f in first.findings for name in f.attributes(Division.PERIODS)}
    if not followed:
        yield "Change over time was not judged. That takes dates, in two or more periods."
    elif rest := [name for name in first.attributes if name not in followed]:
        yield f"Change over time was not judged by {first_few(rest, 3)}: too many groups, or one."
    yield from _by_cause(models)


def _by_cause(models: Sequence[AuditedModel]) -> Iterator[str]:
    """Each of the findings' own caveats, after the findings and models that it holds for."""
    found: dict[str, list[tuple[str, str]]] = {}
    for model in models:
        for finding in model.findings:
            for caveat in _finding_caveats(finding):
                found.setdefault(caveat, []).append((model.title, finding.name))
    for caveat, pairs in found.items():
        titles, names = (list(dict.fromkeys(each)) for each in zip(*pairs, strict=True))
        subjects = [first_few(titles, 2)] if len(titles) < len(models) else []
        subjects += [first_few(names, 2)] if len(names) < len(models[0].findings) else []
        yield f"{', '.join(subjects)}: {caveat}" if subjects else caveat


def _finding_caveats(finding: Finding) -> Iterator[str]:
    subjects = {"tpr": "Error rates", "auc": "AUC and AUPRC", "calibration": "Calibration"}
    by_reason: dict[str, list[str]] = {}
    for metric, subject in subjects.items():
        if isnan((row := finding(ALL, metric)).value):
            reason = "too few patients to show it" if row.withheld else row.reason
            by_reason.setdefault(reason, []).append(subject)
    for reason, names in by_reason.items():
        yield f"{', '.join(names)} had to be left out ({reason})."
    if finding(ALL, "auc").ci_high < 0.5:
        yield "The AUC is below 50. Check that a higher score means that the finding is present."


def _has_odd_threshold(finding: Finding) -> bool:
    tpr, fpr = finding(ALL, "tpr").value, finding(ALL, "fpr").value
    return bool((tpr < _ODD_SHARE and fpr < _ODD_SHARE) or (tpr > 0.95 and fpr > 0.95))


def _for(findings: Sequence[str]) -> str:
    return "" if [*findings] == [SINGLE_FINDING] else f" for {first_few(findings, 2)}"


def _unread(audit: ScreenedAudit) -> str:
    (name, rows), *others = audit.unread.items()
    rest = f", and as many or fewer for {several(len(others), 'other finding')}" if others else ""
    share = f"{rows} of {audit.splits[TEST]} test rows"
    return f"Left out for lack of a label{_for([name])}: {share}{rest}."


def _losses(file: ScreenedFile) -> str:
    parts = listed([f"{rows} {_FATES[fate]}" for fate, rows in file.left_out.items()])
    return f"{parts} ({file.title})"


def _small_groups(findings: Sequence[Finding]) -> list[str]:
    """Rare findings, and then groups, each with the findings that it is too small for."""
    by_group: dict[str, dict[str, None]] = {}
    names = {finding.name for finding in findings}
    rare = {each.name: None for each in findings if each(ALL, "auc").too_small and len(names) > 1}
    for finding in (each for each in findings if each.name not in rare):
        for attribute in finding.attributes(Division.MAIN):
            groups = [finding.full_title(attribute, g) for g in finding.too_small(attribute)]
            if finding.has_unnamed(attribute):
                groups.append(f"some group of under {FEWEST} by {attribute}")
            for group in groups:
                by_group.setdefault(group, {})[finding.name] = None
    return [*rare] + [
        group
        if len(own) == len(names) - len(rare)
        else f"{group} ({several(len(own), 'finding') if len(own) > 1 else next(iter(own))})"
        for group, own in sorted(by_group.items(), key=lambda each: -len(each[1]))
    ]


def _unscored(model: AuditedModel, subject: str) -> Iterator[str]:
    if partial := [each for each in model.findings if each(ALL, "unscored").count != "0"]:
        count = partial[0](ALL, "unscored").count
        count = f"of under {FEWEST} patients" if count == HIDDEN else count
        rest = f", and some for {several(len(partial) - 1, 'other finding')}" if partial[1:] else ""
        yield f"{subject} left images unscored{_for([partial[0].name])} ({count}){rest}."
