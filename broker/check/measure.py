"""Score some spectra and planted copies of them, and count what happened in each population."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator

from broker.batch.rows import assess_safely
from broker.check.trials import LINE, SUPERNOVA, TROUGH, Host, Trial, kinds_for, run_trials
from broker.check.verdict import NEAR, concluded, interval
from broker.detect.phenomena.definitions import UNEXPLAINED
from broker.model.fitness import Check, Completeness, Honesty, NameCount, PopulationCheck, fingerprint
from broker.model.frozen import BATCH, Model
from broker.records.assessment import Assessment
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Bools
from broker.support.errors import Rejection

PLANTINGS, STORED_PLANTINGS = 3000, 400
FEWEST_HOSTS, MOST_HOSTS = 20, 500  # of a population: to plant in, and to keep in memory
WEIGHTS = {SUPERNOVA: 4, LINE: 2}  # times the usual plantings, since rates and the test for blindness need more
BLATANT_SIGMAS, BLATANT_STRENGTH = 10, 0.4
NO_POPULATION = "(none)"


@dataclass
class Scored:
    """What one population made of its spectra."""

    spectra: int = 0
    trained_on: int = 0
    set_aside: Counter[str] = field(default_factory=Counter)
    rows: list[tuple[float, float, float, bool]] = field(default_factory=list)  # S/N, redshift, p, and if it alerted
    doubts: dict[str, list[float]] = field(default_factory=dict)  # for each name, 1 − confidence of its alerts
    hosts: list[Host] = field(default_factory=list)
    spectral_class: str | None = None

    def add(self, spectrum: Spectrum, found: Assessment, trained_on: bool, rng: Generator) -> None:
        self.spectra += 1
        if found.verdict not in ("normal", "novel"):
            self.set_aside[re.split(r"[:;(]| -?\d", found.reason or found.verdict)[0].strip()] += 1
        elif trained_on:
            self.trained_on += 1
        else:
            redshift = spectrum.redshift if spectrum.has_redshift else found.match.redshift if found.match else None
            host = Host(spectrum, found.snr or 0, np.nan if redshift is None else redshift)
            self.rows.append((*host[1:], found.p_value or 0, found.verdict == "novel"))
            self.spectral_class = found.judged_as
            if found.verdict == "novel":
                confidence = found.match and found.match.confidence
                self.doubts.setdefault(found.looks_like or UNEXPLAINED, []).append(1 - (confidence or 0))
            elif len(self.hosts) < MOST_HOSTS:
                self.hosts.append(host)
            elif (place := int(rng.integers(len(self.rows)))) < MOST_HOSTS:  # so that each is as likely to be kept
                self.hosts[place] = host


def check(
    model: Model,
    inputs: Iterable[Spectrum | Rejection],
    *,
    alert_rate: float | None = None,
    plantings: int = PLANTINGS,
    seed: int = 0,
    marked: Mapping[str, Spectrum | None] | None = None,
    progress: Callable[[Iterable[Any], str, int], Iterable[Any]] = lambda items, *_: items,
) -> Check:
    """`marked` holds the spectra that must still alert, by identifier. Those not for science are left out."""
    rate, rng = model.manifest.recipe.alert_rate if alert_rate is None else alert_rate, np.random.default_rng(seed)
    scored = _scored(model, inputs, rate, rng)
    kinds = [
        (name, kind)
        for name, each in scored.items()
        for kind in kinds_for(model, each.spectral_class) * (plantings > 0 and len(each.hosts) >= FEWEST_HOSTS)
        for _ in range(WEIGHTS.get(kind.name, 1))
    ]
    trials: dict[str, list[Trial]] = defaultdict(list)
    for name, kind in progress(kinds, "Planting", len(kinds)):
        hosts, count = scored[name].hosts, len(kind.strengths) * -(-plantings // (len(kinds) * len(kind.strengths)))
        chosen = np.resize(rng.permutation(len(hosts)), count).tolist()
        trials[name] += run_trials(model, rate, kind, [hosts[n] for n in chosen], rng)
    populations = [_summed_up(name, each, trials[name], rate) for name, each in scored.items()]
    present = assess_safely(model, list(filter(None, (marked or {}).values())), rate)
    verdicts = dict.fromkeys(marked or (), "absent") | {each.spectrum_id: each.verdict for each in present}
    return concluded(sorted(populations, key=lambda each: -each.spectra), rate, verdicts)


def check_in_training(model: Model, held_out: Iterable[Spectrum]) -> Check:
    """A quick one for a new version to store. Its few plantings are not split into thirds."""
    found = check(model, held_out, plantings=STORED_PLANTINGS, seed=model.manifest.recipe.seed)
    for each in found.populations:
        each.completeness[:] = [row for row in each.completeness if row.by == "all"]
    return found


def _scored(model: Model, inputs: Iterable[Spectrum | Rejection], rate: float, rng: Generator) -> dict[str, Scored]:
    scored: dict[str, Scored] = defaultdict(Scored)
    rest, known = iter(inputs), set(model.fingerprints.tolist())
    while some := list(islice(rest, BATCH)):
        for refused in (each for each in some if isinstance(each, Rejection)):
            scored[NO_POPULATION].spectra += 1
            scored[NO_POPULATION].set_aside[str(refused.cause)] += 1
        spectra = [each for each in some if isinstance(each, Spectrum) and each.purpose == "science"]
        for spectrum, found in zip(spectra, assess_safely(model, spectra, rate), strict=True):
            scored[found.population or NO_POPULATION].add(spectrum, found, fingerprint(spectrum) in known, rng)
    return scored


def _summed_up(name: str, scored: Scored, trials: Sequence[Trial], rate: float) -> PopulationCheck:
    snr, redshift, p_value, alerted = np.reshape(scored.rows, (-1, 4)).T
    near = (alerted == 0) & (p_value <= rate + NEAR * (1 - rate))
    honesty, completeness = [], []
    for band, inside, tried in _bands({"snr": snr, "redshift": redshift}, trials):
        counts = {"spectra": inside.sum(), "alerts": alerted[inside].sum(), "near_misses": near[inside].sum()}
        honesty.append(Honesty(**band, **counts))
        for phenomenon, strength in sorted({each[:2] for each in tried}):
            cell = [each for each in tried if each[:2] == (phenomenon, strength)]
            counts = {"alerted": sum(each.alerted for each in cell), "named": sum(each.named for each in cell)}
            completeness.append(
                Completeness(**band, phenomenon=phenomenon, strength=strength, planted=len(cell), **counts)
            )
    doubts = {each.phenomenon: list[float]() for each in trials} | scored.doubts
    blatant = [
        each.alerted
        for each in trials
        if each.phenomenon == LINE and each.strength >= max(BLATANT_STRENGTH, BLATANT_SIGMAS / each.snr)
    ]
    return PopulationCheck(
        name=name,
        spectra=scored.spectra,
        set_aside=dict(scored.set_aside.most_common()),
        trained_on=scored.trained_on,
        honesty=honesty,
        names=[
            NameCount(
                name=looks_like,
                alerts=len(each),
                false_per_100k=round(1e5 * sum(each) / len(snr)),
                at_most_per_100k=round(1e5 * interval(len(each), len(snr), 0.05)[1]),
            )
            for looks_like, each in sorted(doubts.items())
            if looks_like not in (UNEXPLAINED, LINE, TROUGH)
        ],
        completeness=completeness,
        blatant=(sum(blatant), len(blatant)),
    )


def _bands(columns: Mapping[str, Any], trials: Sequence[Trial]) -> Iterator[tuple[dict[str, Any], Bools, list[Trial]]]:
    """The whole, and then the thirds by each column: a band's fields, its spectra and its trials."""
    yield {}, np.ones(len(columns["snr"]), bool), list(trials)
    for by, values in columns.items():
        known = values[np.isfinite(values)]
        edges = np.unique(np.quantile(known, [0, 1 / 3, 2 / 3, 1])) if len(known) else known
        for third in range(len(edges) - 1):
            low, high = edges[third], edges[third + 1] if third < len(edges) - 2 else np.inf
            band = {"by": by, "low": float(f"{low:.3g}"), "high": float(f"{edges[third + 1]:.3g}")}
            yield band, (values >= low) & (values < high), [each for each in trials if low <= getattr(each, by) < high]
