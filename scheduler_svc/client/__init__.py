"""A typed, synchronous client for the HTTP API. docs/build/python.md describes it."""

from scheduler_svc.client.client import Client
from scheduler_svc.client.errors import DoesNotFit, InTheWay, TimedOut, Unreachable
from scheduler_svc.model.errors import (
    Changed,
    Forbidden,
    Invalid,
    NotFound,
    Problem,
    Refused,
    TooLarge,
    Unavailable,
)

__all__ = [
    "Changed",
    "Client",
    "DoesNotFit",
    "Forbidden",
    "InTheWay",
    "Invalid",
    "NotFound",
    "Problem",
    "Refused",
    "TimedOut",
    "TooLarge",
    "Unavailable",
    "Unreachable",
]
