"""Recognise and type a transient that dominates its spectrum, with or without a redshift.

At each trial redshift, a few networks weigh three readings: a transient of each kind at this redshift, a transient at
another, and anything else. Small regressions, fitted on objects that the networks never saw, calibrate their answer.
`models/build_typing.py` builds all of them, and CREDITS.md says from what.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.detect.calibration import Tail
from broker.detect.phenomena.library import Example
from broker.detect.transients.network import Network
from broker.detect.transients.outline import (
    BLUE_MARGIN,
    MAX_SHIFT,
    REST_BINS,
    STEP,
    WAVELENGTHS,
    Outline,
    binned,
    redshift_of,
    shift_of,
)
from broker.support.arrays import Floats, Ints

SHIPPED = Path(__file__).with_name("alone.npz")
# The last type was learnt from made-up transients. It is never the answer, and only casts doubt on the others.
TYPES = ("Ia", "Ibc", "II", "SLSN", "TDE", "strange")
SUBTYPES = (("Ia", "91T"), ("Ia", "91bg"), ("Ibc", "Ic-BL"), ("II", "IIn"), ("II", "IIb"))
# The networks' classes are these kinds, then a transient at another redshift, then anything else.
KINDS = (*((each, None) for each in TYPES), *SUBTYPES)
ELSEWHERE, ORDINARY = len(KINDS), len(KINDS) + 1
TRIAL_STEP = 3  # bins
FEWEST_BINS = 120  # such as 5000 to 6600 Å
BLUE = 5500  # Å. The ordinary spectra behind the p-value all began below this, so it holds for no others.
SURE_SUBTYPE = 0.75  # the share of its type's probability that a subtype needs
EXAMPLE_WAVELENGTHS = WAVELENGTHS[0] * 10 ** (STEP * (np.arange(0.5, REST_BINS, 2) - BLUE_MARGIN))

_IS_OF_TYPE = np.array([[kind == each for each in TYPES] for kind, _ in KINDS], np.float32)


class Transient(NamedTuple):
    """The best reading of a spectrum as a transient. The rest means little where `probability` is low."""

    probability: float  # that it is a transient, and one at the redshift that was given, if any
    p_value: float  # the share of ordinary spectra that look as much like one
    name: str  # supernova or tidal_disruption
    type: str | None  # a supernova's: Ia, Ibc, II or SLSN
    confidence: float  # the probability that the name and the type are right
    subtype: str | None
    redshift: float
    redshift_error: float  # 0 if the redshift was given
    phase: float | None  # days at rest after maximum light, for type Ia


UNJUDGED = Transient(0.0, 1.0, "supernova", None, 0.0, None, 0.0, 0.0, None)


class Reading(NamedTuple):
    """The networks' answer, before it is calibrated."""

    type: str
    subtype: str | None
    shift: float
    spread: float  # of the shift
    inputs: Floats  # the networks', at that shift
    for_transient: Floats  # the evidence that it is a transient
    for_type: Floats  # and that it is of this type


