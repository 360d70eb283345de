"""The report of a correction: before and after, the cost, who gains and loses, and what remains."""

from collections.abc import Iterator, Sequence
from math import isnan

from cxrfair.core.attributes import AGE
from cxrfair.evaluation.correction.before_after import AFTER
from cxrfair.evaluation.correction.correct import OWN_THRESHOLD, Corrected
from cxrfair.evaluation.table import ALL, ALL_FINDINGS, OBSTACLES, Division, Reason, Verdict, select
from cxrfair.reporting.gate.correction import ScreenedCorrection, screen_correction
from cxrfair.reporting.gate.rules import FEWEST
from cxrfair.reporting.gate.settings import settings_text
from cxrfair.reporting.html import correction_figures as figures
from cxrfair.reporting.html import provenance
from cxrfair.reporting.html.correction_figures import ERRORS, Stages
from cxrfair.reporting.html.page import Columns, Folded, Note, Page, Section
from cxrfair.reporting.numbers import capitalised, decimal, first_few, listed, number

EQUALISED = {"false-alarms": ["fpr"], "misses": ["tpr"], "both": ["fpr", "tpr"]}
CHANGES = "After minus before. A plus is more errors, and so a loss."
OF_MEANS = " A group's mean leaves out findings that are rare in it, so the groups need not add up."


def correction_page(corrected: Corrected) -> Page:
    safe, settings = screen_correction(corrected), corrected.settings
    source = safe.statistics
    names = [name for name in source.rows["finding"].unique() if name != ALL_FINDINGS]
    findings = [Stages(source, name, settings) for name in names]
    means = [Stages(source, ALL_FINDINGS, settings)] if len(names) > 1 else []
    overall = [*means, *findings][0]
    files = corrected.judged.files
    return Page(
        source=source,
        title="Fairness correction",
        facts={
            "Model": corrected.judged.models[0].title,
            "Held-out patients": safe.patients,
            "Findings": str(len(names)) if means else names[0],
            "Thresholds move with": listed(corrected.by),
            "To equalise": listed([ERRORS[each] for each in EQUALISED[settings.equalise]]),
        },
        warnings=list(_warnings(corrected, safe, findings)),
        headline=[
            _answer(overall, corrected),
            *_cost(overall, findings),
            _what_remains(overall, findings, corrected),
            f"In use, the decisions need each patient's {listed(corrected.by)}. Deciding by race "
            "or sex may be unlawful, and so may deciding by age: take legal and ethical advice.",
        ],
        unjudged=list(_unjudged(corrected, safe, findings)),
        findings=[
            Columns([figures.gap_bars(overall, metric) for metric in ERRORS]),
            Note(_reading_the_gaps(overall, corrected)),
            Section(
                "Who gains and who loses",
                [
                    Columns([figures.change_bars(overall, metric) for metric in ERRORS]),
                    Note(CHANGES + (OF_MEANS if means else "")),
                ],
            ),
        ],
        sections=[
            Section("The cost, and what remains", [figures.findings_table([*findings, *means])])
        ],
        caveats=list(_caveats(corrected, safe, findings)),
        details=[
            Folded(f"{capitalised(each.name)}: every gap and group", list(figures.details(each)))
            for each in [*means, *findings]
        ],
        provenance={
            **provenance.environment(provenance.AUDIT_LIBRARIES),
            **{file.title: f"SHA-256 {file.sha256}" for file in files},
        },
        config=settings_text(settings.model_copy(update={"by": corrected.by})),
        settings=settings,
    )


def _course(stages: Stages, metric: str, attributes: Sequence[str]) -> str:
    """What becomes of one error's gaps, in words. It is empty if none can be shown."""
    moves: list[str] = []
    for attribute in attributes:
        before, after = (
            stage(attribute, f"{metric}_gap") for stage in (stages.before, stages.after)
        )
        if not isnan(after.value):
            unit = "" if moves else " points"
            moves.append(f"from {number(before)} to {number(after)}{unit} by {attribute}")
    mean = "mean " if stages.name == ALL_FINDINGS else ""
    return f"the {mean}gap in {ERRORS[metric]} goes {listed(moves)}" if moves else ""


