"""`demo`: the main job from end to end, with nothing to set up."""

import logging
import webbrowser
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.console import note
from broker.cli.options import OptionalPaths
from broker.cli.reading import reads_files

if TYPE_CHECKING:
    from broker.records.alert import Alert
    from broker.spectra.readers.options import ReadOptions
    from broker.spectra.spectrum import Spectrum

MOST_REAL = 3_000  # keeps the demo short, however large the folder


@reads_files
def demo(
    reading: "ReadOptions",
    paths: OptionalPaths = None,
    view: Annotated[bool, Option("--view", help="Also show the alerts in a browser.")] = False,
) -> None:
    """Run the whole broker once, and tell what it found. It needs no Kafka.

    With no PATH, it streams simulated spectra and thirteen real ones. Given files, it trains on two thirds of them and
    streams the rest.
    """
    from broker.demo import cast
    from broker.demo.account import account_of_cast, account_of_files
    from broker.demo.rehearsal import rehearse
    from broker.model.store.registry import Registry
    from broker.model.training.trainer import train

    logging.getLogger("broker").setLevel(logging.ERROR)
    training, stream = _from_files(paths, reading) if paths else (cast.training_spectra(), cast.streamed_spectra())
    what = "spectra" if paths else "simulated galaxies, quasars and stars"
    note(f"Training on {len(training):,} {what}. The first run also compiles code, which takes a minute or two.")
    with TemporaryDirectory() as registry:
        model = train(training)
        Registry(registry).add(model if paths else cast.beside_the_starter(model))
        note(f"Streaming {len(stream):,} others through serve, watch and track, on an embedded Kafka cluster.")
        outcome = rehearse(registry, stream)
    print(*account_of_files(outcome) if paths else account_of_cast(outcome, cast.real_spectra()), sep="\n", flush=True)
    if view:
        _show(outcome.alerts)


def _show(alerts: list["Alert"]) -> None:
    from broker.stream.runtime.signals import stop_on_signals
    from broker.view.server import Viewer

    with Viewer() as viewer:
        for alert in alerts:
            viewer.add(alert)
        stop = stop_on_signals()
        note(f"The alerts are at {viewer.url} until you press Ctrl-C.")
        webbrowser.open(viewer.url)
        stop.wait()


def _from_files(paths: list[Path], reading: "ReadOptions") -> tuple[list["Spectrum"], list["Spectrum"]]:
    from broker.cli.reading import Refusals
    from broker.spectra.readers.walk import find_files, split
    from broker.support.errors import Rejection

    spectra, refusals = [], Refusals()
    inputs = (pair for chunk in split(find_files(paths), reading) for pair in chunk.read())
    for source, item in islice(inputs, MOST_REAL):
        if isinstance(item, Rejection):
            refusals.add(source, item)
        else:
            spectra.append(item)
    refusals.report()
    return [spectrum for place, spectrum in enumerate(spectra) if place % 3], spectra[::3]
