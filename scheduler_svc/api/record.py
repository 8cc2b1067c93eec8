"""The trace that a request leaves: a latency, and unless it only read or looked, a line in the log."""

from itertools import count
from secrets import token_hex

import structlog

from scheduler_svc.model.caller import Caller
from scheduler_svc.model.errors import Problem
from scheduler_svc.peer import Peer

log = structlog.get_logger()

new_request_id = map(f"{token_hex(4)}-{{}}".format, count(1)).__next__


def record(
    peer: Peer,
    route: str,
    status: int,
    seconds: float,
    *,
    request_id: str,
    caller: Caller | None,
    subject: str,
    outcome: object,
) -> None:
    """`subject` is the id that the request named, and `outcome` its reply or its problem."""
    peer.metrics.observe(route, status, seconds)
    scheduling_id = getattr(outcome, "scheduling_id", None)
    only_read = route.startswith("GET") or (route.endswith("check") and not scheduling_id)
    if only_read and status < 400 and peer.settings.log_level != "debug":
        return
    named = "scheduling_id" if "schedulings" in route or route.startswith("NATS") else "id"
    facts = {named: subject, "project": caller and caller.project}
    if scheduling_id:
        facts["scheduling_id"] = scheduling_id
    if isinstance(outcome, Problem):
        facts["code"] = outcome.code
    given = {name: fact for name, fact in facts.items() if fact}
    log.info(
        "request", request_id=request_id, route=route, status=status, ms=round(seconds * 1000, 1), **given
    )
