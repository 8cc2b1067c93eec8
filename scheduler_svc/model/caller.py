"""Who is asking."""

from enum import StrEnum

from msgspec import Struct

DEFAULT_PROJECT = "default"


class Role(StrEnum):
    USER = "user"
    PREEMPT = "preempt"
    ADMIN = "admin"


class Caller(Struct, frozen=True):
    project: str
    role: Role
    user: str | None = None

    def sees(self, project: str) -> bool:
        return self.role is Role.ADMIN or project == self.project

    @property
    def confined_to(self) -> str | None:
        """The one project that it sees, or None if it sees all."""
        return None if self.role is Role.ADMIN else self.project
