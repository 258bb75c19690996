"""Build the shipped arrays that type a transient from a whole spectrum: python models/build_typing.py DATA

DATA is a folder of public spectra, laid out as docs/development.md describes. It takes ten minutes on one core.
"""

import re
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from typing_lessons import (
    BINS,
    Dice,
    Lessons,
    blur,
    disruptions,
    is_for_calibration,
    ordinary_pool,
    read_ordinary,
    read_supernovae,
)

from broker.detect.calibration import Tail
from broker.detect.transients.alone import FEWEST_BINS, KINDS, ORDINARY, SHIPPED, Typist
from broker.detect.transients.network import Network
from broker.detect.transients.outline import BLUE_MARGIN, MAX_SHIFT, REST_BINS, Outline, binned, redshift_of, shift_of
from broker.planting import through_instrument
from broker.spectra.native import native_pixels

NETWORKS, LAYERS, ROUNDS = 4, (256, 96), 650
TRANSIENTS_A_ROUND = 2500  # with as many other spectra, each at two redshifts
EXAMPLES = {"Ia": 110, "II": 110, "Ibc": 90, "SLSN": 40, "TDE": 20}
# The mix for which a confidence is calibrated. It is nearer than the networks' own to what observers find.
USUAL_SHARES = {"Ia": 0.41, "II": 0.27, "Ibc": 0.11, "SLSN": 0.05, "TDE": 0.06, "strange": 0.1}


class Averaged:
    """A learner, and the running mean of its weights, which is steadier than their latest values."""

    def __init__(self, learner, **fit_options):
        self.learner, self.fit_options, self.rounds, self.network = learner, fit_options, 0, None

    def learn(self, inputs, answers):
        self.learner.partial_fit(inputs, answers, **self.fit_options)
        self.rounds += 1
        latest, rate = Network(self.learner.coefs_, self.learner.intercepts_), 7 / (self.rounds + 6)
        pairs = zip(self.network or latest, latest, strict=True)
        self.network = Network(*([a + rate * (b - a) for a, b in zip(*pair, strict=True)] for pair in pairs))


def learn_networks(lessons, rounds=ROUNDS, count=NETWORKS):
    options = {"batch_size": 500, "learning_rate_init": 0.0012, "shuffle": False}
    classifiers = [MLPClassifier(LAYERS, alpha=0.25, random_state=seed, **options) for seed in range(count)]
    typists = {f"network{n}": Averaged(each, classes=range(ORDINARY + 1)) for n, each in enumerate(classifiers)}
    phase = Averaged(MLPRegressor(hidden_layer_sizes=(64, 32), alpha=0.05, batch_size=50, random_state=0))
    of_type_ia = [n for n, (kind, _) in enumerate(KINDS) if kind == "Ia"]
    for _ in range(rounds):
        inputs, classes, phases = lessons.batch(TRANSIENTS_A_ROUND)
        for typist in typists.values():
            order = lessons.rng.permutation(len(classes))
            typist.learn(inputs[order], classes[order])
        dated = np.isfinite(phases) & np.isin(classes, of_type_ia)
        phase.learn(inputs[dated], np.arcsinh(phases[dated] / 10).astype(np.float32))
    arrays = {"networks": np.array(list(typists))}
    for name, each in (typists | {"phase": phase}).items():
        arrays |= each.network.arrays(name)
    return arrays


def proper_name(name):
    """SN 1987A and SN 2011fe, for the catalogue's 1987a and 2011fe. A survey's prefix is in capitals."""
    if name[0].isdigit():
        return f"SN {name.upper() if len(name) == 5 else name}"
    return re.sub(r"^[a-z]+", lambda prefix: prefix[0].upper().replace("IPTF", "iPTF").replace("GAIA", "Gaia"), name)


