"""Real transients that nothing has learnt from, however they are declared, and ordinary spectra with no redshift."""

import numpy as np
import pytest

from broker import Spectrum
from broker.records.assessment import SURE
from tests.parts import shared
from tests.rig.groups import changed
from tests.rig.real import NOTHING_DECLARED, alerts, share, transients, unseen

WAYS = {
    "placed": {},
    "bare": NOTHING_DECLARED,
    "as a galaxy": {"spectral_class": "GALAXY", "redshift": 0.45, "survey": "SDSS"},
    "as a quasar": {"spectral_class": "QSO", "redshift": 2.2, "survey": "SDSS"},
    "as a supernova": {"spectral_class": "SN Ia", "redshift": None},
    "as a star": {"spectral_class": "STAR", "redshift": 0.0003, "survey": "SDSS"},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("kind", "least"), [("Ia", 0.8), ("II", 0.7), ("Ibc", 0.6), ("SLSN", 0.5)])
def test_a_supernova_gets_its_type_and_redshift(starter, way, kind, least):
    spectra = transients(kind, 20)
    found = starter.assess(changed(spectra, **WAYS[way]))
    named = [(s, each.match) for s, each in zip(spectra, found, strict=True) if each.looks_like == "supernova"]
    given = [(s.redshift, match.redshift) for s, match in named if match.type == kind]
    typed = [way == "placed" if z is None else abs(z - true) < 0.02 * (1 + true) for true, z in given]
    assert share(found, "novel") >= 0.85
    assert len(typed) >= least * len(spectra)
    assert np.mean(typed) >= 0.8
    assert share(found, "novel") - share(found, "supernova") - share(found, "unexplained") <= 0.15


def test_a_sure_name_is_right_and_a_doubtful_one_reads_so(starter):
    kinds = ("Ia", "II", "Ibc")
    found = [(kind, each) for kind in kinds for each in starter.assess(changed(transients(kind, 30), redshift=None))]
    named = [(kind, each) for kind, each in found if each.looks_like == "supernova"]
    sure = [each.match.type == kind for kind, each in named if each.match.confidence >= SURE]
    assert 0.6 * len(found) <= len(sure) < len(named)
    assert np.mean(sure) >= 0.92
    assert all(each.explanation.summary.startswith("Perhaps") == each.match.is_doubtful for _, each in named)
    assert all(each.match.redshift_error > 0 for _, each in named)
    assert np.mean([any(each.explanation.preview.component) for _, each in named]) >= 0.95


def test_a_supernovas_troughs_are_not_flagged_as_faults(starter):
    found = starter.assess(changed(transients("Ia", 20), **NOTHING_DECLARED))
    assert {flag for each in found if each.looks_like == "supernova" for flag in each.flags}.isdisjoint(
        {"dropout", "arm_step"}
    )


def test_a_deep_spectrum_that_is_like_nothing_alerts_with_no_sure_name(starter):
    wavelength, rng = np.arange(3800, 9000, 2.0), np.random.default_rng(0)
    hot, wavy = (wavelength / 6000) ** -3, 1 + 0.3 * np.sin(wavelength / 60)
    for flux in hot, wavy:
        found = starter.assess(Spectrum.from_arrays(wavelength, rng.normal(flux, 0.02), sigma=0.02))
        assert found.verdict == "novel"
        assert found.looks_like == "unexplained" or 0.1 < found.match.confidence < SURE


def test_a_placeholder_for_bad_pixels_does_not_hide_the_redshift(real):
    spectra = unseen("galaxy", 20)
    filled = [s.model_copy(update={"flux": np.where(abs(s.wavelength - 5300) < 90, -999, s.flux)}) for s in spectra]
    found = real.assess(changed(filled, **NOTHING_DECLARED))
    assert share(found, "normal") >= 0.9
    assert [each.match.redshift for each in found] == pytest.approx([s.redshift for s in spectra], abs=0.001)


def test_a_rounded_redshift_is_wrong_and_not_unexplained(real):
    found = real.assess(s.model_copy(update={"redshift": round(s.redshift, 2)}) for s in unseen("galaxy", 60))
    assert share(found, "wrong_redshift") >= 0.6
    assert share(found, "unexplained") <= 0.05


@pytest.mark.parametrize("group", ["galaxy", "quasar", "star"])
@pytest.mark.parametrize("first", [6000, 7400])
def test_a_red_arm_alone_seldom_alerts(real, group, first):
    arms = [
        s.model_copy(update={name: getattr(s, name)[s.wavelength > first] for name in ("wavelength", "flux", "ivar")})
        for s in unseen(group, 60)
    ]
    assert len(alerts(real.assess(changed(arms, survey="other")))) <= 4


def test_a_tidal_disruption_gets_its_name(starter):
    assert share(starter.assess(transients("TDE", 36)), "tidal_disruption") >= 0.45


def test_a_smooth_spectrum_on_coarse_pixels_has_a_signal(starter):
    files = sorted(shared("data/supernovae/spectra").iterdir())[::3]
    found = starter.assess(Spectrum.from_arrays(*np.loadtxt(file).T[:2], redshift=0) for file in files)
    assert [each.reason for each in found if "no_signal" in each.flags] == []
    assert share(found, "supernova") >= 0.8


@pytest.mark.parametrize(
    ("group", "error", "least"), [("galaxy", 0.001, 0.92), ("quasar", 0.01, 0.75), ("star", 0.001, 0.9)]
)
def test_an_ordinary_spectrum_with_no_redshift_is_normal_at_the_one_that_is_found(real, group, error, least):
    spectra = unseen(group, 50)
    found = real.assess(changed(spectra, **NOTHING_DECLARED))
    normal = [(s, each) for s, each in zip(spectra, found, strict=True) if each.verdict == "normal"]
    assert all("redshift_found" in each.flags and each.redshift is None for _, each in normal)
    right = [abs(each.match.redshift - s.redshift) < error * (1 + s.redshift) for s, each in normal]
    assert sum(right) >= least * len(spectra)
    assert len(alerts(found)) <= 3
    assert share(found, "supernova") == 0
