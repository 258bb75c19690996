from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import pytest

from broker import read_spectra
from broker.review.findings import finding_id, parse
from broker.view.server import Viewer
from tests.parts import run, shared
from tests.rig import epochs
from tests.rig.page import slow_page


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Marks are kept in the folder where the viewer was started."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def port():
    """With one address for all tests, the browser need not fetch and compile the plotting library for each."""
    with Viewer() as viewer:
        return urlsplit(viewer.url).port


@pytest.fixture
def viewer(port):
    with Viewer(port=port) as running:
        yield running


@pytest.fixture(scope="session")
def profile(browser):
    return browser.new_context(viewport={"width": 1440, "height": 900})


@pytest.fixture
def page(profile):
    """A page that may raise no error, break no content policy, and load nothing from elsewhere."""
    page, faults = slow_page(profile), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
    page.faults = faults
    yield page
    for each in profile.pages:
        each.close()
    assert faults == []


class Night(NamedTuple):
    folder: Path
    records: dict

    def address(self, name):
        return f"?alert={finding_id(self.records[name])}"


@pytest.fixture(scope="session")
def night(tmp_path_factory):
    """Real galaxies as text files, scored with the starter model into scores.jsonl."""
    names = "0876-52346-0093", "1197-52668-0341"
    plain, starburst = (next(read_spectra(shared(f"data/sdss/galaxies/spec-{name}.fits.gz"))) for name in names)
    lined = epochs.with_lines(plain, {5400: 2 * epochs.level(plain)}, 150)
    lined.flux[np.searchsorted(lined.wavelength, 4700)] += 5 * epochs.level(plain)
    spectra = {
        "ordinary": plain,
        "aside": epochs.edited(plain, spectral_class="COMET"),
        "misplaced": epochs.edited(lined, redshift=plain.redshift - 0.0008),
        "broad": epochs.with_broad_lines(starburst, 0.4),
        "short": epochs.edited(plain, ivar=plain.ivar * (abs(plain.wavelength - 6500) > 2500)),
    }
    folder, catalog = tmp_path_factory.mktemp("night"), ["file,spectrum_id,z,class,survey"]
    (folder / "night").mkdir()
    for fibre, (name, spectrum) in enumerate(spectra.items()):
        columns = np.column_stack([spectrum.wavelength, spectrum.flux, spectrum.ivar])
        np.savetxt(folder / f"night/fibre{fibre}.txt", columns, header="wavelength flux ivar")
        catalog.append(f"fibre{fibre}.txt,{name},{spectrum.redshift},{spectrum.spectral_class},SDSS")
    (folder / "catalog.csv").write_text("\n".join(catalog))
    run("score", "night", "--catalog", "catalog.csv", "--output", "scores.jsonl", cwd=folder)
    records = map(parse, (folder / "scores.jsonl").read_bytes().splitlines())
    return Night(folder, {record.spectrum_id: record for record in records})