def _answer(overall: Stages, corrected: Corrected) -> str:
    metrics = EQUALISED[corrected.settings.equalise]
    if courses := list(filter(None, (_course(overall, each, corrected.by) for each in metrics))):
        return f"{capitalised('; '.join(courses))}."
    return "There are too few patients to show what the correction does. Do not rely on it."


def _cost(overall: Stages, findings: Sequence[Stages]) -> Iterator[str]:
    sentences, accuracy = [], overall.change("balanced_accuracy")
    if not isnan(accuracy.value):
        change = figures.points_text(accuracy).replace(" (", " points (")
        sentences.append(f"balanced accuracy changes by {change}.")
    # A mean can hide one finding's large loss.
    losses = {f.name: row for f in findings if (row := f.change("tpr")).ci_high < 0}
    if losses:
        name, row = min(losses.items(), key=lambda each: each[1].value)
        before, after = number(row, "reference_value"), number(row, "method_value")
        which = f" most for {name}," if len(findings) > 1 else ""
        sentences.append(f"Sensitivity falls{which} from {before}% to {after}%.")
    for metric, errors in ERRORS.items():
        changes = overall.changes(metric, Division.MAIN)
        rises = {title: figures.errors_per_1000(row) for title, row in changes.items()}
        if shown := {title: value for title, (value, low, _) in rises.items() if low > 0}:
            worst = max(shown, key=shown.__getitem__)
            rise = f"{decimal(shown[worst], 0)} {figures.PER_1000[metric]}"
            sentences.append(f"{capitalised(errors)} rise most for “{worst}”, by {rise}.")
    if sentences:
        yield f"The cost: {' '.join(sentences)}"


def _what_remains(overall: Stages, findings: Sequence[Stages], corrected: Corrected) -> str:
    sentences = ["What remains: one threshold cannot make both kinds of error equal."]
    for metric in (each for each in ERRORS if each not in EQUALISED[corrected.settings.equalise]):
        if course := _course(overall, metric, corrected.by):
            sentences.append(f"{capitalised(course)}.")
    for metric, errors in ERRORS.items():
        affected = [each for each in findings if each.remaining(metric)]
        if affected:
            share = f"for {len(affected)} of {len(findings)} findings"
            where = share if len(findings) > 1 else f"by {listed(affected[0].remaining(metric))}"
            sentences.append(f"{capitalised(errors)} still differ beyond chance {where}.")
    return " ".join(sentences)


def _reading_the_gaps(overall: Stages, corrected: Corrected) -> str:
    sentences = ["A gap is the highest group's rate minus the lowest's, with its 95% interval."]
    if overall.name == ALL_FINDINGS:
        sentences.append("Each figure is a mean over the findings with enough patients for it.")
    if AGE.name not in corrected.judged.groups and AGE.name in overall.attributes(Division.MAIN):
        sentences.append(f"Age is divided at {decimal(corrected.settings.old_age, 0)}.")
    sentences.append("In new patients, expect gaps of up to the noise floor by chance alone.")
    return " ".join(sentences)


def _warnings(
    corrected: Corrected, safe: ScreenedCorrection, findings: Sequence[Stages]
) -> Iterator[str]:
    verdicts = [
        each.before(attribute, f"{metric}_gap").verdict
        for each in findings
        for attribute, source in each.sources.items()
        for metric in EQUALISED[corrected.settings.equalise]
        if source in corrected.by
    ]
    if not {Verdict.DISPARITY, Verdict.SLIGHT}.intersection(verdicts):
        yield (
            "None of the gaps to be equalised was shown to exist before the correction, so it may "
            "only follow chance."
        )
    if corrected.lopsided:
        yield (
            f"By {first_few(corrected.lopsided, 3)}, {Reason.UNEVENLY_UNMATCHED}. They are left "
            "out, so the thresholds and the gaps may be wrong for that group."
        )
    if not corrected.judged.has_patient_id.all():
        yield (
            "Rows without a patient id were each taken as a patient. If patients have several "
            "images, they were not truly held out, and the intervals are too narrow."
        )
    for name in corrected.by:
        thresholds = [each.threshold for each in corrected.correction.findings.values()]
        if not any(each.moves_with(name) for each in thresholds):
            yield f"No threshold moves with {name}: too few patients differ in it."
    unread = select(safe.statistics.rows, metric="unread")["count"]
    if (unread != "0").any() and corrected.settings.blank == "unread":
        yield "Images without a label were left out. If a blank means no, use --blank negative."


