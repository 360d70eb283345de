"""`cxrfair audit`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cxrfair.cli import inputs
from cxrfair.cli.outputs import refuse_taken_folder
from cxrfair.config.statistics import StatisticsSettings

DEFAULTS = {name: field.default for name, field in StatisticsSettings.model_fields.items()}
HELP = {name: field.description for name, field in StatisticsSettings.model_fields.items()}


def audit(
    scores: Annotated[
        list[Path], Argument(help="A table of scores for each model: CSV, Excel or Parquet.")
    ],
    out: Annotated[Path, Option(help="The folder for report.html and metrics.csv.")],
    labels: inputs.Labels = None,
    name: Annotated[
        list[str] | None, Option(help="What the report calls each model, in the files' order.")
    ] = None,
    threshold: inputs.Threshold = None,
    sensitivity: inputs.Sensitivity = None,
    column: inputs.Column = None,
    attribute: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A further column of groups to compare.")
    ] = None,
    scale: inputs.Scale = "auto",
    uncertain: inputs.Uncertain = "negative",
    blank: inputs.Blank = "unread",
    date_order: inputs.DateOrder = None,
    adjust_for: Annotated[str | None, Option(metavar="COLUMN", help=HELP["adjust_for"])] = None,
    intersections: Annotated[bool, Option(help=HELP["intersections"])] = True,
    old_age: Annotated[float, Option(help=HELP["old_age"])] = DEFAULTS["old_age"],
    margin: Annotated[float, Option(help=HELP["margin"])] = DEFAULTS["margin"],
    age_margin: Annotated[float, Option(help=HELP["age_margin"])] = DEFAULTS["age_margin"],
    draws: Annotated[int, Option(help=HELP["draws"])] = DEFAULTS["draws"],
    seed: Annotated[int, Option(help=HELP["seed"])] = DEFAULTS["seed"],
) -> None:
    """Audit any model's scores for age, sex and race bias, and compare several models."""
    from cxrfair.core.files import csv_text, write_text
    from cxrfair.evaluation.audit import run_audit
    from cxrfair.evaluation.audit_settings import AuditSettings
    from cxrfair.evaluation.published import published
    from cxrfair.reporting.html.audit_report import audit_page

    settings = AuditSettings.checked(
        threshold=inputs.thresholds(threshold),
        sensitivity=sensitivity,
        columns=inputs.columns(column),
        model_names=name or [],
        blank=blank,
        date_order=date_order,
        attributes=attribute or [],
        scale=scale,
        uncertain=uncertain,
        adjust_for=adjust_for,
        intersections=intersections,
        old_age=old_age,
        margin=margin,
        age_margin=age_margin,
        draws=draws,
        seed=seed,
    )
    report, metrics = out / "report.html", out / "metrics.csv"
    refuse_taken_folder(out, "an audit", [report, metrics], [*scores, *(labels or [])])
    result = run_audit(scores, settings, labels or [])
    for remark in result.predictions.remarks:
        typer.echo(remark.text, err=True)
    page = audit_page(result)
    write_text(csv_text(published(result.table, settings.min_patients)), metrics)
    page.write(report)

    if any(model.title != model.name for model in result.predictions.models):
        order = " The models are numbered in the order of their files." if scores[1:] else ""
        typer.echo(f"To name a model in the report, add --name.{order}", err=True)
    for line in page.printed():
        typer.echo(line)
    typer.echo(f"Wrote {report}, to pass on, and {metrics}, which hides no small group.")
