"""Examine spectra: one fit of each as an ordinary object, with its faults, its residual and its p-value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from broker.detect.accounts.contest import leftover
from broker.detect.archetypes.finder import Candidate, Finder
from broker.detect.calibration import combined
from broker.detect.misfit.scan import Scan
from broker.detect.misfit.statistics import own_lines
from broker.detect.transients.alone import Transient, identify_transient
from broker.model.population import Measured, Population
from broker.model.routing import Reading, finder_for
from broker.records.assessment import SURE
from broker.spectra.classes import QSO, STAR
from broker.spectra.cleaning import sound_pixels
from broker.spectra.preprocess import Batch, preprocess
from broker.spectra.resolution import span
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Rejection

LIKELY, NO_GUESS = 0.5, 0.3  # probabilities
PLAIN_LINES = 60.0  # χ² that a spectrum's own lines must explain, beyond as much as its misfit
# A forgiving population excuses much, so a spectrum must also be unlike a transient, and like some ordinary object.
TRANSIENT_SHARE = 0.4  # of the alert rate
DEEP_ENOUGH = 1.5  # the S/N above which an object can be recognised
SELDOM_UNFIT = 0.25  # over the S/N and the span squared, the share of ordinary spectra that are like no object
EJECTA = 0.005  # in redshift: how far the speeds of supernovae of one type differ
SAME_REDSHIFT = {False: 0.001, True: 0.015}  # of 1 + z, for narrow lines and for a quasar's


class Scores(NamedTuple):
    """The numbers of a score record, under its names. All are None for a spectrum that was not scored."""

    snr: float | None = None
    p_value: float | None = None
    kind: str | None = None
    fisher_score: float | None = None
    fisher_score_normalized: float | None = None
    cluster: int | None = None
    coverage: float | None = None
    velocity_offset: float | None = None
    grid: tuple[float, float, int] | None = None
    embedding: list[float] | None = None
    residual_wavelength: float | None = None
    residual_strength: float | None = None


@dataclass(frozen=True, eq=False)
class Evidence:
    """One spectrum under one reading. What only a strange one needs is worked out when it is first asked for."""

    spectrum: Spectrum
    reading: Reading
    scores: Scores
    faults: int
    measured: Measured
    index: int  # its row there

    @property
    def population(self) -> Population:
        return self.reading.population

    @property
    def p_value(self) -> float:
        """NaN if nothing is left to test."""
        p_value = self.scores.p_value or 0.0
        if not (self.reading.is_forgiving and p_value > 0):
            return p_value
        smallest = min(
            p_value, float(combined(np.log([max(self.transient.p_value, 1e-300)]) - 1e-15, TRANSIENT_SHARE)[0])
        )
        if not self.fits_nothing:
            return smallest
        return smallest * min(SELDOM_UNFIT / (self.scores.snr or 1) / span(self.spectrum) ** 2, 1)

    @property
    def fits_nothing(self) -> bool:
        """Whether it is deep enough to be recognised, and yet is like no ordinary object at any redshift."""
        is_deep = (self.scores.snr or 0) > DEEP_ENOUGH
        return is_deep and not (self.is_in_place or (self.likeliest and self.likeliest.probability > NO_GUESS))

    @property
    def is_placed(self) -> bool:
        """Whether its redshift is the sender's, or is more than a guess."""
        return not self.reading.found or self.reading.found.probability > NO_GUESS

    def statistic(self, name: str) -> float:
        """It is 0 if the population has none of that name."""
        statistics = self.measured.examination.statistics if self.measured.examination else {}
        return float(statistics[name][self.index]) if name in statistics else 0

    @cached_property
    def row(self) -> Batch:
        return self.measured.batch[self.index : self.index + 1]

    @cached_property
    def scan(self) -> Scan | None:
        """The residual behind the misfit tests. Few rows need theirs, so the batch has not kept them."""
        misfit = self.population.misfit
        return misfit.examiner.scan(self.row.flux[0], self.row.ivar[0]) if misfit else None

    @cached_property
    def is_in_place(self) -> bool:
        """Whether it is surely of this class and at this redshift."""
        return self.is_mostly_ordinary or bool(self._best_here and self._best_here.probability > SURE)

    @cached_property
    def is_mostly_ordinary(self) -> bool:
        """Whether its own lines outweigh its misfit. A forgiving population's lines can bend to fit anything."""
        if self.reading.found or self.reading.is_forgiving or self.scan is None:
            return False
        return own_lines(self.scan) > PLAIN_LINES + max(leftover(self.scan), 0)

    @cached_property
    def likeliest(self) -> Candidate | None:
        """The ordinary object that it is most like, at its redshift if that is sure and else at any."""
        return self._best_here if self.reading.found or self.is_in_place else self._best_anywhere

    @cached_property
    def _finder(self) -> Finder:
        return finder_for(self.spectrum)

    @cached_property
    def _best_anywhere(self) -> Candidate | None:
        return next(iter(self._finder.find()), None)

    @cached_property
    def _best_here(self) -> Candidate | None:
        if self.reading.found:
            return self.reading.found
        here = self._finder.find(self.reading.redshift)
        return next((each for each in here if each.spectral_class == self.population.spectral_class), None)

    @property
    def elsewhere(self) -> Candidate | None:
        """The rival, unless the declared class and redshift are sure."""
        return None if self.reading.found or self.is_in_place else self.rival

    @property
    def rival(self) -> Candidate | None:
        """Another class or redshift that is likelier than the declared one."""
        if self.reading.found or not (best := self._best_anywhere) or best.probability < LIKELY:
            return None
        is_of_its_class = best.spectral_class == self.population.spectral_class
        return None if is_of_its_class and self.is_at(best) else best

    def is_at(self, candidate: Candidate) -> bool:
        moved = abs(candidate.redshift - self.reading.redshift) - 2 * candidate.redshift_error
        return moved < SAME_REDSHIFT[candidate.spectral_class == QSO] * (1 + self.reading.redshift)

    @cached_property
    def transient(self) -> Transient:
        """The spectrum as a transient: at its redshift if that is sure, or fits about as well as any."""
        pixels = sound_pixels(self.spectrum)
        if self.is_in_place:
            return identify_transient(*pixels, self.reading.redshift)
        anywhere = identify_transient(*pixels)
        if self.population.spectral_class == STAR or not self.is_placed:
            return anywhere
        here = identify_transient(*pixels, self.reading.redshift)
        agrees = abs(anywhere.redshift - here.redshift) < 2 * anywhere.redshift_error + EJECTA
        return here if here.confidence > (anywhere.confidence / 2 if agrees else anywhere.confidence) else anywhere


