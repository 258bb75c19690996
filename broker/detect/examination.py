"""Test a batch for misfit, mending its faults and testing again."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from broker.detect.faults.mending import mend
from broker.detect.faults.places import Places
from broker.detect.misfit.embedding import embed
from broker.detect.misfit.scan import Misfit, Scan, scan_row
from broker.detect.misfit.statistics import (
    CONDITIONS,
    CONTINUUM_STATISTICS,
    STATISTICS,
    Zones,
    conditions,
    measure,
)
from broker.detect.phenomena.hosts import Bins
from broker.detect.phenomena.searches import KnownThings, Searches, SearchModel, run_searches
from broker.detect.transients.hosted import HostedSearch
from broker.jit import kernel
from broker.records.embedding import SIZE
from broker.spectra.faults import Fault
from broker.spectra.lines import LineList
from broker.spectra.preprocess import Batch, Preprocessing, rescale
from broker.support.arrays import Bools, Floats, Ints

MOST_REPAIRS = 3  # a spectrum that still seems faulty after these is more likely not of its class at all
FLATTENINGS = 2  # the smooth continuum lags behind a steep response, so it is divided out again
DIMMEST_RESPONSE = 0.02  # of the usual; below this a spectrograph sees nothing
LOWEST_LOG_ODDS = -10.0  # of a supernova. A statistic cannot be negative, so it is measured from here.

_ALL = slice(None)
_NO_SIGNAL, _ROUGHNESS = int(Fault.NO_SIGNAL), CONDITIONS.index("roughness")


class Examination(NamedTuple):
    """One entry of each array for every row."""

    statistics: dict[str, Floats]
    conditions: dict[str, Floats]
    embedding: Floats
    residual_pixel: Ints
    residual_strength: Floats

    def columns(
        self, statistics: Sequence[str], conditions: Sequence[str], rows: slice | Bools = _ALL
    ) -> tuple[Floats, Floats]:
        """Some statistics and conditions, by name."""
        chosen = (
            [self.statistics[name][rows] for name in statistics],
            [self.conditions[name][rows] for name in conditions],
        )
        return np.array(chosen[0]).T.copy(), np.array(chosen[1]).T.copy()

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The statistics and conditions of them all. The rest, which calibration does not need, is left empty."""

        def joined(tables: list[dict[str, Floats]]) -> dict[str, Floats]:
            return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

        statistics, conditions = (
            joined([each.statistics for each in parts]),
            joined([each.conditions for each in parts]),
        )
        return cls(statistics, conditions, np.empty(0), np.empty(0, int), np.empty(0))


class _Found(NamedTuple):
    """The same, as a kernel fills it in."""

    statistics: Floats  # STATISTICS, and then the searches
    conditions: Floats
    embedding: Floats
    residual_pixel: Ints
    residual_strength: Floats


