"""Arithmetic on amounts that vary over time.

A piece is an amount over [start, end). A profile is a sorted list of pieces that do not overlap, with equal
neighbours merged and zeros left out. A footprint, or load, has one profile for each dimension.
"""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import pairwise

from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER, later

Piece = tuple[int, int, int]
Profile = list[Piece]
Footprint = dict[str, Profile]


def total(pieces: list[Piece]) -> Profile:
    """The sum at each instant."""
    if len(pieces) == 1:
        return pieces
    changes: dict[int, int] = {}
    for start, end, amount in pieces:
        changes[start] = changes.get(start, 0) + amount
        changes[end] = changes.get(end, 0) - amount
    profile, level = [], 0
    for start, end in pairwise(sorted(time for time, change in changes.items() if change)):
        level += changes[start]
        if level:
            profile.append((start, end, level))
    return profile


def envelope(pieces: list[Piece]) -> Profile:
    """The maximum at each instant."""
    if len(pieces) == 1:
        return pieces
    waiting = sorted(pieces, reverse=True)
    running: list[tuple[int, int]] = []
    highest = []
    for start, end in pairwise(sorted({time for piece in pieces for time in piece[:2]})):
        while waiting and waiting[-1][0] <= start:
            _, until, amount = waiting.pop()
            heappush(running, (-amount, until))
        while running and running[0][1] <= start:
            heappop(running)
        if running:
            highest.append((start, end, -running[0][0]))
    return total(highest)


def negated(pieces: Iterable[Piece]) -> list[Piece]:
    return [(start, end, -amount) for start, end, amount in pieces]


def shifted(load: Footprint, by: int) -> Footprint:
    return {name: [(start + by, later(end, by), n) for start, end, n in each] for name, each in load.items()}


def merge(loads: list[Footprint], how: Callable[[list[Piece]], Profile]) -> Footprint:
    """Combine loads by `total` or by `envelope`."""
    if len(loads) == 1:
        return loads[0]
    pieces: Footprint = {}
    for load in loads:
        for dimension, profile in load.items():
            pieces.setdefault(dimension, []).extend(profile)
    return {dimension: how(each) for dimension, each in pieces.items()}


def excess(load: Footprint, over: Footprint) -> Footprint:
    """By how much `load` is above `over`, where it is."""
    return {
        dimension: [piece for piece in total(profile + negated(over.get(dimension, ()))) if piece[2] > 0]
        for dimension, profile in load.items()
    }


def footprint(uses: Iterable[tuple[int, int, Amounts]], buffer_s: int = 0) -> Footprint:
    """What these demands over [start, end) keep from others: their sum, and after that the buffer.

    They take over from each other without a buffer. So 4 GPUs and then 1, with a buffer of 60 s, keep 4 for
    the first 60 s of the second, and not 5.
    """
    pieces: Footprint = {}
    for start, end, demand in uses:
        for dimension, amount in demand.items():
            if amount and start < end:
                pieces.setdefault(dimension, []).append((start, end, amount))
    load = {dimension: total(each) for dimension, each in pieces.items()}
    if not buffer_s:
        return load
    return {
        dimension: envelope([(start, min(end + buffer_s, FOREVER), amount) for start, end, amount in profile])
        for dimension, profile in load.items()
    }


def peak(load: Footprint) -> Amounts:
    return {dimension: max(piece[2] for piece in profile) for dimension, profile in load.items() if profile}


def widest(profile: Profile) -> list[Piece]:
    """Each level of the profile, over the whole stretch in which the profile is at least that high.

    Room for all of these is room for the profile, and being wide they rule out more starts at a time.
    """
    if len(profile) == 1:
        return profile
    found: list[Piece] = []
    rising: list[tuple[int, int]] = []
    reached = 0
    for start, end, amount in [*profile, (FOREVER + 1, FOREVER + 1, 0)]:
        since, joined = start, start == reached
        while rising and (not joined or rising[-1][1] > amount):
            began, level = rising.pop()
            found.append((began, reached, level))
            since = began if joined else start
        if not rising or rising[-1][1] < amount:
            rising.append((since, amount))
        reached = end
    return found
