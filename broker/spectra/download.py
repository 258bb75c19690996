"""Fetches a training set from the SDSS archive: a fair sample of it, or the galaxies of Rotman et al. (2019)."""

import csv
import html
import random
import re
import time
from collections.abc import Iterable, Iterator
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
    from astroquery.sdss import SDSSClass, conf
    from requests.adapters import HTTPAdapter
    from urllib3.util import Retry

RELEASE = 17
SAMPLE_SIZE = 150_000
REST_RANGE = (3700, 8000)
QUERY_SECONDS = 600  # SkyServer's own limit
FILE_SECONDS = 60
USER_AGENT = "novelty-broker (downloading a training set, one file at a time)"
# Waits double from one try to the next, unless the archive says how long to wait.
RETRY = Retry(total=5, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))
# This many bad files in a row are the archive's fault or ours, not the files'.
MAX_FAILURES_IN_A_ROW = 10
_PAGE_CHARACTERS = 50_000
_QUOTED_CHARACTERS = 300


class SdssSample(NamedTuple):
    noun: str
    query: str
    saved_as: str
    """The name of the list, which is hidden so that reading the folder passes over it."""


_SELECT = f"SELECT TOP {SAMPLE_SIZE} plate, mjd, fiberID, run2d FROM SpecObj"
# The order scrambles plates and fibres, so that the top of it favours no part of the sky, class or brightness.
FAIR = SdssSample(
    "spectra",
    f"{_SELECT} WHERE class IN ('GALAXY', 'QSO', 'STAR') ORDER BY (plate * 7919 + fiberID * 104729 + mjd) % 10007",
    ".fair-selection.csv",
)
PAPER = SdssSample(
    "galaxies",
    f"{_SELECT} WHERE class = 'GALAXY' AND waveMin <= {REST_RANGE[0]} * (1 + z) "
    f"AND waveMax >= {REST_RANGE[1]} * (1 + z) ORDER BY snMedian DESC",
    ".selection.csv",
)


class SpecFile(NamedTuple):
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


def select(sample: SdssSample, folder: Path, skyserver: str) -> list[SpecFile]:
    """The whole sample in a fixed random order, so that its start is a fair part of it. SkyServer is asked once."""
    saved = folder / sample.saved_as
    if not saved.exists():
        try:
            targets = sorted(_listed(_ask(sample.query, skyserver)))
        except (OSError, ValueError) as error:
            raise BrokerError(f"SkyServer at {skyserver} gave no list of {sample.noun}: {error}") from error
        random.Random(0).shuffle(targets)
        with written_whole(saved) as partial, partial.open("w", newline="") as file:
            csv.writer(file).writerows(targets)
    try:
        with saved.open(newline="") as file:
            return _targets(csv.reader(file))
    except ValueError as error:
        raise BrokerError(f"{saved} is damaged: delete it, and run this again") from error


def _targets(rows: Iterable[list[str]]) -> list[SpecFile]:
    return [SpecFile(int(plate), int(mjd), int(fiber), run.strip()) for plate, mjd, fiber, run in rows]


def _ask(query: str, skyserver: str) -> requests.Response:
    """SkyServer's answer, or its last failure. It reports some failures as a web page with status 200."""
    retry = RETRY
    while True:
        try:
            with conf.set_temp("skyserver_baseurl", skyserver.rstrip("/")):
                answer: requests.Response = SDSSClass().query_sql_async(
                    query, data_release=RELEASE, timeout=QUERY_SECONDS, cache=False
                )
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
            if not retry.total:
                raise
            asked_to_wait = None
        else:
            failed = answer.status_code in RETRY.status_forcelist or (answer.ok and _is_page(answer))
            if not failed or not retry.total:
                return answer
            asked_to_wait = answer.raw
        retry = retry.increment()
        retry.sleep(asked_to_wait)


def _listed(answer: requests.Response) -> list[SpecFile]:
    rows = csv.reader(line for line in answer.text.splitlines() if line.strip() and not line.startswith("#"))
    if not answer.ok or [name.lower() for name in next(rows, [])] != ["plate", "mjd", "fiberid", "run2d"]:
        raise ValueError(f"it {_said(answer)}")
    if not (targets := _targets(rows)):
        raise ValueError("it found none")
    return targets


def _is_page(answer: requests.Response) -> bool:
    return answer.content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def _said(answer: requests.Response) -> str:
    """A server's own account of a failure, without the markup."""
    text = re.sub(r"(?is)<(script|style)\b.*?</\1>|<[^<>]*>|#Table1", " ", answer.text[:_PAGE_CHARACTERS])
    words = " ".join(html.unescape(text).split())[:_QUOTED_CHARACTERS]
    return f"answered {answer.status_code} {answer.reason}" + (f": {words}" if words else ", and nothing more")


def fetch(targets: list[SpecFile], folder: Path, archive: str, pause: float) -> Iterator[tuple[str, Rejection | None]]:
    """Download the files one at a time, and give the address of each with what was wrong with it, if anything."""
    failures = 0
    with requests.Session() as session:
        session.headers["User-Agent"] = USER_AGENT
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        for target in targets:
            try:
                response = session.get(url := target.url(archive), timeout=FILE_SECONDS)
            except requests.RequestException as error:
                raise BrokerError(f"the archive at {archive} failed ({error}). Run this again to resume") from error
            yield url, (problem := _save(response, folder / target.file))
            failures = failures + 1 if problem else 0
            if failures == MAX_FAILURES_IN_A_ROW and target is not targets[-1]:
                raise BrokerError(f"stopped after {failures} files in a row failed: check the address {archive}")
            time.sleep(pause)


def _save(response: requests.Response, path: Path) -> Rejection | None:
    """Keep the answer only if it is a spectrum."""
    if not response.ok or _is_page(response):
        return Rejection(Cause.UNREADABLE, f"the archive {_said(response)}")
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
