"""The `novelty-broker` command."""

import atexit
import gc
import sys
from typing import Any

import typer

from broker.cli.check import check
from broker.cli.compare import compare
from broker.cli.console import escape_what_cannot_be_printed, note, start_logging
from broker.cli.demo import demo
from broker.cli.download import download
from broker.cli.listen import listen
from broker.cli.marks import marks, shortlist
from broker.cli.models import models
from broker.cli.push import push
from broker.cli.rejected import rejected
from broker.cli.score import score
from broker.cli.serve import serve
from broker.cli.similar import similar
from broker.cli.starter import add_starter
from broker.cli.summary import summary
from broker.cli.topics import topics
from broker.cli.track import track
from broker.cli.train import train
from broker.cli.versions import compare_versions
from broker.cli.view import view
from broker.cli.watch import watch
from broker.support.errors import BrokerError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def _start() -> None:
    """Find novel astronomical spectra, in files or in a Kafka stream.

    Every option is also an environment variable: --alert-rate is NOVELTY_BROKER_ALERT_RATE.
    """
    start_logging()


app.command()(demo)
app.command()(train)
app.command()(check)
models.command("compare")(compare_versions)
models.command("add-starter")(add_starter)
app.add_typer(models, name="models")
app.command()(download)
app.command()(score)
app.command()(push)
app.command()(serve)
app.command()(watch)
app.command()(track)
app.command()(listen)
app.command()(summary)
app.command()(view)
app.command()(similar)
app.command()(marks)
app.command()(shortlist)
app.command()(compare)
app.add_typer(topics, name="topics")
app.add_typer(rejected, name="rejected")


def _read_environment(command: Any) -> None:
    for parameter in command.params:
        if parameter.param_type_name == "option":
            parameter.envvar = "NOVELTY_BROKER_" + max(parameter.opts, key=len).lstrip("-").replace("-", "_").upper()
    for subcommand in getattr(command, "commands", {}).values():
        _read_environment(subcommand)


def main() -> None:
    escape_what_cannot_be_printed()
    atexit.register(gc.freeze)  # collecting numba's objects on the way out would take a quarter of a short run
    command = typer.main.get_command(app)
    _read_environment(command)
    try:
        command(prog_name="novelty-broker")
    except (BrokerError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        note("Error: out of memory")
        sys.exit(1)
