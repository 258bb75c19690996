"""Real objects that changed, real ones that did not, and changes planted in real repeats."""

import re

import numpy as np
import pytest

from broker import Filter, read_spectra
from broker.detect.changes.history import Judge
from broker.detect.changes.shapes import shapes_of
from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.library import Example
from broker.planting import noisier
from broker.records.epoch import Epoch
from tests.parts import shared
from tests.rig import epochs as rig
from tests.rig.epochs import alert_of, edited, pairs, share
from tests.rig.real import is_a_starburst, sdss


def test_changing_look_quasars_alert_and_say_which_way():
    ways = {row["object"]: row["change"] for row in rig.rows_of("epochs") if row["group"] == "changing_look"}
    alerts = [alert_of(*pair) for pair in pairs("changing_look")]
    assert share(alerts, looks_like="broad_lines") >= 0.75
    for alert, way in zip(alerts, ways.values(), strict=True):
        if alert:
            assert alert.change.direction == ("appeared" if "turn-on" in way else "faded")
            assert {feature.sign for feature in alert.features} == {"excess" if "turn-on" in way else "deficit"}
            assert Filter(population="quasar").sieve()(alert)
            assert len(alert.model_dump_json()) < 30_000


@pytest.mark.parametrize("tilt", [None, -0.2, 0.2])
def test_ordinary_repeats_are_quiet_also_across_instruments(tilt):
    assert share([alert_of(a, rig.as_desi(b, tilt) if tilt else b) for a, b in pairs(*rig.ORDINARY)]) <= 0.02


@pytest.mark.parametrize("snr", [10, 1000])
@pytest.mark.parametrize("harmless", rig.HARMLESS)
def test_what_is_not_the_object_is_forgiven(harmless, snr):
    rng = np.random.default_rng(1)
    noisy = [[rig.with_noise(each, snr, rng) for each in pair] for pair in pairs("galaxy") * 3]
    assert share([alert_of(a, harmless(edited(b, redshift=b.redshift + 0.001), rng)) for a, b in noisy]) <= 0.03


def test_a_supernova_of_a_tenth_of_the_light_alerts_and_is_named():
    alerts = rig.planted_supernovae(200, 0.1, 1000)
    assert share(alerts, looks_like="supernova") >= 0.8
    named = [alert for alert in alerts if alert and alert.looks_like == "supernova"]
    assert np.mean([alert.change.direction == "appeared" for alert in named]) >= 0.97


def test_broad_lines_are_named_both_ways_and_drawn():
    for quiet, other in pairs("galaxy")[:8]:
        active = rig.with_broad_lines(other, 0.2)
        on, off = alert_of(quiet, active), alert_of(active, quiet)
        assert (on.looks_like, on.change.direction, off.change.direction) == ("broad_lines", "appeared", "faded")
        assert on.summary.startswith("Broad lines strengthened between 20")
        assert on.features[0].line == "Hα"
        at_peak = abs(np.array(on.preview.wavelength) - 6565) < 15
        difference = np.array(on.preview.flux, float) - on.preview.model
        assert np.nanmean(difference[at_peak]) == pytest.approx(0.2, abs=0.06)


def test_coronal_lines_are_named_and_a_lone_bump_is_not():
    heights = {3760: 0.5, 4687: 1, 5304.3: 0.4, 6088.7: 1, 6376.3: 0.6, 7894: 0.5}
    coronal, bumps = [], []
    for number, (a, b) in enumerate(pairs("galaxy")):
        coronal.append(alert_of(a, rig.with_lines(b, {at: 0.3 * h * rig.level(b) for at, h in heights.items()}, 250)))
        bumps.append(alert_of(a, rig.with_lines(b, {5100 + 25 * number: 0.3 * rig.level(b)}, 1200)))
    assert share(coronal, looks_like="coronal_lines") >= 0.9
    assert share(bumps, looks_like="unexplained") >= 0.9


def test_other_units_are_no_change_in_brightness():
    earlier, later = pairs("repeat_quasar")[0]
    assert alert_of(earlier, rig.times(later, 1e-17)) is None
    assert alert_of(earlier, edited(rig.times(later, 10), survey="other")) is None
    assert alert_of(earlier, rig.times(later, 4)).change.brightness_ratio == pytest.approx(4, rel=0.1)


def test_an_uncalibrated_epoch_is_compared_by_its_narrow_lines_alone():
    a, b = pairs("galaxy")[0]
    counts = edited(rig.times(b, 3 + np.sin(b.wavelength / 150)), flux_calibrated=False)
    assert alert_of(a, counts) is None
    assert alert_of(a, rig.with_lines(counts, {5500: rig.level(counts)}, 250)).change.brightness_ratio is None


