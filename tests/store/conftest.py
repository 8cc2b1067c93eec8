import pytest

from scheduler_svc.store import open_store


@pytest.fixture
async def connect():
    """Opens stores, and closes them after the test."""
    stores = []

    async def connect(url):
        stores.append(store := await open_store(url))
        return store

    yield connect
    for store in stores:
        await store.close()
