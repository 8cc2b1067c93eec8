"""Where a ledger is kept: SQLite or MongoDB, chosen by URL."""

from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.store.interface import Store
from scheduler_svc.store.sqlite import SqliteStore


async def open_store(url: str) -> Store:
    """Open the store, creating it if it is new, or raise `Misconfigured`."""
    scheme, _, rest = url.strip().partition(":")
    scheme = scheme.lower()
    if scheme == "sqlite" and rest:
        return await SqliteStore.open(rest)
    if scheme in ("mongodb", "mongodb+srv") and rest.startswith("//"):
        from scheduler_svc.store.mongo import MongoStore  # the driver is slow to import

        return await MongoStore.open(f"{scheme}:{rest}")
    # The URL is not repeated, since it may hold a password.
    raise Misconfigured("the store's URL must be sqlite:PATH, mongodb://HOST/DB or mongodb+srv://HOST/DB")
