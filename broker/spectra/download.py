"""Fetches the galaxies that Rotman et al. (2019) trained on from the SDSS archive."""

import csv
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from broker.spectra.readers.formats import read_file
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.refusals import FILE_ERRORS
from broker.support.atomic import written_whole
from broker.support.errors import BrokerError, Cause, Rejection
from broker.support.extras import needs_extra

with needs_extra("download"):
    import requests
    from astroquery.exceptions import RemoteServiceError
    from astroquery.sdss import SDSSClass, conf
    from requests.adapters import HTTPAdapter
    from urllib3.util import Retry

RELEASE = 17
SAMPLE_SIZE = 150_000
REST_RANGE = (3700, 8000)
QUERY = f"""SELECT TOP {SAMPLE_SIZE} plate, mjd, fiberID, run2d FROM SpecObj
WHERE class = 'GALAXY' AND waveMin <= {REST_RANGE[0]} * (1 + z) AND waveMax >= {REST_RANGE[1]} * (1 + z)
ORDER BY snMedian DESC"""
QUERY_SECONDS = 600  # SkyServer's own limit
FILE_SECONDS = 60
SELECTION = ".selection.csv"  # hidden, so that reading the folder passes over it
USER_AGENT = "novelty-broker (downloading a training set, one file at a time)"
# Waits double from one try to the next, unless the archive says how long to wait.
RETRY = Retry(total=5, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))
# This many bad files in a row are the archive's fault or ours, not the files'.
MAX_FAILURES_IN_A_ROW = 10


class Galaxy(NamedTuple):
    plate: int
    mjd: int
    fiber: int
    reduction: str

    @property
    def file(self) -> str:
        return f"{self.plate:04}/spec-{self.plate:04}-{self.mjd}-{self.fiber:04}.fits"

    def url(self, archive: str) -> str:
        """The lite file, which leaves out the single exposures and so most of the size."""
        survey = "eboss" if self.reduction.startswith("v") else "sdss"
        return f"{archive.rstrip('/')}/dr{RELEASE}/{survey}/spectro/redux/{self.reduction}/spectra/lite/{self.file}"


def select(folder: Path, skyserver: str) -> list[Galaxy]:
    """The whole sample in a fixed random order, so that its start is a fair part of it. SkyServer is asked once."""
    saved = folder / SELECTION
    if not saved.exists():
        galaxies = sorted(_query(skyserver))
        random.Random(0).shuffle(galaxies)
        with written_whole(saved) as partial, partial.open("w", newline="") as file:
            csv.writer(file).writerows(galaxies)
    try:
        with saved.open(newline="") as file:
            return [Galaxy(int(plate), int(mjd), int(fiber), run) for plate, mjd, fiber, run in csv.reader(file)]
    except ValueError as error:
        raise BrokerError(f"{saved} is damaged: delete it, and run this again") from error


def _query(skyserver: str) -> list[Galaxy]:
    try:
        with conf.set_temp("skyserver_baseurl", skyserver.rstrip("/")):
            table = SDSSClass().query_sql(QUERY, data_release=RELEASE, timeout=QUERY_SECONDS, cache=False)
        if table is None:
            raise ValueError("it found no galaxies")
        rows = table.iterrows("plate", "mjd", "fiberID", "run2d")
        return [Galaxy(int(plate), int(mjd), int(fiber), str(run)) for plate, mjd, fiber, run in rows]
    except (OSError, ValueError, KeyError, RemoteServiceError) as error:
        raise BrokerError(f"SkyServer at {skyserver} gave no list of galaxies: {str(error)[:300]}") from error


def fetch(galaxies: list[Galaxy], folder: Path, archive: str, pause: float) -> Iterator[tuple[str, Rejection | None]]:
    """Download the files one at a time, and give the address of each with what was wrong with it, if anything."""
    failures = 0
    with _session(archive) as session:
        for galaxy in galaxies:
            url = galaxy.url(archive)
            problem = _save(session.get(url, timeout=FILE_SECONDS), folder / galaxy.file)
            yield url, problem
            failures = failures + 1 if problem else 0
            if failures == MAX_FAILURES_IN_A_ROW and galaxy is not galaxies[-1]:
                raise BrokerError(f"stopped after {failures} files in a row failed: check the address {archive}")
            time.sleep(pause)


@contextmanager
def _session(archive: str) -> Iterator[requests.Session]:
    with requests.Session() as session:
        session.headers["User-Agent"] = USER_AGENT
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        try:
            yield session
        except requests.RequestException as error:
            raise BrokerError(f"the archive at {archive} failed ({error}). Run this again to resume") from error


def _save(response: requests.Response, path: Path) -> Rejection | None:
    """Keep the answer only if it is a spectrum."""
    if not response.ok:
        return Rejection(Cause.UNREADABLE, f"the archive answered {response.status_code} {response.reason}")
    try:
        with written_whole(path) as partial:
            partial.write_bytes(response.content)
            try:
                [spectrum] = read_file(partial, ReadOptions())
                if isinstance(spectrum, Rejection) or spectrum.survey != "SDSS":
                    raise ValueError("it is not an SDSS spectrum")
            except FILE_ERRORS as error:
                raise Rejection(Cause.UNREADABLE, f"the archive's answer is no use: {error}") from None
    except Rejection as rejection:
        return rejection
    return None
