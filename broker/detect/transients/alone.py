"""Recognise and type a transient that dominates its spectrum, with or without a redshift.

At each trial redshift, a few networks weigh three readings: a transient of each kind at this redshift, a transient at
another, and anything else. Small regressions, fitted on objects that the networks never saw, calibrate their answer.
`models/build_typing.py` builds all of them, and CREDITS.md says from what.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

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
    shift_of,
)
from broker.support.arrays import Floats, Ints

SHIPPED = Path(__file__).with_name("alone.npz")
TYPES = ("Ia", "Ibc", "II", "SLSN", "TDE")
SUBTYPES = (("Ia", "91T"), ("Ia", "91bg"), ("Ibc", "Ic-BL"), ("II", "IIn"), ("II", "IIb"))
# The networks' classes are these kinds, then a transient at another redshift, then anything else.
KINDS = (*((each, None) for each in TYPES), *SUBTYPES)
ELSEWHERE, ORDINARY = len(KINDS), len(KINDS) + 1
TRIAL_STEP = 3  # bins
FEWEST_BINS = 120  # such as 5000 to 6600 Å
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


class Reading(NamedTuple):
    """The networks' answer, before it is calibrated."""

    type: str
    subtype: str | None
    shift: float
    spread: float  # of the shift
    inputs: Floats  # at that shift
    for_transient: Floats  # the evidence that it is a transient
    for_type: Floats  # and that it is of this type


class Typist(NamedTuple):
    networks: list[Network]
    arrays: Mapping[str, NDArray[Any]]
    examples: Floats  # the broad features of each

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        networks = [Network.from_arrays(arrays, str(name)) for name in arrays["networks"]]
        return cls(networks, arrays, arrays["examples.features"].astype(np.float32))

    def identify(self, flux: Floats, seen: Floats, redshift: float | None) -> Transient:
        if seen.sum() < FEWEST_BINS or not (redshift is None or -0.01 < redshift <= 10 ** (STEP * MAX_SHIFT) - 1):
            return Transient(0.0, 1.0, "supernova", None, 0.0, None, redshift or 0.0, 0.0, None)
        reading, way = self.read(flux, seen, redshift), "bare" if redshift is None else "placed"
        odds = self.regression(f"{way}.transient", reading.for_transient)
        tail = Tail(*(self.arrays[f"{way}.tail.{part}"] for part in ("scores", "log_shares", "scale")))
        found = 10 ** (STEP * reading.shift) - 1
        error = (1 + found) * np.log(10) * STEP * reading.spread * self.arrays["redshift_error"]
        return Transient(
            probability=_probability(odds),
            p_value=float(np.exp(tail.log_p(np.array(odds)))),
            name="tidal_disruption" if reading.type == "TDE" else "supernova",
            type=None if reading.type == "TDE" else reading.type,
            confidence=_probability(odds) * _probability(self.regression(f"{way}.type", reading.for_type)),
            subtype=reading.subtype,
            redshift=found if redshift is None else redshift,
            redshift_error=float(error) if redshift is None else 0.0,
            phase=10 * float(np.sinh(self.phase(reading.inputs)[0])) if reading.type == "Ia" else None,
        )

    def read(self, flux: Floats, seen: Floats, redshift: float | None) -> Reading:
        shifts = np.arange(0, MAX_SHIFT + 1, TRIAL_STEP) if redshift is None else _nearest_shift(redshift)
        inputs = Outline.of(flux[None], seen[None]).at_rest(np.zeros_like(shifts), shifts)
        prior = trial_weights(shifts)
        each = np.array([network(inputs) for network in self.networks], np.float64)
        each = (each - each[..., ELSEWHERE, None]).clip(-200, 200)
        odds = np.exp(each.mean(axis=0))
        # Beside "a transient at another redshift", a kind's odds are the likelihood of that kind and this redshift.
        joint = prior[:, None] * odds[:, :ELSEWHERE]
        shares = joint.sum(axis=0) @ _IS_OF_TYPE
        best = int(shares.argmax())
        own = joint * _IS_OF_TYPE[:, best] / shares[best]
        peak = int(own.sum(axis=1).argmax())
        near = own.sum(axis=1) * (abs(shifts - shifts[peak]) <= 4 * TRIAL_STEP)
        shift = float(near @ shifts / near.sum())
        spread = np.sqrt(own.sum(axis=1) @ (shifts - shift) ** 2 + TRIAL_STEP**2 / 12)
        kind = int(own.sum(axis=0).argmax())

        placed = np.log(joint.sum())
        ordinary = each.mean(axis=0)[:, ORDINARY]
        here = np.log((joint.sum(axis=1) / odds[:, ORDINARY]).sum())
        anywhere = np.log1p(odds[:, :ELSEWHERE].sum(axis=1)) - ordinary
        likeness = self.likeness(inputs[peak])
        of_type = self.arrays["examples.type"] == TYPES[best]
        closest, rival = likeness[of_type].max(), likeness[~of_type].max()
        for_transient = [here, prior @ anywhere, anywhere.min(), -np.logaddexp(0, -placed), 5 * closest]

        votes = np.einsum("z,nzk->nk", prior, np.exp(each[..., :ELSEWHERE])) @ _IS_OF_TYPE
        leads = np.log(votes[:, best] / np.delete(votes, best, axis=1).sum(axis=1))
        for_type = [leads.mean(), leads.min(), placed, 5 * closest, 5 * (closest - rival), *np.eye(len(TYPES))[best]]
        subtype = KINDS[kind][1] if own[:, kind].sum() >= SURE_SUBTYPE else None
        evidence = (8 * np.arcsinh(np.array(values) / 8) for values in (for_transient, for_type))
        return Reading(TYPES[best], subtype, shift, float(spread), inputs[peak], *evidence)

    def likeness(self, inputs: Floats) -> Floats:
        """The correlation of a spectrum's broad features with each example's, where the spectrum was seen."""
        broad = inputs[: self.examples.shape[1]]
        return np.asarray(self.examples @ broad / np.sqrt((self.examples**2 @ (broad != 0)) * (broad @ broad) + 1e-6))

    def regression(self, name: str, evidence: Floats) -> float:
        return float(evidence @ self.arrays[name][:-1] + self.arrays[name][-1])

    @property
    def phase(self) -> Network:
        return Network.from_arrays(self.arrays, "phase")


