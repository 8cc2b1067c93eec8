"""Keeps a peer's reservations on Slurm. Each is named `scheduler.PEER.NAME`, and no other is touched."""

import asyncio
from collections.abc import Iterator, Mapping

from scheduler_svc.backends.enforcement.cluster import Busy, Rejected, Reservation, Survey
from scheduler_svc.backends.slurm import busy
from scheduler_svc.backends.slurm.changes import PARKED, Change, remove
from scheduler_svc.backends.slurm.commands import Commands
from scheduler_svc.backends.slurm.layout import difference, facts_of, layout_as_held, layout_of
from scheduler_svc.backends.slurm.state import (
    Job,
    Setup,
    SlurmReservation,
    read_jobs,
    read_reservations,
    read_setup,
)


class SlurmCluster:
    _setup: Setup  # of the last survey

    def __init__(self, peer_id: str, commands: Commands) -> None:
        self._mark = f"scheduler.{peer_id}."  # a peer's id has no dot
        self._commands = commands
        self._listed: dict[str, list[str]] = {}  # Slurm's names for each of ours, at the last survey
        self._refused: dict[str, Reservation] = {}
        self._mending = asyncio.Lock()

    def access(self, reservation: Reservation) -> dict[str, str]:
        return {"slurm_reservation": self._mark + reservation.name}

    async def survey(self, wanted: Mapping[str, Reservation], now: int) -> Survey:
        jobs = await read_jobs(self._commands)
        self._setup = setup = await read_setup(self._commands)
        listed = await read_reservations(self._commands)
        self._listed = {}
        for full_name in listed:
            if (name := self._ours(full_name)) is not None:
                self._listed.setdefault(name, []).append(full_name)
        held = {name: self._difference(wanted.get(name), listed, now) for name in self._listed}
        self._refused = {name: each for name, each in self._refused.items() if wanted.get(name) == each}
        in_order = {name: wanted[name] for name, how in held.items() if not how}
        return Survey(
            nodes={name: node.amounts for name, node in setup.nodes.items()},
            down={name: node.down for name, node in setup.nodes.items() if node.down},
            busy=list(self._busy(in_order, listed, jobs)),
            held=held,
            working=frozenset(filter(None, (self._ours(job.reservation) for job in jobs))),
            # What is reserved in this round may hold more than was booked, which only a survey reports.
            settling=bool(wanted.keys() - in_order.keys() - self._refused.keys()),
            facts=facts_of(setup),
        )

    async def reserve(self, reservation: Reservation, now: int) -> None:
        try:
            change = Change(self._commands, self._setup, self._mark + reservation.name, now)
            layout = layout_of(reservation, self._setup)
            if reservation.name not in self._listed:
                await change.create(layout)
            else:
                async with self._mending:  # each must see what the one before has changed
                    await change.mend(layout)
        except Rejected:
            self._refused[reservation.name] = reservation
            raise

    async def release(self, name: str) -> None:
        for full_name in self._listed.get(name, ()):
            await remove(self._commands, full_name)

    async def close(self) -> None:
        pass

    def _ours(self, full_name: str | None) -> str | None:
        if full_name is None or not full_name.startswith(self._mark):
            return None
        return full_name.removeprefix(self._mark).removesuffix(PARKED)

    def _difference(
        self, wanted: Reservation | None, listed: Mapping[str, SlurmReservation], now: int
    ) -> str | None:
        if not wanted:
            return "it is not wanted"
        if self._mark + wanted.name + PARKED in listed:
            return "its jobs are parked"
        try:
            layout = layout_of(wanted, self._setup)
        except Rejected as error:
            return error.reason
        return difference(listed[self._mark + wanted.name], layout, self._setup, now)

    def _busy(
        self, in_order: Mapping[str, Reservation], listed: Mapping[str, SlurmReservation], jobs: list[Job]
    ) -> Iterator[Busy]:
        """Those of ours that are not in order are about to change or go, and their jobs with them."""
        setup, inside = self._setup, dict[str, list[Job]]()
        shares = busy.job_shares(jobs, setup.nodes)
        for job in jobs:
            if (name := self._ours(job.reservation)) is not None:
                inside.setdefault(name, []).append(job)
            else:
                yield from busy.of_job(job, shares, listed.get(job.reservation or ""), setup)
        for each in listed.values():
            if self._ours(each.name) is None:
                yield from busy.of_foreign(each, setup)
        for name, booked in in_order.items():
            held = listed[self._mark + name]
            layout = layout_as_held(held, setup) if held.core_ids else layout_of(booked, setup)
            yield from busy.of_ours(booked, layout, inside.get(name, []), shares, setup)
