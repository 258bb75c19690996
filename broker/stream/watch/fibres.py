"""Fibres whose spectra are strange in exposure after exposure, whatever the shape of the fault.

A fibre gives one spectrum in each exposure, so this needs a longer memory than the window's.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import bdtrc

from broker.detect.groups.candidate import FALSE_GROUPS, FAULT_TESTS, STRANGE, Candidate, per_spectrum
from broker.detect.groups.storms import HARMFUL, MOST_RATE
from broker.spectra.instruments import survey_name
from broker.spectra.objects import Identity
from broker.stream.watch.recent import Arrival
from broker.stream.watch.report import GroupReport

EXPOSURES_REMEMBERED = 48  # for each fibre
MOST_FIBRES, MOST_OPEN_EXPOSURES = 20_000, 1_000
FEWEST_STRANGE = 5
FEWEST_OTHERS = 5  # an exposure with fewer other fibres cannot show that a fault keeps to one
SURE_SIZE = 10  # spectra, after which an exposure that is bad as a whole is left out of its fibres' histories
SOUND_FIBRE = 3.0  # times the rate of strange spectra in the other fibres

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(eq=False, slots=True)
class _Exposure:
    """Its counts go on growing after a fibre has noted it."""

    spectra: int = 0
    strange: int = 0


class _History(NamedTuple):
    exposures: deque[_Exposure]
    strange: dict[_Exposure, Arrival]


class Fibres:
    """`add` every record. `reports` then gives the faulty fibres that have had a strange spectrum since last time."""

    def __init__(self) -> None:
        self.suspects: dict[tuple[str, int], _History] = {}
        self.is_overdue = False
        """Whether `reports` must be called now, because a suspect's evidence is about to be forgotten."""
        self._histories: OrderedDict[tuple[str, int], _History] = OrderedDict()
        self._exposures: OrderedDict[tuple[str, str | None], _Exposure] = OrderedDict()

    def add(self, arrival: Arrival) -> None:
        record = arrival.record
        if record.fiber is None or record.p_value is None:
            return
        survey = survey_name(record.survey)
        history = _latest(self._histories, (survey, record.fiber), _new_history, MOST_FIBRES)
        exposure = _latest(self._exposures, (survey, record.exposure_id), _Exposure, MOST_OPEN_EXPOSURES)
        if exposure in history.exposures:
            if record.exposure_id:
                return
            exposure = self._exposures[survey, None] = _Exposure()  # With no identifier, a repeat starts the next one.
        stormy = exposure.spectra >= SURE_SIZE and exposure.strange > HARMFUL * exposure.spectra
        exposure.spectra += 1
        exposure.strange += arrival.is_strange
        if stormy or (arrival.is_strange and _seen_before(arrival, history)):
            return
        history.exposures.append(exposure)
        if len(history.exposures) > EXPOSURES_REMEMBERED:
            history.strange.pop(history.exposures.popleft(), None)
        if arrival.is_strange:
            history.strange[exposure] = arrival
            if _test(history, record.fiber):
                self.suspects[survey, record.fiber] = history
        if (survey, record.fiber) in self.suspects and len(history.exposures) == EXPOSURES_REMEMBERED:
            self.is_overdue |= history.exposures[0] in history.strange

    def reports(self) -> Iterator[GroupReport]:
        """Each suspect is tested again, because its latest exposure may since have turned out bad as a whole."""
        suspects, self.suspects, self.is_overdue = self.suspects, {}, False
        return filter(None, (_test(history, fiber) for (_, fiber), history in suspects.items()))


def _new_history() -> _History:
    return _History(deque(), {})


def _latest(table: OrderedDict[Key, Value], key: Key, new: Callable[[], Value], limit: int) -> Value:
    """The entry for a key, made if need be. Beyond `limit`, the one used longest ago is dropped."""
    table[key] = table.pop(key, None) or new()
    if len(table) > limit:
        table.popitem(last=False)
    return table[key]


def _seen_before(arrival: Arrival, history: _History) -> bool:
    """One strange object that is observed again and again is no fault of its fibre."""
    identity = Identity.of(arrival.record)
    return any(identity.matches(Identity.of(each.record)) for each in history.strange.values())


def _test(history: _History, fiber: int) -> GroupReport | None:
    """The binomial tail since each strange spectrum, against the rate in the other fibres of the same exposures."""
    if len(history.strange) < FEWEST_STRANGE:
        return None
    latest_first = [each for each in reversed(history.exposures) if each.spectra > FEWEST_OTHERS]
    strange = np.array([each in history.strange for each in latest_first], int)
    counts, sizes = strange.cumsum(), np.arange(1, len(strange) + 1)
    others = np.array([(each.strange, each.spectra - 1) for each in latest_first]).reshape(-1, 2)
    rates = np.maximum(((others[:, 0] - strange) / others[:, 1]).cumsum() / sizes, STRANGE)
    tails = bdtrc(counts - 1, sizes, np.minimum(SOUND_FIBRE * rates, MOST_RATE))
    # Only a strange spectrum starts a test, and it tries a span back to each earlier one.
    p = np.where(counts >= FEWEST_STRANGE, per_spectrum(tails, FAULT_TESTS * rates * len(history.strange)), 1)
    if p.min(initial=1) > FALSE_GROUPS:
        return None
    size = int(p.argmin()) + 1
    members = [history.strange[each] for each in reversed(latest_first[:size]) if each in history.strange]
    candidate = Candidate("alerts", np.empty(0, int), size, float(rates[size - 1] * size), float(p.min()))
    return GroupReport(candidate, members, instrument=True, fiber=fiber)
