"""Who is asking."""

import re
from enum import StrEnum

from msgspec import Struct, structs

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Message
from scheduler_svc.model.errors import Forbidden, Invalid

DEFAULT_PROJECT = "default"


class Role(StrEnum):
    USER = "user"
    PREEMPT = "preempt"
    ADMIN = "admin"


class Act(Message, frozen=True, kw_only=True):
    """Who changes or ends a scheduling, and why. Only `cause` may leave this peer."""

    by: str  # a user's name, `project:NAME` or `peer:NAME`
    reason: str | None = None  # in a person's words
    cause: str | None = None  # in the service's words

    @property
    def why(self) -> str | None:
        return self.reason or self.cause

    @classmethod
    def of_peer(cls, peer_id: str, cause: str | None = None) -> "Act":
        return cls(by=f"peer:{peer_id}", cause=cause)


class Caller(Struct, frozen=True):
    project: str
    role: Role
    user: str | None = None
    email: str | None = None
    memberships: tuple[tuple[str, Role], ...] = ()  # of a person who may be in several projects

    @property
    def roles(self) -> dict[str, Role]:
        """By project."""
        return dict(self.memberships) or {self.project: self.role}

    def acting_for(self, project: str) -> "Caller":
        if not (role := self.roles.get(project)):
            detail = f"You are not in the project {project[:140]!r}. Yours: {', '.join(self.roles)}"
            raise Forbidden(detail, code="not_a_member")
        return structs.replace(self, project=project, role=role)

    def act(self, reason: str | None = None, cause: str | None = None) -> Act:
        by = self.user or f"project:{self.project}"
        return Act(by=by, reason=reason if reason and reason.strip() else None, cause=cause)

    def sees(self, project: str) -> bool:
        return self.role is Role.ADMIN or project == self.project

    @property
    def confined_to(self) -> str | None:
        """The one project that it sees, or None if it sees all."""
        return None if self.role is Role.ADMIN else self.project


class Identity(Message, frozen=True, kw_only=True):
    """`authenticated` is false on a peer without authentication, where every caller is an admin.

    `project` and `role` hold for this request. `roles` has the role in each of `projects`.
    """

    peer_id: str
    project: str
    projects: list[str] = []
    roles: dict[str, Role] = {}
    user: str | None = None
    email: str | None = None
    role: Role
    authenticated: bool
    nomad: bool


def require_user(name: str, field: str) -> str:
    """`*` is no name, as a quota for `user:*` is everybody's."""
    if not (0 < len(name) <= limits.NAME and name.isprintable()) or name != name.strip() or name == "*":
        rule = "1 to 256 printable characters with no space at either end, and not `*`"
        raise Invalid(f"`{field}` must be {rule}: got {name[:140]!r}")
    if name.startswith(("project:", "peer:")):
        raise Invalid(f"`{field}` cannot begin with `project:` or `peer:`, which stand for no person")
    return name


def require_email(address: str, field: str) -> str:
    if not (
        len(address) <= 254 and address.isprintable() and re.fullmatch(r"[^\s@,;<>]+@[^\s@,;<>]+", address)
    ):
        raise Invalid(f"`{field}` must be one address, as in ada@example.org: got {address[:140]!r}")
    return address
