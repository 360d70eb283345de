"""`cxrfair correct` and `cxrfair apply`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from cxrfair.cli import inputs
from cxrfair.cli.audit import DEFAULTS, HELP
from cxrfair.cli.outputs import overwrites, refuse_taken_folder
from cxrfair.core.errors import UserError

Scores = Annotated[Path, Argument(help="A table of one model's scores: CSV, Excel or Parquet.")]


class SeveralAfterBy(TyperCommand):
    """Reads `--by age sex` as `--by age --by sex`, since an option takes only one word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, option = list[str](), ""
        for word in args:
            if word.startswith("-"):
                option = word.partition("=")[0]
            elif option == "--by" and words[-1] != "--by":
                words.append("--by")
            words.append(word)
        return super().parse_args(ctx, words)


def correct(
    scores: Scores,
    by: Annotated[
        list[str],
        Option(metavar="ATTRIBUTE…", help="What the thresholds move with, such as: age sex view."),
    ],
    out: Annotated[
        Path, Option(help="The folder for correction.json, report.html and metrics.csv.")
    ],
    labels: inputs.Labels = None,
    equalise: Annotated[
        str, Option(help="The error to make equal: false-alarms, misses, or both in part.")
    ] = "false-alarms",
    strength: Annotated[
        float, Option(help="Under 1, thresholds move only that share of the way, and cost less.")
    ] = 1,
    sensitivity: inputs.Sensitivity = None,
    threshold: Annotated[
        list[str] | None,
        Option(
            metavar="T or FINDING=T", help="The threshold now in use, whose sensitivity is kept."
        ),
    ] = None,
    name: Annotated[str | None, Option(help="What the report calls the model.")] = None,
    column: inputs.Column = None,
    attribute: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A further column of groups, to judge but not correct by."),
    ] = None,
    scale: inputs.Scale = "auto",
    uncertain: inputs.Uncertain = "negative",
    blank: inputs.Blank = "unread",
    date_order: inputs.DateOrder = None,
    old_age: Annotated[float, Option(help=HELP["old_age"])] = DEFAULTS["old_age"],
    margin: Annotated[float, Option(help=HELP["margin"])] = DEFAULTS["margin"],
) -> None:
    """Fit thresholds that move with age, sex or other attributes, and report what they change."""
    from cxrfair.core.files import csv_text, write_text
    from cxrfair.evaluation.correction.correct import CorrectSettings, run_correction
    from cxrfair.evaluation.published import published
    from cxrfair.reporting.html.correction_report import correction_page

    settings = CorrectSettings.checked(
        by=by,
        equalise=equalise,
        strength=strength,
        sensitivity=sensitivity,
        threshold=inputs.thresholds(threshold),
        model_names=[name] if name else [],
        columns=inputs.columns(column),
        attributes=attribute or [],
        scale=scale,
        uncertain=uncertain,
        blank=blank,
        date_order=date_order,
        old_age=old_age,
        margin=margin,
    )
    stored, report, metrics = (out / n for n in ("correction.json", "report.html", "metrics.csv"))
    refuse_taken_folder(out, "a correction", [stored, report, metrics], [scores, *(labels or [])])
    corrected = run_correction(scores, settings, labels or [])
    for remark in corrected.judged.remarks:
        typer.echo(remark.text, err=True)
    page = correction_page(corrected)
    corrected.correction.write(stored)
    write_text(csv_text(published(corrected.table, settings.min_patients)), metrics)
    page.write(report)

    for line in page.printed():
        typer.echo(line)
    typer.echo(
        f"Wrote {stored}, for `cxrfair apply`; {report}, to pass on; and {metrics}, which hides no "
        "small group."
    )


def apply(
    correction: Annotated[Path, Argument(help="The correction.json of `cxrfair correct`.")],
    scores: Scores,
    out: Annotated[Path, Option(help="The file to write: .csv, .tsv, .csv.gz or .parquet.")],
    labels: Annotated[
        list[Path] | None,
        Option(
            "--labels",
            "--patients",
            metavar="FILE",
            help="The attributes, if the scores lack them. Its labels, if any, are not read.",
        ),
    ] = None,
    column: inputs.Column = None,
    date_order: inputs.DateOrder = None,
) -> None:
    """Add a correction's decisions to a table of scores. It needs no labels."""
    from cxrfair.evaluation.audit_settings import AuditSettings
    from cxrfair.evaluation.correction.apply import apply_correction
    from cxrfair.evaluation.correction.decided_file import check_format, write_decided
    from cxrfair.evaluation.correction.stored import read_correction

    settings = AuditSettings.checked(columns=inputs.columns(column), date_order=date_order)
    if out.is_dir() or overwrites([out], [correction, scores, *(labels or [])]):
        raise UserError(f"--out {out} is a folder or one of the inputs. Name a new file.")
    check_format(out)
    applied = apply_correction(read_correction(correction), scores, labels or [], settings)
    for note in [*applied.notes, *write_decided(applied, scores, out)]:
        typer.echo(note, err=True)
    typer.echo(f"Wrote {out}, with the decisions. Rows: {len(applied.read.images):,}.")