def test_a_change_needs_no_redshift_and_no_class():
    a, b = pairs("galaxy")[0]
    bare = [edited(each, redshift=None, spectral_class=None) for each in (a, rig.with_broad_lines(b))]
    assert "Å (observed)" in alert_of(*bare).summary


def test_a_change_beside_a_gap_is_placed_where_there_are_pixels():
    (pair,) = (pair for pair in pairs("repeat_star") if pair[1].spectrum_id == "sdss-2389-54213-0078-26")
    alert = alert_of(*pair)
    wavelength, flux = np.array(alert.preview.wavelength), np.array(alert.preview.flux, float)
    first, last = alert.features[0].rest
    assert np.isfinite(flux[(first <= wavelength) & (wavelength <= last)]).all()
    (gap,) = (each for each in alert.preview.left_out if each.span[0] < 4123 < each.span[1])
    assert gap.reason == "one epoch has no good pixels"
    assert any(each.flux and each.span[0] < 5579 < each.span[1] for each in alert.preview.left_out)


@pytest.mark.parametrize("name", ["lowres", "telluric"])
def test_the_reported_repeats_are_no_change_also_as_release_0_2_stored_them(name):
    spectra = (each for n in (1, 2) for each in read_spectra(shared(f"data/reports/0.2.0/epochs/{name}-{n}.txt")))
    epochs = [rig.epoch(edited(each, redshift=0.0187 if name == "lowres" else 0.0216)) for each in spectra]
    stored = [Epoch.decode(re.sub(rb',"resolving_power":\d+', b"", each.message)) for each in epochs]
    assert stored[1].header.resolving_power is None
    for earlier, later in (epochs, epochs[::-1], stored):
        assert Judge(0.01).judge(later, [earlier]).p_value > 0.05


@pytest.mark.parametrize("power", [100, 350])
@pytest.mark.parametrize("how", [{}, {"even": True}, {"pixels": 20}, {"pixels": 20, "declared": True}])
def test_a_coarser_epoch_is_no_change(power, how):
    rng = np.random.default_rng(2)
    repeats = [(a, rig.coarse(b, power, rng, **how)) for a, b in pairs(*rig.ORDINARY)]
    assert share([alert_of(*pair[:: rng.choice([-1, 1])]) for pair in repeats]) <= 0.045


def test_the_larger_errors_of_a_strong_line_take_none_of_its_light():
    rng = np.random.default_rng(4)
    starbursts = sdss("galaxy", 24, is_a_starburst)
    assert share([alert_of(noisier(s, 10, rng), rig.coarse(s, 200, rng)) for s in starbursts]) <= 0.1


def test_a_coarse_epoch_shows_a_supernova_but_no_narrow_lines():
    rng, supernovae, coronal = np.random.default_rng(3), [], []
    for a, b in pairs("galaxy"):
        _, *supernova = rig.supernovae()[rng.integers(len(rig.supernovae()))]
        supernovae.append(alert_of(a, rig.coarse(rig.with_supernova(b, *supernova, 0.2), 100, rng, pixels=20)))
        lines = dict.fromkeys((3760, 4687, 5304.3, 5722.3, 6088.7, 6376.3), rig.level(a))
        coronal.append(alert_of(rig.with_lines(a, lines, 250), rig.coarse(b, 100, rng, pixels=20)))
    assert share(supernovae, looks_like="supernova") >= 0.85
    assert share(coronal) >= 0.9
    assert share(coronal, looks_like="coronal_lines") == 0


def test_a_recipes_phenomena_name_a_change():
    rest = np.arange(3000.0, 9500, 10)
    ripples = Example("made up", "", np.nan, rest, 1 + np.sin(rest / 40))
    jet = {"lines": [("a", 5400, 1), ("b", 6100, 1)], "widths_km_s": (300, 900), "velocities_km_s": (-5000, -2000)}
    own = Phenomenon(name="jet", label="a jet", **jet), Phenomenon(name="ripples", spectra="waves", share=0)
    judge = Judge(0.01, shapes=shapes_of(own, {"waves": [ripples]}))
    for a, b in pairs("galaxy")[:5]:
        with_jet = rig.with_lines(b, dict.fromkeys((5400 * 0.99, 6100 * 0.99), 0.3 * rig.level(b)), 500)
        assert alert_of(a, with_jet).looks_like == "unexplained"
        assert alert_of(a, with_jet, judge).summary.startswith("A jet appeared")
        assert alert_of(rig.with_supernova(a, rest, ripples.flux, 0.2), b, judge).summary.startswith("Ripples faded")
