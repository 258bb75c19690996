import numpy as np
import pytest

from broker import Spectrum, planting
from broker.detect.phenomena.definitions import PROVIDED
from broker.detect.phenomena.library import shipped_library
from tests.parts import ROOT

WAVELENGTH = np.geomspace(3800, 9200, 3840)


def flat(snr=1e6, redshift=0.05, seed=0):
    flux = 7 * (1 + np.random.default_rng(seed).normal(size=len(WAVELENGTH)) / snr)
    return Spectrum.from_arrays(WAVELENGTH, flux, sigma=7 / snr, redshift=redshift, survey="SDSS")


@pytest.mark.parametrize("phenomenon", PROVIDED, ids=lambda each: each.name)
def test_a_phenomenon_is_planted_in_view_at_its_strength_and_an_allowed_velocity(phenomenon):
    for seed in range(10):
        planted = planting.plant(flat(), phenomenon, 0.3, np.random.default_rng(seed))
        assert planted == planting.plant(flat(), phenomenon, 0.3, np.random.default_rng(seed))
        change = abs(planted.flux / 7 - 1)
        if phenomenon.spectra:
            assert np.quantile(change, 0.9) == pytest.approx(0.3, rel=0.01)
        else:
            assert 0.24 < change.max() < 0.65  # neighbouring lines may add
        km_s = 299_792.458 * np.log(
            (1 + planted.metadata["planted_redshift"]) / (1.05 ** (phenomenon.frame == "object"))
        )
        assert phenomenon.velocities_km_s[0] - 1 <= km_s <= phenomenon.velocities_km_s[1] + 1
        assert abs(km_s) >= phenomenon.least_velocity_km_s
        assert planted.metadata["planted"] == phenomenon.name


def test_a_trough_takes_light_and_leaves_the_noise():
    planted = planting.unexplained_line(flat(10), -5, np.random.default_rng(0), (9000, 9000))
    black = abs(WAVELENGTH / planted.metadata["planted_wavelength"] - 1) < 0.04
    assert planted.flux[black].mean() == pytest.approx(0, abs=0.15)
    assert planted.flux[black].std() == pytest.approx(0.7, rel=0.15)


def test_a_line_is_as_wide_as_the_declared_resolution_makes_it_and_keeps_its_area():
    hosts = flat(), flat().model_copy(update={"resolution": 300})
    sharp, blurred = (planting.with_lines(each, [6000], [1], 100, np.random.default_rng(0)).flux - 7 for each in hosts)
    assert np.ptp(WAVELENGTH[blurred > blurred.max() / 2]) == pytest.approx(6000 / 300, rel=0.1)
    assert blurred.sum() == pytest.approx(sharp.sum(), rel=0.01)


def test_added_noise_is_declared():
    fainter = planting.noisier(flat(40), 8, np.random.default_rng(1))
    assert planting.signal_to_noise(fainter) == pytest.approx(8, rel=0.02)
    assert np.std((fainter.flux - 7) * np.sqrt(fainter.ivar)) == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("power", [100, 600, 2500])
def test_another_instrument_has_its_resolution_and_honest_independent_noise(power):
    scatters, widths = [], []
    line = flat().model_copy(update={"flux": 7 + 7e3 * np.exp(-0.5 * ((WAVELENGTH - 6000) / 0.8) ** 2)})
    for seed in range(30):
        seen = planting.through_instrument(flat(2, seed=seed), np.random.default_rng(seed), resolving_power=power)
        scatters.append(1.4826 * np.median(abs(np.diff(seen.flux)) * np.sqrt(seen.ivar[1:] / 2)))
        seen = planting.through_instrument(line, np.random.default_rng(seed), resolving_power=power)
        above = (seen.flux - np.median(seen.flux))[abs(seen.wavelength - 6000) < 200]
        widths.append(0.94 * above.sum() / above.max() * np.diff(seen.wavelength)[seen.wavelength.searchsorted(6000)])
    assert np.median(scatters) == pytest.approx(1, rel=0.1)
    assert np.median(widths) == pytest.approx(6000 / power, rel=0.25)


def test_the_held_out_supernovae_are_those_listed_and_are_not_in_the_library():
    names = {each.source for each in planting.held_out_supernovae()}
    assert names == set((ROOT / "models/held_out.txt").read_text().split())
    assert names.isdisjoint(each.source.removeprefix("sn") for each in shipped_library().get("supernovae", ()))
