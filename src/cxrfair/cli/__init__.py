"""The `cxrfair` command. Each subcommand imports its heavy libraries only when it runs."""

import gc
import sys

import typer

from cxrfair.cli.audit import audit
from cxrfair.cli.check import check
from cxrfair.cli.clean import clean
from cxrfair.cli.correct import SeveralAfterBy, apply, correct
from cxrfair.cli.init import init
from cxrfair.cli.predict import predict
from cxrfair.cli.run import run
from cxrfair.cli.status import status
from cxrfair.core.errors import UserError

app = typer.Typer(
    help="Find and reduce age, sex and race bias in chest X-ray classifiers.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(init)
app.command()(check)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(run)
app.command()(status)
app.command()(audit)
app.command(cls=SeveralAfterBy)(correct)
app.command()(apply)
app.command()(predict)
app.command()(clean)


def main() -> None:
    # At Python's default, looking for garbage takes a tenth of an audit's time.
    gc.set_threshold(100_000)
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
