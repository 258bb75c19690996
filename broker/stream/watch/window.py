"""Score records in, and the window of arrays that the group tests need."""

from collections import OrderedDict
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from broker.detect.groups.candidate import STRANGE
from broker.detect.groups.window import NO_EXPOSURE, Window
from broker.detect.misfit.embedding import SIZE
from broker.records.assessment import Assessment, Flag
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid

LARGEST = 1e6  # no number of a record that `serve` wrote comes near this

_FAULTS: dict[str, int] = {Flag[str(fault.name)]: int(fault) for fault in Fault}
_UNFAMILIAR = {Flag.UNFAMILIAR_SURVEY, Flag.UNFAMILIAR_REDSHIFT}


def exposure_number(exposure_id: str | None) -> int:
    return int.from_bytes(blake2b(exposure_id.encode(), digest_size=7).digest()) if exposure_id else NO_EXPOSURE


def is_comparable(record: Assessment) -> bool:
    """Whether the record has all that the tests need, in numbers that make sense."""
    numbers = (record.residual_wavelength, record.snr, record.coverage, 1 + (record.redshift or 0))
    return (
        len(record.embedding or ()) == SIZE
        and None not in (record.residual_strength, record.cluster, record.p_value, record.redshift)
        and all(number is not None and 0 < number < LARGEST for number in numbers)
        and sum(map(abs, [*(record.embedding or ()), record.residual_strength or 0, record.cluster or 0])) < LARGEST
    )


class Recent:
    """One spectrum of each of the last `size` objects."""

    def __init__(self, size: int, grid: Grid) -> None:
        self.arrivals = 0
        self.records: dict[int, Assessment] = {}
        """By serial number."""
        self._size, self._grid = size, grid
        self._serials: OrderedDict[str, int] = OrderedDict()
        self._window, self._built, self._gone = self._arrays([]), 0, list[int]()

    def add(self, record: Assessment) -> bool:
        """Whether the object is new. If not, its latest spectrum counts, unless it was strange and has faded."""
        key = record.identity()
        if key in self._serials and (self.records[self._serials[key]].p_value or 0) < min(STRANGE, record.p_value or 0):
            return False
        earlier = self._serials.pop(key, None)
        self._serials[key], self.records[self.arrivals] = self.arrivals, record
        self.arrivals += 1
        if earlier is not None or len(self.records) > self._size:
            self._gone.append(self._serials.popitem(last=False)[1] if earlier is None else earlier)
            del self.records[self._gone[-1]]
        return earlier is None

    def window(self) -> Window:
        new = [serial for serial in range(self._built, self.arrivals) if serial in self.records]
        kept = self._window[~np.isin(self._window.serial, self._gone)]
        self._window, self._built, self._gone = Window.join([kept, self._arrays(new)]), self.arrivals, []
        return self._window

    def _arrays(self, serials: Sequence[int]) -> Window:
        records = [self.records[serial] for serial in serials]
        rows = [(r.residual_wavelength, r.residual_strength, r.redshift, r.snr, r.coverage, r.p_value) for r in records]
        wavelength, strength, redshift, snr, coverage, p_value = np.array(rows).reshape(-1, 6).T
        return Window(
            embedding=np.array([record.embedding for record in records], np.float32).reshape(-1, SIZE),
            residual_pixel=self._grid.pixel(wavelength).astype(np.float32),
            residual_strength=strength.astype(np.float32),
            redshift=redshift.astype(np.float32),
            snr=snr.astype(np.float32),
            coverage=coverage.astype(np.float32),
            cluster=np.array([record.cluster for record in records], int),
            faults=np.array([sum(_FAULTS.get(flag, 0) for flag in set(record.flags)) for record in records], int),
            serial=np.array(serials, int),
            exposure=np.array([exposure_number(record.exposure_id) for record in records], int),
            p_value=p_value,
            familiar=np.array([_UNFAMILIAR.isdisjoint(record.flags) for record in records], bool),
        )
