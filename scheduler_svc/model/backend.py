"""A site's own scheduler, which holds confirmed bookings for their users."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, structs

from scheduler_svc.model.codec import Input, Message
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Label
from scheduler_svc.model.quota import OTHER_PEERS, Subject

_Names = Annotated[list[Label], Meta(max_length=1_000)]


class BackendKind(StrEnum):
    SLURM = "slurm"
    KUBERNETES = "kubernetes"


class Enforcement(StrEnum):
    PENDING = "pending"
    ENFORCED = "enforced"
    AT_RISK = "at_risk"


class Grant(Input, frozen=True, kw_only=True):
    """Who may use a booking.

    On Slurm, they are `users`, who must exist on the cluster, and `accounts`. On Kubernetes, they are
    `users`, `groups` and `service_accounts`, the last as NAMESPACE/NAME.
    """

    users: _Names = []
    accounts: _Names = []
    groups: _Names = []
    service_accounts: _Names = []


class Backend(Input, frozen=True, kw_only=True):
    """`grants` are by `project:NAME`, `peer:NAME` or `peers`. Left out, they stay as they are.

    Only admins see them. A resource that loses its `backend` loses its reservations too.
    """

    kind: BackendKind
    grants: Annotated[dict[Subject, Grant], Meta(max_length=10_000)] | None = None

    def grant(self, peer_id: str, coordinator: str, project: str) -> Grant | None:
        """The narrowest grant for a scheduling. `project:NAME` matches only this peer's own projects."""
        own, grants = coordinator == peer_id, self.grants or {}
        peer = f"peer:{coordinator}"
        narrow, broad = (f"project:{project}", peer) if own else (peer, OTHER_PEERS)
        return grants.get(narrow) or grants.get(broad)


class BackendView(Message, frozen=True, kw_only=True):
    """How a back end stands. Only the replica that `leads` compares it with the ledger."""

    kind: str
    reachable: bool
    detail: str | None = None  # why it is not reachable
    version: str | None = None
    leads: bool
    reconciled_at: datetime | None = None
    differences: list[str] = []  # that the last round found, up to 100
    not_enforced: list[str] = []  # what this version or setup cannot do


# In an argument of Slurm's commands, a comma would begin another name, and a leading `-` would exclude it.
_SLURM_NAME = (
    r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,127}",
    "letters, digits and `_.@-`, and not begin with one of `.@-`",
)
_ANY_NAME = r"[!-~]([ -~]{0,251}[!-~])?", "up to 253 printable ASCII characters"
_GRANTED = {
    BackendKind.SLURM: {"users": _SLURM_NAME, "accounts": _SLURM_NAME},
    BackendKind.KUBERNETES: {
        "users": _ANY_NAME,
        "groups": _ANY_NAME,
        "service_accounts": (r"[a-z0-9-]{1,63}/[a-z0-9.-]{1,253}", "NAMESPACE/NAME, in lower case"),
    },
}


def require_usable(backend: Backend) -> None:
    known = _GRANTED[backend.kind]
    for subject, grant in (backend.grants or {}).items():
        given = {field: names for field, names in structs.asdict(grant).items() if names}
        if not given or not given.keys() <= known.keys():
            choices = " or ".join(f"`{field}`" for field in known)
            raise Invalid(f"`backend.grants` of {subject} must name {choices}, as it is for {backend.kind}")
        for field, names in given.items():
            pattern, form = known[field]
            if (bad := next((name for name in names if not re.fullmatch(pattern, name)), None)) is not None:
                raise Invalid(f"`backend.grants` of {subject}: `{field}` must be {form}: got {bad[:140]!r}")
