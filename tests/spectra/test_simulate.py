import numpy as np
import pytest

from broker.spectra.simulate import NOVELTIES, simulate


def test_a_galaxy_depends_only_on_the_seed_and_its_place():
    assert list(simulate(3, seed=1)) == list(simulate(5, seed=1))[:3]
    assert not np.array_equal(next(simulate(1, seed=1)).flux, next(simulate(1, seed=2)).flux)


def test_only_the_galaxies_marked_as_planted_are_changed():
    pairs = list(zip(simulate(20), simulate(20, novelties=4), strict=True))
    assert [changed.metadata["planted"] for plain, changed in pairs if plain != changed] == list(NOVELTIES)


def test_the_noise_is_what_ivar_says():
    noisy, clean = (next(simulate(1, snr=snr)) for snr in (10, 1e6))
    pull = (noisy.flux - clean.flux * 10 / 1e6) * noisy.ivar**0.5
    assert pull.std() == pytest.approx(1, abs=0.05)
    assert np.median(noisy.flux * noisy.ivar**0.5) == pytest.approx(10, rel=0.2)


@pytest.mark.parametrize(("spectral_class", "line", "sign"), [("QSO", 1549.5, 1), ("STAR", 4862.7, -1)])
def test_quasars_and_stars_have_their_own_lines_and_names(spectral_class, line, sign):
    for spectrum, galaxy in zip(simulate(10, spectral_class=spectral_class, snr=100), simulate(10), strict=True):
        rest = spectrum.wavelength / (1 + spectrum.redshift)
        centre, beside = np.interp([line, line + 150], rest, spectrum.flux)
        assert sign * (centre / beside - 1) > 0.1
        assert spectrum.spectral_class == spectral_class
        assert spectrum.spectrum_id != galaxy.spectrum_id
        assert spectrum.object_id != galaxy.object_id
