"""`check` on real spectra. Run with -s to see the figures that docs/check.md gives."""

from collections import defaultdict
from functools import cache, lru_cache

import numpy as np
import pytest

from broker import Spectrum, planting, read_spectra
from broker.check.measure import check
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate
from tests.rig import changes
from tests.rig.groups import changed
from tests.rig.night import yardstick_module
from tests.rig.spoilt import blinded, rippled

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
SEEDS = range(100, 110)


@cache
def archive():
    files = yardstick_module().training_files()
    return [(path, group, name, spectrum) for path, group, name in files for spectrum in read_spectra(path)]


@lru_cache(1)
def split(seed):
    """A model of two thirds of the objects, and the others with all the odd stars."""
    rng, odd = np.random.default_rng(seed), yardstick_module().ODD_STARS
    chosen = {name for name in sorted({name for _, _, name, _ in archive()}) if rng.random() < 0.67}
    parts = defaultdict(list)
    for path, group, name, spectrum in archive():
        parts[name in chosen and group not in odd].append((path, group, spectrum))
    return train(spectrum for *_, spectrum in parts[True]), parts[False]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_good_model_passes_and_three_bad_ones_fail(seed):
    (model, rest), rng = split(seed), np.random.default_rng(seed)
    night = [spectrum for *_, spectrum in rest]
    galaxies = [spectrum for _, group, spectrum in rest if group == "galaxy"]
    oddities = [change(galaxies[rng.integers(len(galaxies))], rng) for change in changes.NOVELTIES * 2]
    cases = {
        "good": (model, night + oddities, 600),
        "another survey": (simulated_model(), night[::4], 0),
        "another survey, under its name": (simulated_model(), changed(galaxies[::3], survey="simulated"), 0),
        "ripple": (model, map(rippled, galaxies[::3]), 0),
        "blind": (blinded(model), night, 300),
    }
    found = {name: check(judge, spectra, plantings=count, seed=seed) for name, (judge, spectra, count) in cases.items()}
    print(*(f"\n{seed} {name}: {each.verdict} {each.reasons[:2]}" for name, each in found.items()))
    print([(each.name, *each.blatant, *dict(each.honesty[0]).values()) for each in found["good"].populations])
    assert [each.verdict for each in found.values()] == ["fit", "unfit", "unfit", "unfit", "unfit"]


@cache
def simulated_model():
    return train(simulate(400, seed=1))


def test_the_completeness_is_that_of_the_yardstick():
    """Each plants its own supernovae with its own code, so the errors allow for the scatter between supernovae."""
    night, (model, rest), rng = yardstick_module(), split(SEEDS[-1]), np.random.default_rng(0)
    hosts = [planting.noisier(each, night.SURVEY_SNR, rng) for _, group, each in rest if group == "galaxy"]
    (ours, *_) = check(model, hosts, plantings=4000).populations
    rows = {row.strength: row for row in ours.completeness if (row.phenomenon, row.by) == ("supernova", "all")}
    samples, supernovae = [night.Sample.read(p) for p, group, _ in rest if group == "galaxy"], night.read_supernovae()
    for share in (0.1, 0.2, 0.4):
        chosen = zip(rng.permutation(len(samples)), supernovae * 2, strict=False)
        planted = (night.fainter(night.with_supernova(samples[n], light, share), rng) for n, (_, light) in chosen)
        fields = {"spectrum_id": "planted", "survey": "SDSS", "spectral_class": "GALAXY"}
        spectra = (Spectrum(wavelength=10**s.loglam, flux=s.flux, ivar=s.ivar, redshift=s.z, **fields) for s in planted)
        theirs = np.mean([each.looks_like == "supernova" for each in model.assess(spectra)])
        mine = rows[share].named / rows[share].planted
        error = np.sqrt((mine * (1 - mine) + theirs * (1 - theirs)) / len(planting.held_out_supernovae()))
        print(f"\n{share}: check {mine:.2f} of {rows[share].planted}, yardstick {theirs:.2f}, error {error:.2f}")
        assert abs(mine - theirs) < 2 * error
