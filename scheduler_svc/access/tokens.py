"""API tokens. A secret is shown once, and only its hash is stored."""

import secrets

from msgspec import structs

from scheduler_svc.access.callers import TOKEN_PREFIX, digest
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import StoredToken
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.caller import Role
from scheduler_svc.model.errors import NotFound
from scheduler_svc.model.time import FOREVER, later

CALENDAR_LINKS = 100  #: Calendar links of a project. One more replaces the oldest


async def create(
    ledger: Ledger,
    project: str,
    role: Role,
    lasts_s: int = FOREVER,
    *,
    calendar: bool = False,
    user: str | None = None,
    email: str | None = None,
) -> str:
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    key = digest(secret)

    def command(tx: Transaction) -> None:
        links = sorted((t.created_at, k) for k, t in tx.tokens.items() if t.calendar and t.project == project)
        if calendar and len(links) >= CALENDAR_LINKS:
            tx.tokens.delete(links[0][1])
        token = StoredToken(
            id=key[:12],
            project=project,
            role=role,
            user=user,
            email=email,
            created_at=tx.now,
            expires_at=later(tx.now, lasts_s),
            calendar=calendar,
        )
        tx.tokens.put(key, token)

    await ledger.execute(command)
    return secret


async def revoke(ledger: Ledger, id_or_secret: str) -> StoredToken:
    def command(tx: Transaction) -> StoredToken:
        for key, token in tx.tokens.items():
            if token.id == id_or_secret or key == digest(id_or_secret):
                return tx.tokens.put(key, structs.replace(token, revoked=True))
        raise NotFound("There is no such token. `scheduler-svc token list` shows their ids")

    return await ledger.execute(command)
