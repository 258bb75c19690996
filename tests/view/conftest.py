from urllib.parse import urlsplit

import pytest

from broker.view.server import Viewer


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Marks are kept in the folder where the viewer was started."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def viewer():
    with Viewer() as running:
        yield running


@pytest.fixture
def page(browser):
    """A page that may raise no error, break no content policy, and load nothing from elsewhere."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: (faults.append(route), route.abort()))
    page.faults = faults
    yield page
    page.close()
    assert faults == []
