"""The compact form of a spectrum."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from broker.detect.changes.compact import compact
from broker.records.epoch import Epoch, bin_wavelength
from broker.records.wire import decode, encode
from broker.spectra.simulate import simulate
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Rejection
from tests.rig.epochs import edited, epoch, times

(GALAXY,) = simulate(1, seed=3, snr=10)


def true_values(spectrum):
    bins = epoch(spectrum).bins()
    return bins.first, *(values.astype(float) * 2.0**bins.exponent for values in (bins.flux, bins.noise))


def test_it_is_under_2_kb_and_keeps_the_observation():
    assert len(compact(GALAXY)) < 2000
    assert epoch(GALAXY).header.observation() == GALAXY.observation()


def test_each_bin_is_the_plain_mean_of_its_pixels():
    first, flux, noise = true_values(GALAXY)
    edges = bin_wavelength(first + np.arange(len(flux) + 1.0))
    seen = GALAXY.ivar > 0
    terms = np.ones(seen.sum()), GALAXY.flux[seen], 1 / GALAXY.ivar[seen]
    count, total, variance = (np.histogram(GALAXY.wavelength[seen], edges, weights=each)[0] for each in terms)
    good = noise > 0
    assert good.mean() > 0.99
    assert np.quantile(abs(flux[good] - total[good] / count[good]) / noise[good], 0.99) < 1 / 50
    assert np.median(noise[good] * count[good] / np.sqrt(variance[good])) == pytest.approx(1, abs=0.05)


def test_it_is_the_same_after_the_wire_and_in_any_order():
    order = np.random.default_rng(0).permutation(len(GALAXY.flux))
    shuffled = edited(GALAXY, **{name: getattr(GALAXY, name)[order] for name in ("wavelength", "flux", "ivar")})
    assert compact(GALAXY) == compact(decode(encode(GALAXY))) == compact(shuffled)


@pytest.mark.parametrize("factor", [1e-17, 1e-45, 1e40])
def test_any_scale_of_flux_is_kept(factor):
    (_, flux, noise), (_, scaled, _) = true_values(GALAXY), true_values(times(GALAXY, factor))
    assert np.all(abs(scaled / factor - flux) <= noise / 20)


def test_a_cosmic_ray_is_within_its_bins_noise():
    flux = GALAXY.flux.copy()
    flux[2000] += 1000 / np.sqrt(GALAXY.ivar[2000])
    (_, clean, _), (_, hit, noise) = true_values(GALAXY), true_values(edited(GALAXY, flux=flux))
    assert np.all(abs(hit - clean) <= 1.6 * noise)


@given(st.integers(0, 400).flatmap(lambda size: arrays(float, (3, size))), st.booleans(), st.floats())
def test_any_pixels_give_a_readable_message_or_none(pixels, regular, redshift):
    wavelength = np.linspace(4000, 4400, pixels.shape[1]) if regular else pixels[0]
    message = compact(
        Spectrum(spectrum_id="a", wavelength=wavelength, flux=pixels[1], ivar=pixels[2], redshift=redshift)
    )
    assert message is None or np.isfinite(Epoch.decode(message).bins().flux).all()


@given(st.data())
def test_a_damaged_message_is_refused_or_read(data):
    message = bytearray(compact(GALAXY))
    near_the_layout = st.integers(0, message.index(b"\n") + 9)
    message[data.draw(near_the_layout)] = data.draw(st.integers(0, 255))
    try:
        bins = Epoch.decode(bytes(message[: data.draw(st.sampled_from([None, 0, 400, -1]))])).bins()
    except Rejection:
        return
    assert len(bins.flux) == len(bins.noise) > 0


def test_format_1_opens_also_when_it_has_grown():
    stored = Path(__file__).with_name("format1.epoch").read_bytes()
    for message in (stored, stored.replace(b"{", b'{"later":1,', 1) + b"more"):
        opened = Epoch.decode(message)
        bins = opened.bins()
        assert (opened.header.spectrum_id, opened.header.redshift, bins.first) == ("ramp", 0.1, 4502)
        middles = bin_wavelength(bins.first + 0.5 + np.arange(len(bins.flux)))
        assert bins.flux * 2.0**bins.exponent == pytest.approx(middles / 1000, abs=0.01)
