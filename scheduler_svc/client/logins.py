"""Stored sign-ins: a file for each peer's address, which only its owner can read."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec

from scheduler_svc.client.oauth import SignIn, refresh
from scheduler_svc.model.errors import Forbidden, Invalid, Unavailable

_LOCK_WAIT_S = 60


class StoredLogin:
    def __init__(self, url: str) -> None:
        self._url = url
        home = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
        self.path = home / "scheduler-svc" / "logins" / f"{sha256(url.encode()).hexdigest()[:32]}.json"

    def read(self) -> SignIn | None:
        if not os.path.exists(self.path):  # also for a home that this user cannot enter
            return None
        try:
            if os.name == "posix" and self.path.stat().st_mode & 0o077:
                raise ValueError("others have access to it")
            stored = msgspec.json.decode(self.path.read_bytes(), type=SignIn)
            if stored.url != self._url:
                raise ValueError(f"it is for {stored.url}")
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise Invalid(
                f"Cannot use the sign-in in {self.path}: {error}. Run `scheduler-svc login` again"
            ) from None
        return stored

    def save(self, sign_in: SignIn) -> None:
        with self._locked():
            self._write(sign_in)

    def remove(self) -> None:
        with self._locked():
            self.path.unlink(missing_ok=True)

    def access_token(self) -> str:
        """Renewed when it is due. Commands take turns at that, since a refresh token may work only once."""
        if (stored := self._require()).is_due():
            with self._locked():
                if (stored := self._require()).is_due():
                    try:
                        self._write(stored := refresh(stored))
                    except Unavailable:
                        if time.time() >= stored.expires_at:
                            raise
        return stored.access_token

    def _require(self) -> SignIn:
        if not (stored := self.read()):
            raise Forbidden("You have signed out. Run `scheduler-svc login`", code="unauthorized")
        return stored

    def _write(self, sign_in: SignIn) -> None:
        descriptor, scratch = tempfile.mkstemp(dir=self.path.parent)  # with mode 600
        with os.fdopen(descriptor, "wb") as file:
            file.write(msgspec.json.encode(sign_in))
        os.replace(scratch, self.path)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock"), timeout=_LOCK_WAIT_S):
                yield
        except OSError as error:
            raise Invalid(f"Cannot keep the sign-in in {self.path.parent}: {error}") from None
