"""Idempotency keys: a repeated call gets the first call's answer, and never books twice."""

import zlib
from hashlib import blake2b
from typing import TypeVar

import msgspec
from msgspec import Struct, structs

from scheduler_svc.ledger.records.site import UsedKey
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Invalid, Refused, TooMany

T = TypeVar("T")

KEPT_S = 24 * 3600  #: How long an idempotency key is remembered
LONGEST = 255  #: Characters in an idempotency key
MOST = 200_000  #: Remembered idempotency keys of a project, as each stays in memory (429)


class Key(Struct, frozen=True):
    name: str
    fingerprint: str

    @classmethod
    def of(cls, caller: Caller, key: str, *request: object) -> "Key":
        if len(key) > LONGEST:
            raise Invalid(f"The idempotency key is longer than {LONGEST} characters")
        if caller.user:  # each user of a project has keys of their own
            key, request = f"{key}\n{caller.user}", (*request, caller.user)
        digest = blake2b(msgspec.json.encode(request, order="sorted"), digest_size=16).hexdigest()
        return cls(f"{caller.project}/{key}", digest)

    def find(self, state: LedgerState, now: int) -> UsedKey | None:
        used = state.keys.get(self.name)
        if used is None or used.expires_at <= now:
            return None
        if used.fingerprint != self.fingerprint:
            raise Refused("This idempotency key was used for another request", code="idempotency_key_reused")
        return used

    def claim(self, tx: Transaction, scheduling_id: str) -> UsedKey:
        """Log the key, with the scheduling that all repeats of the call will work on."""
        if used := self.find(tx, tx.now):
            return used
        if tx.keys_used[self.name.partition("/")[0]] >= MOST:
            raise TooMany(f"A project may use {MOST} idempotency keys in 24 hours")
        new = UsedKey(fingerprint=self.fingerprint, scheduling_id=scheduling_id, expires_at=tx.now + KEPT_S)
        return tx.keys.put(self.name, new)

    def reply(self, state: LedgerState, now: int, kind: type[T]) -> T | None:
        used = self.find(state, now)
        if used is None or used.reply is None:
            return None
        return msgspec.json.decode(zlib.decompress(used.reply), type=kind)

    def keep_reply(self, tx: Transaction, reply: T) -> T:
        tx.keys.put(self.name, structs.replace(tx.keys[self.name], reply=zlib.compress(encode(reply), 1)))
        return reply
