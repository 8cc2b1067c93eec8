"""Operations at the worst moments, which chance alone would seldom hit."""

import asyncio

from scheduler_svc.model.booking import BookingState
from tests.simulation.world import HOLD_TTL_S

MOST = 6


class Meddler:
    """Watches the logs for bookings that change their state or are claimed, and has someone act on them."""

    def __init__(self, users, operators):
        self._users = users
        self._operators = operators
        self._random = users.random
        self._moments = asyncio.Queue()
        self._has_delayed = False
        users.world.auditor.watchers.append(self._watch)

    async def meddle(self, for_s):
        async with asyncio.TaskGroup() as acts:
            try:
                async with asyncio.timeout(for_s):
                    for _ in range(MOST):
                        act, *arguments = await self._moments.get()
                        acts.create_task(act(*arguments))
            except TimeoutError:
                return

    async def _suspend(self):
        self._users.world.leap(HOLD_TTL_S)

    async def _suspend_and_sweep(self, peer_id, booking):
        """The hold's time runs out at an owner that is prepared, and has yet to hear the decision.

        Its operator then asks for the room, which must not be free.
        """
        replicas = [each for each in self._users.world.replicas if each.peer_id == peer_id]
        await self._suspend()
        for replica in replicas:
            replica.bus.cut_off = True
            replica.do_chores()
        await asyncio.sleep(2)
        await self._operators.close_over(peer_id, booking, force=False)
        for replica in replicas:
            replica.bus.cut_off = False

    async def _displace(self, peer_id, booking):
        """Shortly before a step of a flexible plan is due, so that those before it have started."""
        world = self._users.world
        world.leap(min(HOLD_TTL_S, max(0, booking.start - self._random.choice([2, 8, 15]) - world.latest())))
        await self._operators.close_over(peer_id, booking)

    def _delay_decision(self, told, group):
        """Once in a run, and only where bookings lie so far ahead that they outlast the leap."""
        for books in self._users.world.auditor.books.values():
            share = books.owned.get(group)
            if books is not told and share and (prepared := share.having(BookingState.PREPARED)):
                self._has_delayed = True
                self._moments.put_nowait((self._suspend_and_sweep, books.peer_id, prepared[0]))
                return

    def _watch(self, books, old, new):
        random, chance, moments = self._random, self._users.mix.meddling, []
        if len(new.evictions) > len(old.evictions if old else ()):
            moments.append((self._users.revisit, new.scheduling_id))
        for booking in new.bookings:
            if old and booking in old.bookings:
                continue
            if booking.state == "prepared" and random.random() < chance:
                act = random.choice([self._operators.evict, self._operators.close_over])
                moments += [(act, books.peer_id, booking), (self._users.revisit, new.scheduling_id)]
                moments += [(self._suspend,)] if random.random() < chance else []
            if booking.state == "confirmed" and random.random() < chance / 2:
                moments.append((self._operators.close_before_its_end, books.peer_id, booking))
            if booking.state == "confirmed" and new.terms_of(booking.generation).flexible:
                moments += [(self._displace, books.peer_id, booking)] if random.random() < chance else []
            if booking.state == "confirmed" and not self._has_delayed and self._users.lead_s > HOLD_TTL_S:
                self._delay_decision(books, new.group)
            for victim in booking.replaces:
                if share := books.owned.get(victim.partition("-")[0]):
                    moments.append((self._users.revisit, share.scheduling_id))
        if moments and random.random() < 0.6:
            self._moments.put_nowait(random.choice(moments))