class Typist:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.arrays = arrays
        self.networks = [Network.from_arrays(arrays, str(name)) for name in arrays["networks"]]
        self.phase = Network.from_arrays(arrays, "phase")
        self.examples = arrays["examples.features"].astype(np.float32)
        self.squares = self.examples**2

    def identify(self, flux: Floats, seen: Floats, redshift: float | None) -> Transient:
        if seen.sum() < FEWEST_BINS or not (redshift is None or -0.01 < redshift <= redshift_of(MAX_SHIFT)):
            return UNJUDGED
        reading, way = self.read(flux, seen, redshift), "bare" if redshift is None else "placed"
        log_odds = self._regression(f"{way}.transient", reading.for_transient)
        tail = Tail(*(self.arrays[f"{way}.tail.{part}"] for part in ("scores", "log_shares", "scale")))
        found = redshift_of(reading.shift)
        error = redshift_of(reading.shift + reading.spread * float(self.arrays["redshift_error"])) - found
        return Transient(
            probability=_probability(log_odds),
            p_value=float(np.exp(tail.log_p(np.array(log_odds)))) if seen[WAVELENGTHS < BLUE].any() else 1.0,
            name="tidal_disruption" if reading.type == "TDE" else "supernova",
            type=None if reading.type == "TDE" else reading.type,
            confidence=_probability(log_odds) * _probability(self._regression(f"{way}.type", reading.for_type)),
            subtype=reading.subtype,
            redshift=found if redshift is None else redshift,
            redshift_error=error if redshift is None else 0.0,
            phase=10 * float(np.sinh(self.phase(reading.inputs)[0])) if reading.type == "Ia" else None,
        )

    def read(self, flux: Floats, seen: Floats, redshift: float | None) -> Reading:
        shifts, inputs = _trials(flux, seen, redshift)
        prior = trial_weights(shifts)
        logits = np.array([network(inputs) for network in self.networks], np.float64)
        logits = (logits - logits[..., ELSEWHERE, None]).clip(-200, 200)
        # Against "a transient at another redshift", a kind's odds are the likelihood of that kind at this redshift.
        odds, ordinary = np.exp(logits[..., :ELSEWHERE].mean(axis=0)), logits[..., ORDINARY].mean(axis=0)
        shares = prior @ odds @ _IS_OF_TYPE
        best = int(shares[:-1].argmax())
        posterior = prior[:, None] * odds * _IS_OF_TYPE[:, best] / shares[best]  # of shift and kind, given the type
        by_shift, by_kind = posterior.sum(axis=1), posterior.sum(axis=0)
        peak = int(by_shift.argmax())
        shift = float(np.average(shifts, weights=by_shift * (abs(shifts - shifts[peak]) <= 4 * TRIAL_STEP)))
        spread = float(np.sqrt(by_shift @ (shifts - shift) ** 2 + TRIAL_STEP**2 / 12))
        subtype = KINDS[by_kind.argmax()][1] if by_kind.max() >= SURE_SUBTYPE else None

        likeness, of_type = 5 * self.likeness(inputs[peak]), self.arrays["examples.type"] == TYPES[best]
        closest, rival = likeness[of_type].max(), likeness[~of_type].max()
        # The log odds of a transient against anything else: one at a trial redshift, then one at any.
        here = np.log(prior @ (odds.sum(axis=1) * np.exp(-ordinary)))
        anywhere = np.log1p(odds.sum(axis=1)) - ordinary
        for_transient = [here, prior @ anywhere, anywhere.min(), -np.log1p(1 / shares.sum()), closest]
        # Each network's own lead for the type. They disagree on what is unlike all that they learnt.
        votes = prior @ np.exp(logits[..., :ELSEWHERE]) @ _IS_OF_TYPE
        is_best = np.arange(len(TYPES)) == best
        leads = np.log(votes[:, best] / (votes @ ~is_best))
        for_type = [leads.mean(), leads.min(), np.log(shares.sum()), closest, closest - rival, *is_best]
        evidence = (8 * np.arcsinh(np.array(values) / 8) for values in (for_transient, for_type))
        return Reading(TYPES[best], subtype, shift, spread, inputs[peak], *evidence)

    def likeness(self, inputs: Floats) -> Floats:
        """The correlation of a spectrum's broad features with each example's, where the spectrum was seen."""
        broad = inputs[: self.examples.shape[1]]
        return np.asarray(self.examples @ broad / np.sqrt((self.squares @ (broad != 0)) * (broad @ broad) + 1e-6))

    def _regression(self, name: str, evidence: Floats) -> float:
        """Rounded, since the networks' last digits depend on how many threads BLAS has."""
        return round(float(evidence @ self.arrays[name][:-1] + self.arrays[name][-1]), 2)


def trial_weights(shifts: Ints) -> Floats:
    """The prior of the trial redshifts, which prefers near ones. The networks learnt under it."""
    weights = 1 / (shifts + 25)
    return np.asarray(weights / weights.sum())


def _trials(flux: Floats, seen: Floats, redshift: float | None) -> tuple[Ints, Floats]:
    """The shifts to try, and the networks' inputs at each."""
    shifts = np.arange(0, MAX_SHIFT + 1, TRIAL_STEP)
    if redshift is not None:
        shifts = np.array([min(max(round(float(shift_of(redshift))), 0), MAX_SHIFT)])
    return shifts, Outline.of(flux[None], seen[None]).at_rest(np.zeros_like(shifts), shifts)


def _probability(log_odds: float) -> float:
    return float(np.exp(-np.logaddexp(0, -log_odds)))


@cache
def shipped_typist() -> Typist:
    with np.load(SHIPPED, allow_pickle=False) as arrays:
        return Typist(dict(arrays))


def identify_transient(wavelength: Floats, flux: Floats, ivar: Floats, redshift: float | None = None) -> Transient:
    """From a spectrum's own observed pixels. With no redshift, every one up to 0.7 is tried."""
    return shipped_typist().identify(*binned(wavelength, flux, ivar), redshift)


def closest_example(wavelength: Floats, flux: Floats, ivar: Floats, transient: Transient) -> Example:
    """The shipped spectrum of the transient's type whose features are most like these. A disruption's is a model."""
    typist, (_, inputs) = shipped_typist(), _trials(*binned(wavelength, flux, ivar), transient.redshift)
    likeness = typist.likeness(inputs[0])
    best = np.where(typist.arrays["examples.type"] == (transient.type or "TDE"), likeness, -np.inf).argmax()
    source, kind, phase, values = (
        typist.arrays[f"examples.{name}"][best] for name in ("source", "type", "phase", "flux")
    )
    seen = np.isfinite(values)
    return Example(str(source), str(kind), float(phase), EXAMPLE_WAVELENGTHS[seen], values[seen].astype(np.float32))
