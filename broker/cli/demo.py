"""`demo`: the main job from end to end, with nothing to set up."""

import logging
import webbrowser
from collections import Counter
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.console import note
from broker.cli.options import OptionalPaths
from broker.cli.reading import reads_files
from broker.support.text import tally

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
    """Train a model, stream spectra through the service and print the alerts. It needs no Kafka.

    With no PATH the galaxies are simulated. Given files, it trains on two thirds of them and streams the rest.
    """
    from broker.demo.rehearsal import rehearse
    from broker.model.store.registry import Registry
    from broker.model.training.trainer import train
    from broker.records.printed import one_line
    from broker.stream.runtime.signals import stop_on_signals
    from broker.view.server import Viewer

    logging.getLogger("broker").setLevel(logging.ERROR)
    kinds: Counter[str] = Counter()
    with TemporaryDirectory() as registry, ExitStack() as stack:
        viewer = stack.enter_context(Viewer()) if view else None

        def show(alert: "Alert") -> None:
            planted = None if alert.group else alert.metadata.get("planted")
            print(one_line(alert) + (f"  <- planted {planted}" if planted and not paths else ""), flush=True)
            kinds[alert.kind] += 1
            if viewer:
                viewer.add(alert)

        training, stream = _real(paths, reading) if paths else _simulated()
        note(f"Training on {len(training):,} {'spectra' if paths else 'simulated galaxies'}. A first run compiles.")
        Registry(registry).add(train(training))
        note(f"Streaming {len(stream):,} others through the service, on an embedded Kafka cluster. Alerts:")
        verdicts = rehearse(registry, stream, show)
        rejected = verdicts["rejected"]
        print(f"In: {len(stream):,} spectra. Out: {verdicts.total() - rejected:,} scores, {rejected:,} rejected.")
        print(
            f"Verdicts: {tally(verdicts.most_common())}.\nAlerts: {tally(kinds.most_common()) or 'none'}.", flush=True
        )
        note("About 1% of ordinary galaxies alert, by design. The smaller p is, the stranger the spectrum.")
        if viewer:
            stop = stop_on_signals()
            note(f"The alerts are at {viewer.url} until you press Ctrl-C.")
            webbrowser.open(viewer.url)
            stop.wait()


def _simulated() -> tuple[list["Spectrum"], list["Spectrum"]]:
    from broker.spectra.simulate import simulate

    singles = simulate(100, seed=2, novelties=3, kinds=["unknown_line", "second_redshift", "broad_lines"])
    group = simulate(300, seed=3, novelties=20, kinds=["supernova"])
    (faulty,) = simulate(1, seed=4)
    note("All spectra are simulated. Planted in the stream: 3 odd galaxies, 20 supernovae and 1 with no redshift.")
    return list(simulate(1_000, seed=1)), [*singles, faulty.model_copy(update={"redshift": None}), *group]


def _real(paths: list[Path], reading: "ReadOptions") -> tuple[list["Spectrum"], list["Spectrum"]]:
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
