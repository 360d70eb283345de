"""`cxrfair run`: the workflow, in any folder."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cxrfair.core.errors import UserError
from cxrfair.workflow.location import DISPLAY_VARIABLE, PIPELINE, shipped

if TYPE_CHECKING:
    from cxrfair.workflow.invocation import Invocation

ConfigFiles = Annotated[
    list[str] | None, typer.Option(metavar="FILE", help="The config. By default, the demo's.")
]
Overrides = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE ...", help="Settings to override.")
]
MoreValues = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")]


def run(
    context: typer.Context,
    full_output: Annotated[
        bool, typer.Option("--full-output", help="Show Snakemake's output, not the progress.")
    ] = False,
) -> None:
    """Run the workflow here. Takes Snakemake's arguments, such as --cores all --configfile F.

    Without --configfile it runs the synthetic demo.
    """
    require_pipeline()
    arguments = ["--snakefile", str(PIPELINE / "Snakefile"), *map(_with_shipped, context.args)]
    if not full_output:
        os.environ[DISPLAY_VARIABLE] = "1"
        arguments.insert(0, "--nocolor")  # Its output goes to a file.
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *arguments])


def _with_shipped(word: str) -> str:
    option, equals, value = word.partition("=")
    return option + equals + shipped(value) if word.startswith("--") else shipped(word)


def invocation(files: ConfigFiles, overrides: Overrides, more: MoreValues) -> "Invocation":
    """As in Snakemake, either option takes several values."""
    require_pipeline()
    from cxrfair.workflow.invocation import Invocation

    files = [*(files or []), *(word for word in more or [] if "=" not in word)]
    overrides = [*(overrides or []), *(word for word in more or [] if "=" in word)]
    return Invocation([Path(shipped(name)) for name in files], overrides)


def require_pipeline() -> None:
    if not (find_spec("snakemake") and find_spec("torch")):
        raise UserError(
            'Only the audit is installed. In cxrfair\'s folder, run: pip install ".[pipeline]"'
        )
