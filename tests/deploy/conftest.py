import shutil

import pytest

from tests.rig.image import Image
from tests.rig.pods import Checkout

BUILD = [pytest.mark.slow, pytest.mark.timeout(2400)]


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    yield Image(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["checkout", pytest.param("image", marks=BUILD)])
def runtime(request):
    """What runs a container."""
    return Checkout() if request.param == "checkout" else request.getfixturevalue("image")
