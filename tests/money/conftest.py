import pytest

from tests.money.shop import PUBLIC


@pytest.fixture
async def shop(lyon):
    """Lyon, with two nodes of 8 GPUs at 2.50 EUR for an hour of each."""
    await lyon.offer(instances=("a", "b"), gpu=8, tariffs=[PUBLIC])
    return lyon


@pytest.fixture(params=["lyon", "paris"])
def buyer(request, shop, paris):
    """The owner's own project, and a partner's."""
    return shop if request.param == "lyon" else paris
