"""`novelty-broker view`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from broker.cli.console import note
from broker.cli.kafka import with_optional_connection
from broker.cli.marks import MarksFile
from broker.review import DEFAULT_MARKS
from broker.support.errors import BrokerError

if TYPE_CHECKING:
    from broker.stream.kafka import Connection


@with_optional_connection
def view(
    connection: "Connection | None",
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="JSON Lines from `score` or `listen --json`. Default: the topic.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Read the topic from a time or an age (7d), not from its beginning.")
    ] = None,
    host: Annotated[str, Option(help="The address to serve on. In a container: 0.0.0.0.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to serve on; 0 takes any that is free.")] = 8765,
    allowed_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A host name by which browsers reach the page. May be repeated.")
    ] = None,
    marks: MarksFile = DEFAULT_MARKS,
    trusted_proxy: Annotated[
        list[str] | None,
        Option(metavar="ADDRESS", help="The address or network of a proxy that names its users, who may then mark."),
    ] = None,
    user_header: Annotated[
        str, Option(metavar="NAME", help="The header in which that proxy names the user.")
    ] = "X-Forwarded-User",
) -> None:
    """Serve a web page for judging alerts by eye."""
    from broker.stream.kafka.times import parse_time
    from broker.stream.runtime.signals import stop_on_signals
    from broker.view.server import Viewer
    from broker.view.sources import FileSource, Source, TopicSource

    source: Source
    if file and since:
        raise BrokerError("--since is for the topic: a file is shown whole")
    if file:
        source = FileSource(file)
    elif connection:
        source = TopicSource(connection, parse_time(since) if since else None)
    else:
        raise BrokerError("give a JSON Lines file, or --bootstrap HOST:PORT for the live topic")

    stop = stop_on_signals()
    with Viewer(
        source,
        host,
        port,
        allowed_host or (),
        marks=marks,
        trusted_proxies=trusted_proxy or (),
        user_header=user_header,
    ) as viewer:
        print(viewer.url, flush=True)
        note(f"Open that address to see {source.name}. Ctrl-C stops the viewer.")
        while not stop.wait(0.5):
            if not viewer.healthy:
                raise BrokerError(f"{source.name} can no longer be read")
