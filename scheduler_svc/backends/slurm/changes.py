"""Creates, updates, replaces and removes one reservation.

Slurm can update a reservation's times and users but not its cores, and does not delete one that has jobs. To
replace such a one, its jobs are *parked* in a reservation that never begins. Those that run go on running.
The parking place carries our mark, so after a crash the next round finds it and finishes the work.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import structs

from scheduler_svc.backends.enforcement.cluster import Rejected
from scheduler_svc.backends.slurm.busy import meets
from scheduler_svc.backends.slurm.commands import Commands
from scheduler_svc.backends.slurm.layout import (
    EVEN_CORES_FROM,
    OPEN_END,
    Layout,
    difference,
    fixed_difference,
    has_start,
    layout_as_held,
    size_arguments,
)
from scheduler_svc.backends.slurm.state import Job, Setup, SlurmReservation, read_jobs, read_reservations
from scheduler_svc.model.ranges import compress

PARKED = ".parked"


async def remove(commands: Commands, name: str) -> None:
    """Left to itself, Slurm would kill its jobs late, when those of the next booking have begun."""
    await commands.write("scancel", "--quiet", f"--reservation={name}")
    await _delete(commands, name)


class Change:
    def __init__(self, commands: Commands, setup: Setup, name: str, now: int) -> None:
        self._commands = commands
        self._setup = setup
        self._name = name
        self._now = now

    async def create(self, layout: Layout, *, under_jobs: bool = False) -> None:
        """`under_jobs` is for nodes on which its own jobs run, and no others."""
        setup, name = self._setup, self._name
        # From 23.11, a core count makes Slurm look for idle cores, whatever the flags say.
        size = [] if under_jobs and layout.is_whole(setup) else size_arguments(layout, setup)
        # A job that names no partition gets that of its reservation.
        homes = (each.name for each in setup.partitions if layout.cores.keys() <= each.nodes)
        partition = [f"PartitionName={home}"] if (home := next(homes, None)) else []
        flags = ["Flags=IGNORE_JOBS"] if under_jobs else []
        await self._create(name, layout, *size, *partition, *flags)
        made = (await read_reservations(self._commands, name)).get(name)
        if made and (how := fixed_difference(made, layout, setup, self._now)):
            await _delete(self._commands, name)
            raise Rejected(f"It made another reservation than was asked for: {how}", of_nodes=True)

    async def mend(self, layout: Layout) -> None:
        others = await read_reservations(self._commands)
        jobs = await read_jobs(self._commands, pending=True)
        held, parked = others.pop(self._name, None), others.pop(self._name + PARKED, None)
        own = [job for job in jobs if job.reservation in (self._name, self._name + PARKED)]
        outside = [job for job in jobs if not job.reservation and layout.cores.keys() & job.nodes]
        if held and self._can_update(held, layout, others.values(), outside):
            await self._update(held, layout)
        else:
            if is_running := any(not job.is_pending for job in own):
                self._require_replaceable(layout, others.values(), outside, is_held=bool(held))
            if held and own:
                await self._park(held, layout, own, exists=bool(parked))
                parked = held
            try:
                await self._replace(held, layout, under_jobs=is_running)
            except Rejected:
                if parked:
                    with suppress(Rejected):
                        await self._unpark(own)
                raise
        if parked:
            await self._unpark(own)

    def _can_update(
        self, held: SlurmReservation, layout: Layout, others: Collection[SlurmReservation], outside: list[Job]
    ) -> bool:
        """Slurm would take new times even where another reservation has the same cores, so this checks."""
        if fixed_difference(held, layout, self._setup, self._now):
            return False
        start = max(layout.start, self._now)
        if start < held.start and any(job.end > start for job in outside):
            return False
        added = [(start, min(held.start, layout.end)), (max(held.end, start), layout.end)]
        rivals = (each for each in others if any(a < b and meets(each, a, b) for a, b in added))
        return not any(_may_share_cores(held, each) for each in rivals)

    async def _update(self, held: SlurmReservation, layout: Layout) -> None:
        """Without `IGNORE_JOBS`, a job on other cores of the same node would be in the way."""
        if not difference(held, layout, self._setup, self._now):
            return
        times = self._times(layout)[1:] if has_start(held, layout, self._now) else self._times(layout)
        name, flags = f"ReservationName={self._name}", "Flags=IGNORE_JOBS"
        dropped = ["Users="] * bool(held.users and not layout.users)
        dropped += ["Accounts="] * bool(held.accounts and not layout.accounts)
        await self._commands.write("scontrol", "update", name, *times, *_grant(layout), flags)
        if dropped:  # only now, as it must have one or the other at each step
            await self._commands.write("scontrol", "update", name, *dropped, flags)

    def _require_replaceable(
        self, layout: Layout, others: Collection[SlurmReservation], outside: list[Job], *, is_held: bool
    ) -> None:
        """To keep the running jobs, Slurm's own checks must be switched off. These stand in for them."""
        start, is_whole = max(layout.start, self._now), layout.is_whole(self._setup)
        if shared := {node for job in outside for node in job.nodes if node in layout.cores}:
            raise Rejected(f"Its cores cannot change while its jobs and others run on {compress(shared)}")
        if is_whole and any(layout.cores.keys() & o.nodes and meets(o, start, layout.end) for o in others):
            raise Rejected("Requested reservation overlaps with another reservation")
        if is_held and not is_whole and self._setup.is_at_least(*EVEN_CORES_FROM):
            raise Rejected("While its jobs run, its cores can change only to whole nodes")

    async def _replace(self, held: SlurmReservation | None, layout: Layout, *, under_jobs: bool) -> None:
        """If the new one is refused, the old one is put back at once, before waiting jobs take its place."""
        if held:
            await _delete(self._commands, self._name)
        try:
            await self.create(layout, under_jobs=under_jobs)
        except Rejected:
            if held and held.end > self._now and (old := layout_as_held(held, self._setup)).cores:
                with suppress(Rejected):
                    await self.create(old, under_jobs=under_jobs)
            raise

    async def _park(self, held: SlurmReservation, layout: Layout, jobs: list[Job], *, exists: bool) -> None:
        if not exists:
            old = layout_as_held(held, self._setup)
            never = structs.replace(old if old.cores else layout, start=OPEN_END, end=OPEN_END + 365 * 86_400)
            await self._create(self._name + PARKED, never, "Flags=OVERLAP,IGNORE_JOBS")
        await self._move(jobs, self._name + PARKED)

    async def _unpark(self, jobs: list[Job]) -> None:
        await self._move(jobs, self._name)
        await _delete(self._commands, self._name + PARKED)

    async def _move(self, jobs: list[Job], name: str) -> None:
        """A job may have ended meanwhile. One that really stays behind stops the deletion that follows."""
        if ids := ",".join(job.id for job in jobs):
            with suppress(Rejected):
                await self._commands.write("scontrol", "update", f"JobId={ids}", f"ReservationName={name}")

    async def _create(self, name: str, layout: Layout, *more: str) -> None:
        what = f"ReservationName={name}", f"Nodes={compress(layout.cores)}", *self._times(layout)
        await self._commands.write("scontrol", "create", "reservation", *what, *_grant(layout), *more)

    def _times(self, layout: Layout) -> list[str]:
        """Slurm refuses a start that is long past, and reads times in the zone that `Commands` sets."""
        times = {"StartTime": max(layout.start, self._now), "EndTime": layout.end}
        return [f"{key}={datetime.fromtimestamp(each, UTC):%Y-%m-%dT%H:%M:%S}" for key, each in times.items()]


def _grant(layout: Layout) -> list[str]:
    granted = {"Users": layout.users, "Accounts": layout.accounts}
    return [f"{key}={','.join(sorted(names))}" for key, names in granted.items() if names]


def _may_share_cores(one: SlurmReservation, other: SlurmReservation) -> bool:
    """Slurm does not say which GPUs a reservation has, so any two with GPUs may."""
    return any(
        (one.gpus and other.gpus)
        or node not in one.core_ids
        or node not in other.core_ids
        or one.core_ids[node] & other.core_ids[node]
        for node in set(one.nodes) & set(other.nodes)
    )


async def _delete(commands: Commands, name: str) -> None:
    try:
        await commands.write("scontrol", "delete", f"ReservationName={name}")
    except Rejected as error:
        if "reservation is invalid" not in error.reason:  # which means that it has gone
            raise
