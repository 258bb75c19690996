"""A preview says where it lies in the observed frame, and what was left out of it."""

import numpy as np
import pytest

from broker.model.preview import plain_preview
from broker.spectra.simulate import simulate

(GALAXY,) = simulate(1, seed=3, redshift=0.06, snr=30)
LEVEL = np.median(GALAXY.flux)


def preview_of(model, **fields):
    """With a line at 5700 Å as observed, so that it alerts."""
    flux = fields.pop("flux", GALAXY.flux) + 2 * LEVEL * np.exp(-0.5 * ((GALAXY.wavelength - 5700) / 3) ** 2)
    (found,) = model.assess([GALAXY.model_copy(update={"flux": flux} | fields)])
    return found.explanation.preview


def left_out_at(preview, observed):
    (stretch,) = (each for each in preview.left_out if each.span[0] < observed / (1 + preview.redshift) < each.span[1])
    return stretch


@pytest.mark.parametrize("given", [0.0593, 0.06, 0.0607])
def test_a_line_is_where_it_was_observed_whatever_the_error_of_the_redshift(model, given):
    preview = preview_of(model, redshift=given)
    peak = preview.wavelength[np.nanargmax(np.array(preview.flux, float) - preview.model)]
    assert peak * (1 + preview.redshift) == pytest.approx(5700, abs=0.8)


def test_each_stretch_that_was_left_out_has_its_reason_and_its_pixels(model):
    flux, ivar = GALAXY.flux.copy(), GALAXY.ivar.copy()
    flux[np.searchsorted(GALAXY.wavelength, 4700)] += 5 * LEVEL
    ivar[abs(GALAXY.wavelength - 5100) < 30] = 0
    preview = preview_of(model, flux=flux, ivar=ivar)
    spike, unsent, sky, beyond = (left_out_at(preview, at) for at in (4700.5, 5100, 5579, 8800))
    assert (spike.reason, sky.reason) == ("a spike", "a bright sky line")
    assert max(spike.flux) > 3
    assert (unsent.reason, unsent.flux) == ("no good pixels were sent", [])
    assert beyond.reason == "outside the model's range"
    assert beyond.span[1] * (1 + preview.redshift) == pytest.approx(GALAXY.wavelength[-1], abs=3)
    assert np.median(beyond.flux[:10]) == pytest.approx(np.median(preview.flux[-10:]), rel=0.1)


def test_with_no_redshift_and_no_model_the_frame_is_the_observed_one():
    preview = plain_preview(GALAXY.model_copy(update={"redshift": None}), None)
    assert (preview.frame, preview.redshift) == ("observed", 0)
    assert preview.wavelength[0] == pytest.approx(GALAXY.wavelength[0], abs=5)
