"""A run's trace as text: each call, fault and log entry in order."""

import re

from scheduler_svc.model.codec import encode
from tests.simulation.world import ORIGIN

TOLD = ("resources", "maintenance", "quotas", "partnerships", "shares", "schedulings")


def lines(trace):
    for time, who, what in trace:
        for line in _changes(what) if isinstance(what, dict) else [what]:
            text = line if isinstance(line, str) else encode(line).decode()
            yield f"{time:9.3f} {who}: {_relative(text)}"


def _changes(tables):
    return [(table, change.key, change.new) for table in TOLD for change in tables[table]]


def _relative(text):
    """Times are shown as seconds from the run's start."""
    return re.sub(r"\b179[89]\d{6}\b", lambda time: f"t{int(time[0]) - ORIGIN}", text)
