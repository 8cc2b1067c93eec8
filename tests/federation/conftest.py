import pytest

from tests.federation.foreign import Foreign


@pytest.fixture
async def oslo(lyon):
    foreign = Foreign(lyon)
    yield foreign
    await foreign.bus.close()
