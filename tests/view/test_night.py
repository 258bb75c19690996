"""A scored night in the page: what is drawn is what was measured, and any spectrum can be found and looked at."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from broker.records.alert import Alert
from broker.spectra.readers.options import ReadOptions
from broker.view.server import Viewer
from broker.view.sources import FileSource
from broker.view.spectra import SpectrumFiles
from tests.rig import epochs
from tests.rig.kafka import wait_until
from tests.rig.page import curves, expect_open, expect_rows, exported, layout, show
from tests.rig.viewer import ask, listed, view


@pytest.fixture
def url(night, port):
    files = SpectrumFiles("no registry", ReadOptions(catalog=night.folder / "catalog.csv"), night.folder)
    with Viewer(FileSource(night.folder / "scores.jsonl", files), port=port) as viewer:
        yield viewer.url


def trace(page, name):
    found = page.locator("#plot").evaluate("(plot, name) => plot.data.find(trace => trace.name === name)", name)
    return np.array(found["x"], float), np.array(found["y"], float)


@pytest.mark.parametrize("release", ["this", "0.2.0"])
def test_the_observed_frame_agrees_with_the_record_and_the_file(page, viewer, night, release):
    alert = night.records["misplaced"]
    assert alert.velocity_offset > 150
    if release == "0.2.0":
        later_fields = {"preview": {"redshift", "frame", "left_out"}}
        alert = Alert.model_validate_json(alert.model_dump_json(exclude=later_fields))
    show(page, viewer, alert, query="?frame=observed")
    expect_open(page, "misplaced")
    planted = 5400 * (1 + night.records["ordinary"].redshift)
    x, residual = trace(page, "residual")
    assert x[np.nanargmax(residual)] == pytest.approx(planted, abs=1.2)
    first, last = alert.features[0].observed
    expect(page.locator("#closeups .caption").first).to_contain_text(f"{first + 0.01:.0f}–{last + 0.01:.0f} Å")
    assert int(re.search(r"(\d+) Å", page.locator("#summary").text_content())[1]) == pytest.approx(planted, abs=1.5)


def test_a_broad_line_is_not_flattened_by_the_narrow_one_on_it(page, url, night):
    page.goto(url + night.address("broad"))
    expect_open(page, "broad")
    low, high = layout(page)["yaxis"]["range"]
    assert np.nanmax(trace(page, "spectrum")[1]) > 15
    assert 0.4 / (high - low) > 0.08
    assert np.ptp(night.records["broad"].plot().axes[0].get_ylim()) == pytest.approx(high - low)


def test_what_was_left_out_is_drawn_faintly_with_its_reason(page, url, night):
    page.goto(url + night.address("misplaced") + "&frame=observed")
    expect_open(page, "misplaced")
    x, flux = trace(page, "not judged")
    assert np.nanmax(flux[abs(x - 4700) < 4]) > 3
    assert np.nanmax(x) == pytest.approx(layout(page)["xaxis"]["range"][1], abs=15)
    assert np.nanmax(x) > 9100
    for words in (
        r"469\d–470\d Å[^(]*\(a spike\)",
        r"\(outside the model's range\)",
        r"557\d–558\d Å[^(]*\(a bright sky",
    ):
        expect(page.locator("#left-out")).to_contain_text(re.compile(words))


def test_a_reason_is_in_words_and_the_frame_leaves_it_alone(page, url, night):
    page.goto(url + night.address("short"))
    expect_open(page, "short")
    reason = "Low coverage: " + night.records["short"].rejection.detail
    assert " Å" in reason
    expect(page.locator("#summary")).to_have_text(reason)
    page.keyboard.press("f")
    expect(page.locator("#observed")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#summary")).to_have_text(reason)


def test_a_file_is_shown_and_found_by_name_and_its_spectrum_opens(page, url, night):
    page.goto(url)
    page.wait_for_url("**alert=*")
    for name, file in [("ordinary", "fibre0.txt"), ("broad", "fibre3.txt")]:
        page.get_by_label("Name").fill(file.upper())
        expect_rows(page, name)
        expect_open(page, name)
        expect(page.locator(".row")).to_contain_text(file)
        expect(page.locator("#facts")).to_contain_text(f"night/{file}")
        assert night.address(name)[1:] in page.url
    expect(page.locator(".row")).to_contain_text(f"issued {night.records['broad'].issued_at:%F %R} UTC")


def test_a_spectrum_that_did_not_alert_is_drawn_from_its_file_and_can_be_shortlisted(page, url, night, tmp_path):
    page.goto(url + "?verdict=normal,out_of_scope")
    expect_open(page, "ordinary")
    drawing = {name: np.array(values, float) for name, values in curves(page).items()}
    assert np.nanmedian(abs(drawing["residual"])) < 0.1 < np.nanmedian(drawing["model"])
    page.keyboard.press("j")
    expect_open(page, "aside")
    expect(page.locator("#summary")).to_contain_text("COMET")
    assert list(curves(page)) == ["spectrum"]
    page.keyboard.press("i")
    expect(page.locator(".row.interesting")).to_be_visible()
    with view(shutil.copy(night.folder / "scores.jsonl", tmp_path)) as without_files:
        page.goto(without_files + "?mark=interesting")
        expect_rows(page, "aside")
        expect(page.locator("#absent")).to_contain_text("night/fibre1.txt is not here")
        assert [row["spectrum_id"] for row in exported(page, "Shortlist, as a target list")] == ["aside"]


def test_files_that_were_never_scored_are_all_listed(night):
    with view(night.folder / "night", "--catalog", night.folder / "catalog.csv") as address:
        url, _, query = address.partition("?")
        wait_until(lambda: set(listed(url, query)) == set(night.records))
        for row in ask(f"{url}api/list?{query}")["rows"]:
            assert len(ask(f"{url}api/alert?id={row['id']}")["spectrum"]["preview"]["flux"]) > 300


def test_a_real_change_draws_the_two_curves_whose_difference_it_shows(page, viewer):
    quiet, other = epochs.pairs("galaxy")[0]
    tilted = epochs.times(epochs.with_broad_lines(other), np.linspace(0.6, 0.9, len(other.flux)))
    show(page, viewer, epochs.alert_of(quiet, tilted))
    expect_open(page, other.spectrum_id)
    (_, later), (_, earlier), (_, difference) = (trace(page, name) for name in ("spectrum", "earlier", "residual"))
    np.testing.assert_allclose(later - earlier, difference, atol=1e-6)
    assert np.nanmedian(abs(difference)) < 0.05
    expect(page.locator("#legend")).to_contain_text("on the later one's flux scale")
    expect(page.locator("#left-out")).to_contain_text("a sky line")