def examine(spectra: Sequence[Spectrum], readings: Sequence[Reading]) -> list[Evidence | Rejection]:
    """In order. None depends on the others."""
    queues: dict[Population, list[int]] = defaultdict(list)
    for position, reading in enumerate(readings):
        queues[reading.population].append(position)
    results: dict[int, Evidence | Rejection] = {}
    for population, queue in queues.items():
        redshifts = [readings[position].redshift for position in queue]
        batch, refused = preprocess([spectra[position] for position in queue], population.preprocessing, redshifts)
        results.update((queue[n], rejection) for n, rejection in refused.items())
        usable = [position for position in queue if position not in results]
        measured = population.measure(batch, [n for n, each in enumerate(usable) if not spectra[each].flux_calibrated])
        for n, (position, scores, faults) in enumerate(
            zip(usable, _scores(population, measured), batch.faults.tolist(), strict=True)
        ):
            spectrum, reading = spectra[position], readings[position]
            if reading.resolution:
                spectrum = spectrum.model_copy(update={"resolution": reading.resolution})
            results[position] = Evidence(spectrum, reading, scores, faults, measured, n)
    return [results[position] for position in range(len(spectra))]


def _scores(population: Population, measured: Measured) -> Iterator[Scores]:
    (batch, fisher, examination, rare_p, misfit_p), grid = measured, population.grid
    columns = [
        batch.snr.round(2).tolist(),
        measured.p_values.tolist(),
        np.where((rare_p < misfit_p) | (examination is None), "rare", "misfit").tolist(),
        fisher.score.tolist(),
        fisher.normalized.tolist(),
        fisher.cluster.tolist(),
        batch.coverage.round(3).tolist(),
        batch.velocity.round().tolist() if population.standard.aligner else [None] * len(batch),
        [grid.extent] * len(batch),
    ]
    if examination:
        columns.append(examination.embedding.astype(float).round(2).tolist())
        columns.append(grid.wavelength(examination.residual_pixel).round(1).tolist())
        columns.append(examination.residual_strength.astype(float).round(2).tolist())
    return map(Scores, *columns)
