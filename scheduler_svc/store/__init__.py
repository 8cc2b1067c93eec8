"""Where a ledger is kept: SQLite or MongoDB, chosen by URL."""

from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.store.interface import Store
from scheduler_svc.store.sqlite import SqliteStore


async def open_store(url: str, *, read_only: bool = False) -> Store:
    """Open the store, or raise `Misconfigured`. Unless `read_only`, it is created or upgraded as needed."""
    scheme, _, rest = url.strip().partition(":")
    scheme = scheme.lower()
    if scheme == "sqlite" and rest:
        return await SqliteStore.open(rest, read_only=read_only)
    if scheme in ("mongodb", "mongodb+srv") and rest.startswith("//"):
        from scheduler_svc.store.mongo import MongoStore  # the driver is slow to import

        return await MongoStore.open(f"{scheme}:{rest}", read_only=read_only)
    # The URL is not repeated, since it may hold a password.
    raise Misconfigured("the store's URL must be sqlite:PATH, mongodb://HOST/DB or mongodb+srv://HOST/DB")
