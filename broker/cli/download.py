"""`novelty-broker download`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from broker.cli.console import note, progress
from broker.cli.reading import Refusals
from broker.support.errors import BrokerError

MEGABYTES_PER_FILE = 0.2
DEFAULT_SPECTRA = 10_000


def download(
    folder: Annotated[Path, Argument(file_okay=False, help="Where the spectra go.")],
    spectra: Annotated[
        int | None, Option(metavar="N", min=1, help="How many galaxies, quasars and stars to take. Default: 10,000.")
    ] = None,
    galaxies: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Take the paper's sample instead: this many of its 150,000 galaxies."),
    ] = None,
    pause: Annotated[float, Option(metavar="SECONDS", min=0, help="The wait between two files.")] = 0.2,
    skyserver: Annotated[str, Option(metavar="URL", help="The SDSS catalogue server.")] = "https://skyserver.sdss.org",
    archive: Annotated[str, Option(metavar="URL", help="The SDSS file archive.")] = "https://data.sdss.org/sas",
) -> None:
    """Download a fair sample of SDSS spectra to train on. Run it again to resume, or with a larger N to add more."""
    from broker.spectra.download import FAIR, PAPER, fetch, select

    if spectra and galaxies:
        raise BrokerError("give --spectra for a fair sample or --galaxies for the paper's, not both")
    sample = PAPER if galaxies else FAIR
    note(f"Selecting {sample.noun} for {folder}. The first time, this may take a few minutes.")
    wanted = select(sample, folder, skyserver)[: galaxies or spectra or DEFAULT_SPECTRA]
    missing = [target for target in wanted if not (folder / target.file).exists()]
    note(f"{len(missing):,} of {len(wanted):,} are still to fetch, about {len(missing) * MEGABYTES_PER_FILE:,.0f} MB.")
    refusals = Refusals()
    for url, problem in progress(fetch(missing, folder, archive, pause), "Downloading", len(missing)):
        if problem:
            refusals.add(url, problem)
    refusals.report()
    if not (held := len(wanted) - refusals.counts.total()):
        raise BrokerError("no spectrum could be downloaded")
    print(f"{folder} has {held:,} of the {len(wanted):,} {sample.noun}. Next: novelty-broker train {folder}")
