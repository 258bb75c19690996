"""Any spectrum can be looked at when its file is at hand."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from broker.spectra.simulate import simulate
from tests.parts import run
from tests.rig.kafka import wait_until
from tests.rig.page import curves, expect_open, expect_rows, exported
from tests.rig.viewer import ask, listed, view


@pytest.fixture
def night(tmp_path):
    """A folder with an ordinary galaxy, and another that is declared to be what no model knows."""
    (folder := tmp_path / "night").mkdir()
    for name, spectrum in zip(["ordinary", "aside"], simulate(2, seed=5), strict=True):
        columns = np.column_stack([spectrum.wavelength, spectrum.flux, spectrum.ivar])
        np.savetxt(folder / f"{name}.txt", columns, header="wavelength flux ivar")
        with (tmp_path / "catalog.csv").open("a") as catalog:
            header = "" if catalog.tell() else "file,spectrum_id,z,class\n"
            catalog.write(f"{header}{name}.txt,{name},{spectrum.redshift},{'COMET' if name == 'aside' else 'GALAXY'}\n")
    return folder


def test_a_scored_spectrum_is_drawn_from_its_file_and_can_be_shortlisted(page, night, registry):
    run("score", "night", "--catalog", "catalog.csv", "--registry", registry, "--alert-rate", 0, "--output", "s.jsonl")
    with view("s.jsonl", "--catalog", "catalog.csv", "--registry", registry) as url:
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
    shutil.rmtree(night)
    with view("s.jsonl") as url:
        page.goto(url + "?mark=interesting")
        expect_rows(page, "aside")
        expect(page.locator("#absent")).to_contain_text("night/aside.txt is not here")
        assert [row["spectrum_id"] for row in exported(page, "Shortlist, as a target list")] == ["aside"]


def test_files_that_were_never_scored_are_all_listed(night, registry):
    with view(night, "--catalog", "catalog.csv", "--registry", registry) as address:
        url, _, query = address.partition("?")
        wait_until(lambda: listed(url, query) == ["ordinary", "aside"])
        for row in ask(f"{url}api/list?{query}")["rows"]:
            assert len(ask(f"{url}api/alert?id={row['id']}")["spectrum"]["preview"]["flux"]) > 300
