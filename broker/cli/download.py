"""`novelty-broker download`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from broker.cli.console import note, progress
from broker.cli.reading import Refusals
from broker.support.errors import BrokerError

MEGABYTES_PER_FILE = 0.18


def download(
    folder: Annotated[Path, Argument(file_okay=False, help="Where the spectra go.")],
    galaxies: Annotated[
        int, Option(metavar="N", min=1, help="How many to take, at random, of the paper's 150,000.")
    ] = 10_000,
    pause: Annotated[float, Option(metavar="SECONDS", min=0, help="The wait between two files.")] = 0.2,
    skyserver: Annotated[str, Option(metavar="URL", help="The SDSS catalogue server.")] = "https://skyserver.sdss.org",
    archive: Annotated[str, Option(metavar="URL", help="The SDSS file archive.")] = "https://data.sdss.org/sas",
) -> None:
    """Download SDSS galaxies to train on. Run it again to resume, or with a larger --galaxies to add more."""
    from broker.spectra.download import fetch, select

    note(f"Selecting galaxies for {folder}. The first time, this may take a few minutes.")
    wanted = select(folder, skyserver)[:galaxies]
    missing = [galaxy for galaxy in wanted if not (folder / galaxy.file).exists()]
    note(f"{len(missing):,} of {len(wanted):,} are still to fetch, about {len(missing) * MEGABYTES_PER_FILE:,.0f} MB.")
    refusals = Refusals()
    for url, problem in progress(fetch(missing, folder, archive, pause), "Downloading", len(missing)):
        if problem:
            refusals.add(url, problem)
    refusals.report()
    if not (held := len(wanted) - refusals.counts.total()):
        raise BrokerError("no spectrum could be downloaded")
    print(f"{folder} has {held:,} of the {len(wanted):,} galaxies. Next: novelty-broker train {folder}")