def _unjudged(
    corrected: Corrected, safe: ScreenedCorrection, findings: Sequence[Stages]
) -> Iterator[str]:
    for reason in dict.fromkeys(safe.left_out.values()):
        names = [name for name, why in safe.left_out.items() if why == reason]
        yield f"Not corrected, as {reason}: {first_few(names, 5)}."
    rates = select(safe.statistics.rows, division=Division.MAIN, metric=list(ERRORS))
    if rates["too_small"].any():
        yield (
            f"Where a group has under {corrected.settings.min_patients} patients with a finding, "
            "or without it, gaps and means leave it out."
        )
    main = [(each, name) for each in findings for name in each.attributes(Division.MAIN)]
    if small := list(dict.fromkeys(name for each, name in main if each.has_unnamed(name))):
        yield f"By {listed(small)}, some group has under {FEWEST} patients."
    if safe.without_value:
        counts = listed([f"{name} ({count})" for name, count in safe.without_value.items()])
        yield f"Some images have no {counts}."
    recorded = [each.name for each in corrected.judged.attributes(corrected.settings.old_age)]
    if absent := [name for name in ("age", "sex", "race") if name not in recorded]:
        yield f"No {' or '.join(absent)} is recorded."


def _caveats(
    corrected: Corrected, safe: ScreenedCorrection, findings: Sequence[Stages]
) -> Iterator[str]:
    if corrected.by_folds:
        yield (
            "Each fifth of the patients was judged with thresholds fitted on the others, and the "
            "stored correction is fitted on all. The fifths' errors partly cancel, so the gaps "
            "after look smaller than they will in new patients: go by their intervals."
        )
    else:
        yield "The thresholds were fitted on the validation rows, and judged on the test rows."
    yield _level(corrected, findings)
    yield (
        f"A missing value, or a group of under {FEWEST} patients, gets the average offset for "
        "that attribute, so its gap is not corrected."
    )
    obstacles = select(safe.statistics.rows, model=AFTER, reason=OBSTACLES)["reason"].unique()
    yield from (f"After the correction, {reason}." for reason in obstacles)
    for name in (each.name for each in findings if each.means_health):
        yield (
            f"A flag for {name} means normal. Here its missed cases are ill patients who are "
            "called normal, and its sensitivity is the share of the ill who are not."
        )
    if corrected.settings.blank == "negative":
        yield "Blank labels were counted as negative."
    if safe.unused_rows:
        counts = listed([f"{title} ({count})" for title, count in safe.unused_rows.items()])
        yield f"Repeated, contradictory or unmatched rows were not used: {counts}."
    yield from (remark.text for remark in corrected.judged.remarks if remark.shareable)
    yield (
        "The scores themselves do not change. Where a group really has the finding more often, "
        "equal false alarms can mean that more of its cases are missed."
    )


def _level(corrected: Corrected, findings: Sequence[Stages]) -> str:
    own = [each.before(ALL, "threshold").reason in OWN_THRESHOLD for each in findings]
    sensitivity = corrected.settings.sensitivity
    aim = f"{100 * sensitivity:g}% sensitivity" if sensitivity else "the best balanced accuracy"
    in_use = "the model's own or given threshold, and the correction keeps its sensitivity"
    fitted = f"one threshold for everyone. Both it and the correction aim at {aim}"
    if any(own) and not all(own):
        return f"“Before” is {in_use}. Where there is none, it is {fitted}."
    return f"“Before” is {in_use if all(own) else fitted}."
