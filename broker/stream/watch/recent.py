"""The latest score records, and the window of arrays that the group tests make of them."""

from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from broker.detect.groups.candidate import STRANGE
from broker.detect.groups.window import NO_EXPOSURE, NO_POPULATION, StreamWindow
from broker.detect.phenomena.definitions import WRONG_REDSHIFT
from broker.records.assessment import Assessment
from broker.records.embedding import SIZE
from broker.spectra.faults import Fault
from broker.spectra.instruments import survey_name
from broker.spectra.objects import Objects
from broker.stream.watch.references import References

LARGEST = 1e6  # no number of a record that `serve` wrote comes near this

_FAULTS: dict[str, int] = {str(fault.name).lower(): int(fault) for fault in Fault}
_NO_EMBEDDING = [0.0] * SIZE


class Arrival(NamedTuple):
    """A score record as `watch` keeps it."""

    record: Assessment
    time: datetime
    """When it was written to `scores`."""
    population: int
    """The number of its reference sample."""

    @property
    def is_strange(self) -> bool:
        return self.record.p_value is not None and self.record.p_value <= STRANGE


def is_comparable(record: Assessment) -> bool:
    """Whether the record has all that the tests need, in numbers that make sense."""
    numbers = (record.residual_wavelength, record.snr, record.coverage)
    return (
        len(record.embedding or ()) == SIZE
        and None not in (record.residual_strength, record.cluster, record.p_value)
        and all(number is not None and 0 < number < LARGEST for number in numbers)
        and sum(map(abs, [*(record.embedding or ()), record.residual_strength or 0, record.cluster or 0])) < LARGEST
    )


class RecentRecords:
    """One record for each of the last `size` objects."""

    def __init__(self, size: int, references: References) -> None:
        self.count = 0
        """How many have been added, which is also the next serial number."""
        self.arrivals: dict[int, Arrival] = {}
        """By serial number."""
        self._size, self._references = size, references
        self._objects, self._serial_of_object = Objects(), OrderedDict[int, int]()
        self._window, self._in_window_before, self._dropped = self._arrays([]), 0, list[int]()

    def add(self, arrival: Arrival) -> bool:
        """Whether the object is new. If not, its latest spectrum counts, unless an earlier one was stranger."""
        number, new = self._objects.add(arrival.record)
        if not new:
            earlier = self.arrivals[self._serial_of_object[number]]
            if earlier.is_strange and _p_value(earlier.record) < _p_value(arrival.record):
                return False
            self._drop(number)
        self._serial_of_object[number], self.arrivals[self.count] = self.count, arrival
        self.count += 1
        if len(self.arrivals) > self._size:
            self._drop(oldest := next(iter(self._serial_of_object)))
            self._objects.forget(oldest)
        return new

    def window(self) -> StreamWindow:
        new = [serial for serial in range(self._in_window_before, self.count) if serial in self.arrivals]
        kept = self._window.where(~np.isin(self._window.serial, self._dropped))
        self._window = StreamWindow.join([kept, self._arrays(new)]) if new else kept
        self._in_window_before, self._dropped = self.count, []
        return self._window

    def _drop(self, number: int) -> None:
        self._dropped.append(self._serial_of_object.pop(number))
        del self.arrivals[self._dropped[-1]]

    def _arrays(self, serials: Sequence[int]) -> StreamWindow:
        arrivals = [self.arrivals[serial] for serial in serials]
        records, population = [each.record for each in arrivals], np.array([each.population for each in arrivals], int)
        wavelength, strength, redshift, snr, coverage, cluster = np.array([*map(_numbers, arrivals)]).reshape(-1, 6).T
        pixel = np.zeros(len(records), np.float32)
        for number in set(population.tolist()) - {NO_POPULATION}:
            pixel[population == number] = self._references.tests[number].grid.pixel(wavelength[population == number])
        embeddings = [_NO_EMBEDDING if each.population == NO_POPULATION else each.record.embedding for each in arrivals]
        return StreamWindow(
            embedding=np.array(embeddings, np.float32).reshape(-1, SIZE),
            residual_pixel=pixel,
            residual_strength=strength.astype(np.float32),
            redshift=redshift.astype(np.float32),
            snr=snr.astype(np.float32),
            coverage=coverage.astype(np.float32),
            cluster=cluster.astype(int),
            faults=np.array([sum(_FAULTS.get(flag, 0) for flag in set(record.flags)) for record in records], int),
            serial=np.array(serials, int),
            survey=np.array([_number(survey_name(record.survey)) for record in records], int),
            exposure=np.array([*map(_exposure_number, records)], int),
            population=population,
            p_value=np.array([*map(_p_value, records)], float),
            wrong_redshift=np.array([record.looks_like == WRONG_REDSHIFT for record in records], bool),
        )


def _numbers(arrival: Arrival) -> tuple[float | None, ...]:
    if arrival.population == NO_POPULATION:
        return (0,) * 6
    each = arrival.record
    return each.residual_wavelength, each.residual_strength, each.redshift, each.snr, each.coverage, each.cluster


def _p_value(record: Assessment) -> float:
    return 1 if record.p_value is None else record.p_value


def _exposure_number(record: Assessment) -> int:
    """Surveys number their exposures independently."""
    return _number(f"{survey_name(record.survey)}\n{record.exposure_id}") if record.exposure_id else NO_EXPOSURE


@lru_cache(maxsize=1024)
def _number(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=7).digest())
