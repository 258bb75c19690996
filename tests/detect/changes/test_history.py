"""Which epochs are compared, and how their p-value is calibrated."""

import json
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.detect.changes.alerts import changed_alert
from broker.detect.changes.calibration import DEFAULT_TAILS, ChangeCalibration
from broker.detect.changes.compact import compact
from broker.detect.changes.comparison import compare
from broker.detect.changes.forgiving import directions_of
from broker.detect.changes.history import History, Judge
from broker.detect.changes.residual import WINDOWS
from broker.detect.changes.shapes import shipped_shapes
from broker.records.alert import Alert
from broker.records.epoch import Epoch
from tests.rig.epochs import edited, epoch, level, noise, visits, with_broad_lines, with_lines

(VISIT,) = visits(1)


def days(judgement):
    return tuple(int(each.header.exposure_id[3:]) for each in (judgement.earlier, judgement.later))


def changes(spectra, archive=()):
    history, judge, found = History(epoch(each, archived=True) for each in archive), Judge(0.001), []
    for spectrum in spectra:
        if (place := history.add(epoch(spectrum))) is not None:
            found += [days(judgement) for judgement in judge.news(history, place) if judgement.changed]
    return found


@given(st.permutations([VISIT(1), VISIT(2, broad=True), VISIT(3), VISIT(4)]))
def test_a_flare_is_told_in_any_order_of_arrival(spectra):
    assert sorted(changes(spectra)) in ([(1, 2), (2, 3)], [(1, 2), (2, 4)])


def blank(day):
    visit = VISIT(day)
    return edited(visit, flux=np.random.default_rng(day).normal(0, noise(visit), len(visit.flux)))


@given(st.permutations([VISIT(1, broad=True), VISIT(2, broad=True), VISIT(3), blank(4), VISIT(5), VISIT(6)]))
def test_one_change_is_told_once_in_any_order_of_arrival(spectra):
    ((earlier, later),) = changes(spectra)
    assert earlier <= 2 < later


def test_a_late_epoch_is_news_if_it_differs_from_both_sides_or_only_an_archive_held_the_change():
    on, off = VISIT(1, broad=True), VISIT(3)
    assert changes([on, off, with_lines(VISIT(2), {5500: level(off)}, 2000)]) == [(1, 3), (1, 2)]
    assert changes([VISIT(2)], archive=[on, off]) == [(1, 2)]


def test_a_change_that_lasts_is_told_once():
    assert changes([VISIT(1), *(VISIT(day, broad=True) for day in range(2, 12))]) == [(1, 2)]


def test_a_slow_change_is_found_against_the_first_epoch_once():
    ((earlier, later),) = changes([with_broad_lines(VISIT(day), 0.012 * day) for day in range(25)])
    assert earlier == 0
    assert later > 2


def test_a_new_reduction_is_no_epoch_but_replaces_the_old():
    old = VISIT(1)
    by_exposure = VISIT(1, broad=True, spectrum_id="redone", observed_at=old.observed_at + timedelta(minutes=20))
    for redone in (by_exposure, VISIT(1, broad=True, spectrum_id="redone", exposure_id=None), VISIT(1, broad=True)):
        assert changes([old, redone, VISIT(2, broad=True)]) == []
    assert changes([old, VISIT(2, broad=True, observed_at=old.observed_at)]) == [(1, 2)]


def test_undated_epochs_are_in_order_of_arrival():
    assert changes([VISIT(5, observed_at=None), VISIT(2, broad=True, observed_at=None)]) == [(5, 2)]


def test_a_blank_fibre_is_no_change_and_hides_none():
    assert changes([VISIT(1), *map(blank, range(2, 12)), VISIT(12, broad=True)]) == [(1, 12)]
    assert changes([VISIT(1), VISIT(2, broad=True), *map(blank, range(3, 12)), VISIT(12, broad=True)]) == [(1, 2)]


