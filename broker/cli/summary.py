"""`novelty-broker summary`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from broker.cli.console import note
from broker.cli.kafka import topic_range, with_optional_connection
from broker.cli.options import ServeGroup, Since, Until
from broker.support.errors import BrokerError

if TYPE_CHECKING:
    from broker.stream.kafka import Connection


@with_optional_connection
def summary(
    connection: "Connection | None",
    file: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="A file of scores. Default: Kafka's topics.")
    ] = None,
    since: Since = None,
    until: Until = None,
    spectrum_id: Annotated[
        str | None, Option("--spectrum-id", "--id", metavar="ID", help="Tell the fate of this one spectrum.")
    ] = None,
    rows: Annotated[int, Option(metavar="N", min=1, help="Add up a table's rows beyond this many.")] = 20,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every row.")] = False,
    serve_group: ServeGroup = None,
) -> None:
    """Tell what became of a night's spectra. It counts verdicts by survey, population and exposure."""
    from pydantic_core import to_jsonable_python

    from broker.batch.fates import file_fates, topic_fates
    from broker.batch.night import Night, fate_line

    if file and (since or until):
        raise BrokerError("a file of scores has no times: leave out --since and --until")
    if file:
        fates, waiting = file_fates(file), None
    elif connection and (stretch := topic_range(connection, since, until, files=False)):
        waiting = _waiting(connection, serve_group, spectrum_id)  # First, so that no input falls between the two.
        fates = topic_fates(stretch, spectrum_id)
    else:
        raise BrokerError("give a file of scores, or --bootstrap to read Kafka's topics")

    if spectrum_id is None:
        night = Night(fates)
        print(json.dumps(night.as_json() | {"waiting": waiting}) if as_json else "\n".join(night.lines(rows)))
    else:
        found = [fate for fate in fates if fate.spectrum_id == spectrum_id]
        if not (found or waiting):
            raise BrokerError(f"there is no record of {spectrum_id}" + (" from that time" if since or until else ""))
        for fate in found:
            print(json.dumps(to_jsonable_python(fate._asdict())) if as_json else fate_line(fate))
    if waiting:
        note(f"Still waiting for serve: {waiting:,}.")


def _waiting(connection: "Connection", group: str | None, spectrum_id: str | None) -> int | None:
    from broker.batch.fates import waiting
    from broker.stream.kafka.trouble import KafkaTroubleError

    try:
        return waiting(connection, group or connection.default_group("serve"), spectrum_id)
    except KafkaTroubleError as trouble:
        if trouble.kind != "forbidden":
            raise
        note(f"Spectra that still wait for serve cannot be counted. {trouble}")
        return None
