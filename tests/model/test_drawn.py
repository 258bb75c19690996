"""Over a whole night, what an alert says is what its preview shows."""

import numpy as np
import pytest

from broker import planting
from tests.rig.groups import changed
from tests.rig.real import NOTHING_DECLARED, alerts, made_odd, odd_stars, surveyed, transients, unseen


@pytest.fixture(scope="module")
def night(real):
    """Each alert with its spectrum."""
    rng = np.random.default_rng(0)
    spectra = made_odd(unseen("galaxy", 240)) + made_odd(planting.noisier(s, 8, rng) for s in unseen("galaxy", 96))
    spectra += [planting.bump(s, 0.8, rng) for s in unseen("quasar", 30) + unseen("star", 20) + surveyed("GAMA")[:20]]
    spectra += [planting.wrong_redshift(s, rng) for s in unseen("quasar", 30)]
    spectra += odd_stars("white_dwarf") + odd_stars("carbon_star") + changed(unseen("star", 10), spectral_class="QSO")
    spectra += transients("Ia", 15) + changed(transients("II", 15), **NOTHING_DECLARED) + transients("TDE", 10)
    found = [(s, each) for s, each in zip(spectra, real.assess(spectra), strict=True) if each.verdict == "novel"]
    assert len(found) > 400
    assert len({each.looks_like for each in alerts(each for _, each in found)}) >= 12
    return found


def drawn_departure(feature, preview):
    """The flux above the model, summed over a feature's range. NaN if nothing is drawn there."""
    wavelength, residual = np.array(preview.wavelength), np.array(preview.flux, float) - preview.model
    edges = np.concatenate([wavelength[:1], (wavelength[1:] + wavelength[:-1]) / 2, wavelength[-1:]])
    widths = np.diff(edges.clip(*feature.rest)) * np.isfinite(residual)
    return np.nan_to_num(residual) @ widths if widths.any() else np.nan


def test_each_feature_has_the_sign_that_is_drawn_in_its_range(night):
    wrong = [
        (each.looks_like, each.explanation.summary, n, feature)
        for _, each in night
        for n, feature in enumerate(each.explanation.features)
        if not drawn_departure(feature, each.explanation.preview) * (1 if feature.sign == "excess" else -1) > 0
    ]
    assert [each for each in wrong if each[2] == 0] == []
    assert len(wrong) <= 0.01 * len(night)  # A preview draws a line's peak for its whole bin, which can tip a sum.


def test_features_and_previews_share_one_redshift(night):
    for _, each in night:
        preview = each.explanation.preview
        for feature in each.explanation.features:
            assert feature.observed == pytest.approx(np.multiply(feature.rest, 1 + preview.redshift), abs=0.4)
        if each.looks_like == "wrong_redshift":
            assert 1 + preview.redshift == pytest.approx(1 + each.match.redshift, rel=0.005)
            assert preview.lines


def test_a_preview_lies_where_its_spectrum_was_observed(night):
    for s, each in night:
        preview, good = each.explanation.preview, s.ivar > 0
        flux = np.array(preview.flux, float)
        observed = np.array(preview.wavelength)[np.isfinite(flux)] * (1 + preview.redshift)
        assert 0.995 * s.wavelength[good].min() < observed[0] < observed[-1] < 1.005 * s.wavelength[good].max()


def test_added_light_is_drawn_and_has_a_positive_share(night):
    added = [each for _, each in night if each.match and each.match.light_share is not None]
    bright = [each for each in added if each.looks_like in ("supernova", "star", "quasar")]
    assert len(bright) > 30
    assert [each.explanation.summary for each in bright if not each.match.light_share > 0] == []
    assert all(np.any(each.explanation.preview.component) for each in added)
