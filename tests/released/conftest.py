import os

import pytest

from tests.released.program import NoHistory, build_released


@pytest.fixture(scope="session")
def released():
    try:
        return build_released()
    except NoHistory as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