def choose_examples(pool, rng, counts=EXAMPLES):
    """Of each type, the clean spectra that together come nearest to all of the others. Disruptions are models."""
    shifts = np.full(200, 30)
    models = disruptions(Dice(rng, len(shifts)), shifts), np.ones((len(shifts), BINS), np.float32), shifts
    real = *pool.observed(np.arange(len(pool)), pool.shift), pool.shift
    flux, seen, shifts = map(np.concatenate, zip(real, models, strict=True))
    types, sources = np.append(pool.type, ["TDE"] * 200), np.array([*map(proper_name, pool.object), *["a model"] * 200])
    outline = Outline.of(flux.astype(np.float32), seen)
    features = outline.at_rest(np.arange(len(flux)), shifts)[:, : REST_BINS // 2]
    directions = features / np.linalg.norm(features, axis=1, keepdims=True)
    noise, chosen = outline.noise.sum(axis=1) / seen.sum(axis=1), []
    for kind, count in counts.items():
        members = np.flatnonzero(types == kind)
        clean = members[(noise[members] <= np.quantile(noise[members], 0.6)) & (seen[members].sum(axis=1) > 300)]
        likeness, nearest = directions[clean] @ directions[members].T, np.zeros(len(members), np.float32)
        for _ in range(count):
            best = np.maximum(likeness, nearest).sum(axis=1).argmax()
            nearest = np.maximum(nearest, likeness[best])
            chosen.append(clean[best])
    drawn = np.where(seen[chosen] > 0, flux[chosen] @ blur(0.7), np.nan)
    drawn = np.pad(drawn, ((0, 0), (BLUE_MARGIN, MAX_SHIFT)), constant_values=np.nan)
    drawn = [
        row[shift:][:REST_BINS].reshape(-1, 2).mean(axis=1) for row, shift in zip(drawn, shifts[chosen], strict=True)
    ]
    return {
        "examples.source": sources[chosen],
        "examples.credit": np.append(pool.credit, [""] * 200)[chosen],
        "examples.type": types[chosen],
        "examples.phase": np.append(pool.phase, [np.nan] * 200)[chosen].astype(np.float32),
        "examples.features": features[chosen].astype(np.float16),
        "examples.flux": np.array(drawn, np.float16),
    }


def calibration_transients(lessons, count):
    """The flux, mask, shift and kind of spectra as they were observed, and of as many altered ones."""
    flux, seen, shifts, kinds, _ = lessons.transients(count)
    parts, pool = [(*lessons.through_instruments(flux, seen), shifts, kinds)], lessons.supernovae
    for kind, share in lessons.shares.items():
        if (weights := lessons.weights * (pool.type == kind)).any():
            picks = lessons.rng.choice(len(pool), round(share * count), p=weights / weights.sum())
            parts.append((*pool.observed(picks, pool.shift[picks]), pool.shift[picks], lessons.kinds[picks]))
    return map(np.concatenate, zip(*parts, strict=True))


def regression(evidence, answers):
    fitted = LogisticRegression(C=0.3, max_iter=1000).fit(evidence, answers)
    return np.append(fitted.coef_, fitted.intercept_)


def copies_of(spectra, rng):
    """The flux, mask and shift of each, as another random instrument would have recorded it."""
    copies = [through_instrument(each, rng, snr=rng.uniform(5, 100)) for each in spectra]
    copies = [(*binned(*native_pixels(each)), shift_of(each.redshift)) for each in copies]
    return list(zip(*(each for each in copies if each[1].sum() >= FEWEST_BINS), strict=True))


def is_right(reading, kind):
    """A type IIb lies between II and Ibc, so either is right."""
    return reading.type == KINDS[kind][0] or (reading.type, KINDS[kind][1]) == ("Ibc", "IIb")


def calibrate(typist, lessons, ordinary_spectra, count=2000):
    """On objects that the networks never saw, of which about a third are transients."""
    rng, arrays = lessons.rng, {}
    flux, seen, shifts, kinds = calibration_transients(lessons, count)
    *others, other_shifts = lessons.others(len(flux))
    others = *lessons.through_instruments(*others), other_shifts
    copies, more_copies = copies_of(ordinary_spectra * 6, rng), copies_of(ordinary_spectra * 6, rng)
    misplaced = flux[::5], seen[::5], (shifts + rng.integers(15, MAX_SHIFT - 15, len(shifts)))[::5] % MAX_SHIFT

    def read(way, flux, seen, shifts):
        shifts = np.where(np.less_equal(shifts, MAX_SHIFT), shifts, rng.integers(MAX_SHIFT, size=len(shifts)))
        redshifts = [None if way == "bare" else redshift_of(shift) for shift in shifts]
        return [typist.read(*each) for each in zip(flux, seen, redshifts, strict=True)]

    def log_odds(readings, line):
        return np.array([each.for_transient for each in readings]) @ line[:-1] + line[-1]

    for way in ("bare", "placed"):
        true = read(way, flux, seen, shifts)
        every = true + read(way, *others) + read(way, *copies) + (read(way, *misplaced) if way == "placed" else [])
        line = regression([each.for_transient for each in every], np.arange(len(every)) < len(true))
        recognised, right = log_odds(true, line) > -2, np.array(list(map(is_right, true, kinds)))
        arrays[f"{way}.transient"] = line
        arrays[f"{way}.type"] = regression(np.array([each.for_type for each in true])[recognised], right[recognised])
        tail = Tail.fit(log_odds(read(way, *more_copies), line))
        arrays |= {f"{way}.tail.{part}": values for part, values in vars(tail).items()}
        if way == "bare":
            misses = abs([each.shift for each in true] - shifts) / [each.spread for each in true]
            arrays["redshift_error"] = np.quantile(misses[recognised & right], 0.68)
    return arrays


def main(data):
    real = list(read_ordinary(data))
    supernovae, unseen_supernovae = read_supernovae(data).split()
    ordinary, unseen_ordinary = ordinary_pool(data, real).split()
    arrays = learn_networks(Lessons(supernovae, ordinary, np.random.default_rng(0)))
    arrays |= choose_examples(supernovae, np.random.default_rng(1))
    unseen = Lessons(unseen_supernovae, unseen_ordinary, np.random.default_rng(2), USUAL_SHARES)
    arrays |= calibrate(Typist(arrays), unseen, [spectrum for spectrum, name, _ in real if is_for_calibration(name)])
    np.savez_compressed(SHIPPED, **arrays)
    print(f"Wrote {SHIPPED}: {SHIPPED.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