class Examiner:
    """Examines batches against one misfit model."""

    def __init__(
        self, misfit: Misfit, lines: LineList, settings: Preprocessing, known: KnownThings, search_model: SearchModel
    ) -> None:
        self.misfit, self.lines, self.known, self.search_model = misfit, lines, known, search_model
        self.grid, self.zones = settings.grid, Zones.on(settings.grid, lines)
        self._places = [Places.of(instrument, lines, settings.grid) for instrument in settings.instruments.values()]
        self._repairs = MOST_REPAIRS if settings.mask_artefacts else 0
        self._names = (*STATISTICS, *(each.statistic for each in known.searched_for))

    @cached_property
    def supernovae(self) -> HostedSearch | None:
        hosts, guide = self.search_model.hosts, self.misfit.split.guide
        return HostedSearch(hosts, Bins.on(self.grid, self.lines, guide), self.grid) if hosts else None

    @cached_property
    def _searches(self) -> Searches:
        return self.known.searches(self.misfit, self.search_model)

    def __call__(self, batch: Batch, uncalibrated: Sequence[int] = ()) -> Examination:
        """The batch is mended in place. Rows that are `uncalibrated` are judged by their lines alone."""
        count, known = len(batch), self.known
        for n in uncalibrated:
            batch.snr[n], batch.coverage[n] = self._give_usual_continuum(batch.flux[n], batch.ivar[n])
        found = _Found(
            np.empty((count, len(self._names)), np.float32),
            np.empty((count, len(CONDITIONS))),
            np.zeros((count, SIZE), np.float32),
            np.empty(count, np.int64),
            np.empty(count, np.float32),
        )
        columns = batch.flux, batch.ivar, batch.snr, batch.coverage, batch.faults, self.shifts(batch)
        for index in set(batch.instrument.tolist()):
            rows, places = np.flatnonzero(batch.instrument == index), self._places[index]
            _examine(found, rows, *columns, self.misfit, self.zones, places, self._searches, self._repairs)
        statistics: dict[str, Floats] = {}
        for name, column in zip(self._names, found.statistics.T, strict=True):
            statistics[name] = np.maximum(statistics[name], column) if name in statistics else column
        of_the_continuum = list(CONTINUUM_STATISTICS)
        for each in (templates.phenomenon for templates in known.searched_templates):
            rivals = [statistics[rival.statistic] for rival in known.searched_for if rival.name in each.rivals]
            statistics[each.statistic] *= np.all([statistics[each.statistic] >= rival for rival in rivals], axis=0)
            of_the_continuum.append(each.statistic)
        if known.supernova and self.supernovae:
            log_odds = self.supernovae.log_odds(batch.flux, batch.ivar)
            for each in known.learnt:
                statistics[each.statistic] = np.sqrt(2 * np.maximum(log_odds - LOWEST_LOG_ODDS, 0))
                of_the_continuum.append(each.statistic)
        for name in of_the_continuum if len(uncalibrated) else ():
            statistics[name][list(uncalibrated)] = 0
        return Examination(statistics, dict(zip(CONDITIONS, found.conditions.T, strict=True)), *found[2:])

    def _give_usual_continuum(self, flux: Floats, ivar: Floats) -> tuple[float, float]:
        """Divide an unknown response out of a row, in place, and return its new S/N and coverage."""
        for _ in range(FLATTENINGS):
            response = self.scan(flux, ivar).continuum / self.misfit.split.guide
            usable = response > DIMMEST_RESPONSE
            flux /= np.where(usable, response, np.nan)
            ivar *= np.where(usable, response, 0) ** 2
        return rescale(flux, ivar, self.misfit.split.template)

    def scan(self, flux: Floats, ivar: Floats) -> Scan:
        return scan_row(self.misfit, flux, ivar)

    def model(self, scan: Scan) -> Floats:
        """The flux of the ordinary object that a scan has fitted."""
        return self.misfit.split.join(scan.shape.fit.model, scan.lines.fit.model)

    def shifts(self, batch: Batch) -> Floats:
        """The pixels by which each row's redshift has moved it."""
        return np.asarray(np.log10(1 + batch.redshift) / self.grid.step)


@kernel
def _examine(
    found: _Found,
    rows: Ints,
    flux: Floats,
    ivar: Floats,
    snr: Floats,
    coverage: Floats,
    faults: Ints,
    shifts: Floats,
    misfit: Misfit,
    zones: Zones,
    places: Places,
    searches: Searches,
    repairs: int,
) -> None:
    for n in rows:
        scan = scan_row(misfit, flux[n], ivar[n])
        for _ in range(0 if faults[n] == _NO_SIGNAL else repairs):
            mended = mend(flux[n], ivar[n], scan, misfit, zones.clear, places, shifts[n])
            if not mended:
                break
            faults[n] |= mended
            snr[n], coverage[n] = rescale(flux[n], ivar[n], misfit.split.template)
            scan = scan_row(misfit, flux[n], ivar[n])
        for k, value in enumerate(measure(zones, scan)):
            found.statistics[n, k] = value
        for k, value in enumerate(conditions(scan, snr[n], coverage[n])):
            found.conditions[n, k] = value
        roughness = found.conditions[n, _ROUGHNESS]
        run_searches(searches, scan, zones.clear, shifts[n], roughness, found.statistics[n, len(STATISTICS) :])
        found.residual_pixel[n], found.residual_strength[n] = embed(scan, found.embedding[n])
