"""One real Nomad for every test here, each with a namespace and a token of its own.

Each module joins the xdist group `nomad`, or another worker would start a second one.
"""

import pytest

from tests.backends.nomad.builders import Tasks


@pytest.fixture
def nomad(nomad_servers):
    with nomad_servers.namespace() as namespace:
        yield namespace


@pytest.fixture
async def lyon(nomad, federation):
    site = await federation.site("lyon", **nomad.settings)
    yield site
    await federation.close()


@pytest.fixture
def tasks(tmp_path):
    return Tasks(tmp_path)
