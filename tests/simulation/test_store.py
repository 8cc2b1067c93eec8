"""In calm weather, the simulated store keeps the contract of the real ones."""

from random import Random

import pytest

from tests.simulation.store import Disk, SimulatedStore
from tests.simulation.weather import Weather
from tests.store import test_contract as contract

NOT_OPENED_FROM_A_FILE = {"test_a_newer_format_is_refused"}

globals().update(
    {
        name: test
        for name, test in vars(contract).items()
        if name.startswith("test_") and name not in NOT_OPENED_FROM_A_FILE
    }
)
store, replica = contract.store, contract.replica


@pytest.fixture
def url():
    return Disk()


@pytest.fixture
def connect():
    async def connect(disk):
        return SimulatedStore(disk, Weather(Random(0)))

    return connect
