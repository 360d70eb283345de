"""`cxrfair check`: find out in minutes whether a long run is set up right."""

from pathlib import Path
from typing import Annotated

import typer

from cxrfair.cli.run import require_pipeline
from cxrfair.workflow.location import shipped


def check(
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    configfile: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The config. By default, the demo's.")
    ] = None,
    config: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE ...", help="Settings to override.")
    ] = None,
    sample: Annotated[int, typer.Option(min=1, help="Images to decode per cohort.")] = 200,
) -> None:
    """Check a config and its data, and show the cohorts, jobs and disk needed. Trains nothing."""
    require_pipeline()
    from cxrfair.workflow.preflight import preflight

    # As in Snakemake, either option takes several values.
    overrides = [*(config or []), *(word for word in more or [] if "=" in word)]
    files = [*(configfile or []), *(word for word in more or [] if "=" not in word)]
    for paragraph in preflight([Path(shipped(name)) for name in files], overrides, sample):
        print(paragraph, flush=True)
