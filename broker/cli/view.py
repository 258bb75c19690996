"""`novelty-broker view`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from broker.cli.console import note
from broker.cli.kafka import with_optional_connection
from broker.cli.known import with_known
from broker.cli.marks import MarksFile
from broker.cli.options import DEFAULT_REGISTRY, RegistryUrl
from broker.cli.reading import reads_files
from broker.cli.starter import registry_or_starter
from broker.review import DEFAULT_MARKS
from broker.support.errors import BrokerError

if TYPE_CHECKING:
    from broker.known import Known
    from broker.spectra.readers.options import ReadOptions
    from broker.stream.kafka import Connection
    from broker.view.sources import Source


@with_optional_connection
@reads_files
@with_known
def view(
    connection: "Connection | None",
    reading: "ReadOptions",
    known: "Known | None",
    paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="[PATH]...",
            exists=True,
            help="JSON Lines from `score`, `track` or `listen --json`; or spectra to score. Default: the topic.",
        ),
    ] = None,
    registry: RegistryUrl = DEFAULT_REGISTRY,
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
    from broker.stream.runtime.signals import stop_on_signals
    from broker.view.server import Viewer

    source = _source(paths or [], connection, since, registry, reading)
    if known:
        source.annotate = known.mark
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
        print(viewer.url + source.first_query, flush=True)
        note(f"Open that address to see {source.name}. Ctrl-C stops the viewer.")
        while not stop.wait(0.5):
            if not viewer.healthy:
                raise BrokerError(f"{source.name} can no longer be read")


def _source(
    paths: list[Path], connection: "Connection | None", since: str | None, registry: str, reading: "ReadOptions"
) -> "Source":
    from broker.stream.kafka.times import parse_time
    from broker.view.sources import FileSource, TopicSource, is_json_lines
    from broker.view.spectra import SpectrumFiles

    if not paths:
        if not connection:
            raise BrokerError("give a JSON Lines file, spectrum files, or --bootstrap HOST:PORT for the live topic")
        return TopicSource(connection, parse_time(since) if since else None)
    if since:
        raise BrokerError("--since is for the topic: a file is shown whole")
    if not any(map(is_json_lines, paths)):
        from broker.view.spectra_source import SpectraSource  # It loads numba.

        return SpectraSource(paths, SpectrumFiles(registry_or_starter(registry), reading))
    if len(paths) > 1:
        raise BrokerError("give one JSON Lines file: several can be joined with `cat`")
    return FileSource(paths[0], SpectrumFiles(registry, reading, paths[0].parent))