def test_the_window_scan_agrees_with_its_definition():
    found = compare(epoch(VISIT(1)), epoch(VISIT(2, broad=True)), shipped_shapes())
    weights, bins = found.residual.weights.astype(float), np.arange(len(found.pair.common))
    forgiven = directions_of(found.pair, found.residual.weights, []).astype(float)
    inverse = np.linalg.inv(np.diag(1 / weights.clip(1e-9)) + forgiven.T @ forgiven)
    for window, significance in zip(WINDOWS, found.windows, strict=True):
        cells = bins // window.width
        apart, reach = cells - np.unique(cells)[:, None], len(window.taps) // 2
        shapes = np.take(window.taps, apart + reach, mode="clip") * (abs(apart) <= reach)
        expected = shapes @ inverse @ found.pair.difference / np.sqrt(1 + ((shapes @ inverse) * shapes).sum(axis=1))
        assert significance[: len(expected)] == pytest.approx(expected, abs=0.05)


def test_repeats_that_vary_more_than_the_default_recalibrate_their_class():
    rng = np.random.default_rng(0)

    def restless(visit):
        later = with_lines(visit(2), {5500: rng.normal(0, 0.06) * level(visit(2))}, 2000)
        return compare(epoch(visit(1)), epoch(later), shipped_shapes())

    comparisons = [restless(visit) for visit in visits(700, seed=2)]
    fitted = ChangeCalibration.model_validate_json(ChangeCalibration.fit(comparisons[:400]).model_dump_json())
    default_rate, fitted_rate = (
        np.mean([calibration.p_value(each)[0] <= 0.02 for each in comparisons[400:]])
        for calibration in (ChangeCalibration(), fitted)
    )
    assert fitted_rate <= 0.04 < 0.08 <= default_rate
    assert ChangeCalibration.fit(comparisons[:20]) == ChangeCalibration(pairs={"GALAXY": 20})


@given(st.floats(0, 1e6), st.floats(0, 10))
def test_a_p_value_falls_as_its_statistic_rises(statistic, rise):
    for name, test in ((name, test) for name, tails in DEFAULT_TAILS.items() for test in tails):
        low, high = (SimpleNamespace(spectral_class=name, statistics={test: statistic + more}) for more in (0, rise))
        assert 0 < ChangeCalibration().p_value(high)[0] <= ChangeCalibration().p_value(low)[0] <= 1


def test_a_calibration_of_release_0_2_keeps_its_meaning():
    stored = '{"pairs": {"STAR": 60}, "tails": {"STAR": {"narrow": {"level": 4.0, "scale": 0.5, "share": 0.5}}}}'
    calibration = ChangeCalibration.model_validate_json(stored)
    assert json.loads(calibration.model_dump_json()) == json.loads(stored)
    for statistic, then in ((3, 0.698), (4, 0.19), (6, 0.0058)):
        pair = SimpleNamespace(spectral_class="STAR", statistics={"narrow": statistic})
        assert calibration.p_value(pair)[0] == pytest.approx(then, rel=0.11)


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.sampled_from([None, -0.01, 0.1, 6.5]), st.sampled_from(["GALAXY", "QSO", "STAR"]))
def test_any_two_spectra_give_a_sound_alert_or_cannot_be_compared(seed, redshift, spectral_class):
    rng = np.random.default_rng(seed)
    wavelength = np.geomspace(
        start := 10 ** rng.uniform(2.8, 4.4), start * rng.uniform(1.2, 8), rng.integers(200, 4000)
    )

    def wild(day):
        size = len(wavelength)
        shape = np.interp(np.arange(size), np.linspace(0, size, 30), rng.normal(1, rng.choice([0, 0.1, 3]), 30))
        flux = shape * 10 ** rng.uniform(-1, 5) + rng.choice([0, 1, 100]) * rng.standard_t(2, size)
        ivar = 10 ** rng.normal(0, rng.choice([0, 2]), size) * (np.sin(np.arange(size) / 40) > rng.uniform(-2, 1))
        pixels = {"wavelength": wavelength, "flux": flux, "ivar": ivar, "flux_calibrated": bool(rng.random() < 0.8)}
        return compact(VISIT(day, **pixels, redshift=redshift, spectral_class=spectral_class))

    if all(messages := [wild(1), wild(2)]):
        earlier, later = map(Epoch.decode, messages)
        if judgement := Judge(1).judge(later, [earlier]):
            text = changed_alert(judgement, [earlier, later], "v").model_dump_json()
            assert len(text) < 30_000
            assert Alert.model_validate_json(text).p_value == judgement.p_value