def trial_weights(shifts: Ints) -> Floats:
    """The prior of the trial redshifts, which prefers near ones. The networks learnt under it."""
    weights = 1 / (shifts + 25)
    return np.asarray(weights / weights.sum())


def _nearest_shift(redshift: float) -> Ints:
    return np.rint(shift_of(np.array([redshift]))).clip(0, MAX_SHIFT).astype(int)


def _probability(log_odds: float) -> float:
    return float(np.exp(-np.logaddexp(0, -log_odds)))


@cache
def shipped_typist() -> Typist:
    with np.load(SHIPPED, allow_pickle=False) as arrays:
        return Typist.from_arrays(dict(arrays))


def identify_transient(wavelength: Floats, flux: Floats, ivar: Floats, redshift: float | None = None) -> Transient:
    """From a spectrum's own observed pixels. With no redshift, every one up to 0.7 is tried."""
    return shipped_typist().identify(*binned(wavelength, flux, ivar), redshift)


def closest_example(wavelength: Floats, flux: Floats, ivar: Floats, transient: Transient) -> Example:
    """The shipped spectrum of the transient's type whose features are most like these. A disruption's is a model."""
    typist, shift = shipped_typist(), _nearest_shift(transient.redshift)
    outline = Outline.of(*(each[None] for each in binned(wavelength, flux, ivar)))
    likeness = typist.likeness(outline.at_rest(np.zeros_like(shift), shift)[0])
    best = np.where(typist.arrays["examples.type"] == (transient.type or "TDE"), likeness, -np.inf).argmax()
    source, kind, phase, values = (
        typist.arrays[f"examples.{name}"][best] for name in ("source", "type", "phase", "flux")
    )
    seen = np.isfinite(values)
    return Example(str(source), str(kind), float(phase), EXAMPLE_WAVELENGTHS[seen], values[seen].astype(np.float32))
