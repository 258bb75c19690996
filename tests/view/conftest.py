import pytest

from broker.view.server import Viewer


@pytest.fixture
def viewer():
    with Viewer() as running:
        yield running
