"""What a peer keeps of an API token. Its secret is not among it."""

from scheduler_svc.ledger.records.record import Record
from scheduler_svc.model.caller import Role
from scheduler_svc.model.time import FOREVER


class StoredToken(Record, frozen=True, kw_only=True):
    """It stays when revoked or expired, so that a peer that has had a token never falls open again."""

    id: str
    project: str
    role: Role
    created_at: int
    expires_at: int = FOREVER
    revoked: bool = False
    calendar: bool = False  # good only for reading calendars, whose clients need it in the URL

    def is_valid(self, now: int) -> bool:
        return not self.revoked and now < self.expires_at
