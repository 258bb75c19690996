"""What the commands that read files share: their options, their walk, and their report of refused inputs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Option

from broker.cli.console import note, progress
from broker.cli.options import option_group
from broker.support.errors import BrokerError, Rejection
from broker.support.text import tally

if TYPE_CHECKING:
    from broker.spectra.readers.options import ReadOptions
    from broker.spectra.readers.walk import Chunk

Result = TypeVar("Result")

_NAMES_SHOWN = 8


def _options(
    *,
    redshift: Annotated[float | None, Option(metavar="Z", help="The redshift of spectra that have none.")] = None,
    survey: Annotated[str | None, Option(metavar="NAME", help="The survey of spectra that name none.")] = None,
    spectral_class: Annotated[
        str | None, Option("--class", metavar="NAME", help="The class of spectra that have none: GALAXY, QSO or STAR.")
    ] = None,
    resolution: Annotated[
        float | None, Option(metavar="R", help="The resolving power (wavelength / FWHM) of spectra that declare none.")
    ] = None,
    catalog: Annotated[
        Path | None,
        Option(
            exists=True,
            dir_okay=False,
            help="A table of redshifts, classes and so on, by identifier or file name. It overrides files.",
        ),
    ] = None,
    wavelength_unit: Annotated[
        str | None, Option(metavar="UNIT", help="For tables: nm, um, log10 and so on. Default: the file's, or Å.")
    ] = None,
    flux_unit: Annotated[
        str | None,
        Option(metavar="UNIT", help="For tables: mJy, ABmag, counts and so on. Default: the file's, or per Å."),
    ] = None,
    air: Annotated[bool, Option("--air", help="The wavelengths in tables are in air, not vacuum.")] = False,
    columns: Annotated[
        str | None, Option(metavar="NAMES", help="What a table's columns hold, in order: wavelength,flux,-,variance.")
    ] = None,
) -> "ReadOptions":
    from broker.spectra.readers.options import ReadOptions

    if catalog:
        from broker.spectra.readers.catalog import load_catalog

        found = load_catalog(catalog.absolute())  # a faulty one is refused before any work starts
        if found.unused:
            shown = ", ".join(found.unused[:_NAMES_SHOWN]) + (" and more" if found.unused[_NAMES_SHOWN:] else "")
            note(f"The catalogue gives {', '.join(found.fields)}. Its other columns are not used: {shown}.")
    return ReadOptions(
        redshift=redshift,
        survey=survey,
        spectral_class=spectral_class,
        resolution=resolution,
        catalog=catalog,
        wavelength_unit=wavelength_unit,
        flux_unit=flux_unit,
        air=air,
        columns=columns,
    )


reads_files = option_group("reading", _options)


def map_files(
    function: Callable[["Chunk"], Result],
    paths: list[Path],
    reading: "ReadOptions",
    description: str,
    leave_out: Path | None = None,
) -> Iterator[Result]:
    """A picklable function's result for each chunk of the files, in order, in parallel and with a progress bar."""
    from broker.spectra.readers.walk import find_files, split
    from broker.support.parallel import map_in_order

    chunks = split(find_files(paths, [leave_out, reading.catalog]), reading)
    if not chunks:
        raise BrokerError(f"no spectrum files in {', '.join(map(str, paths))}")
    return _reporting(progress(map_in_order(partial(_counted, function), chunks), description, len(chunks)), reading)


def _counted(function: Callable[["Chunk"], Result], chunk: "Chunk") -> tuple[Result, Counter[bool]]:
    return function(chunk), chunk.listed


def _reporting(results: Iterable[tuple[Result, Counter[bool]]], reading: "ReadOptions") -> Iterator[Result]:
    from broker.spectra.readers.walk import catalog_report

    listed: Counter[bool] = Counter()
    for result, counts in results:
        listed += counts
        yield result
    if report := catalog_report(listed, reading):
        note(report)


def keep_inputs_safe(output: Path, paths: list[Path], reading: "ReadOptions") -> None:
    """Earlier results may be replaced, but not a spectrum or a catalogue."""
    from broker.spectra.readers.walk import Chunk
    from broker.spectra.spectrum import Spectrum

    if not output.exists():
        return
    named = any(output.samefile(path) for path in (*paths, reading.catalog) if path)
    among_inputs = any(output.resolve().is_relative_to(path.resolve()) for path in paths)
    if named or (among_inputs and any(isinstance(item, Spectrum) for _, item in Chunk.of([output], reading).read())):
        raise BrokerError(f"{output} is an input, and --output would overwrite it")


class Refusals:
    """Names each refused input on standard error, and counts them by cause."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def add(self, source: str, rejection: Rejection) -> None:
        self.counts[rejection.cause] += 1
        note(f"Refused {source}: {rejection}")

    def report(self) -> None:
        if self.counts:
            note(f"Refused {self.counts.total():,} in all: {tally(self.counts.most_common())}.")
