"""Operations at the worst moments, which chance alone would seldom hit."""

import asyncio

from tests.simulation.world import HOLD_TTL_S

CHANCE = 0.2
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

    async def _suspend_and_sweep(self, peer_id):
        """The hold's time runs out at an owner that is prepared, and has yet to hear the decision."""
        await self._suspend()
        for replica in self._users.world.replicas:
            if replica.peer_id == peer_id:
                replica.do_chores()

    def _delay_decision(self, told, group):
        """Once in a run, and only where bookings lie so far ahead that they outlast the leap."""
        for books in self._users.world.auditor.books.values():
            share = books.owned.get(group)
            if books is not told and share and any(each.state == "prepared" for each in share.bookings):
                self._has_delayed = True
                self._moments.put_nowait((self._suspend_and_sweep, books.peer_id))
                return

    def _watch(self, books, old, new):
        random, moments = self._random, []
        if len(new.evictions) > len(old.evictions if old else ()):
            moments.append((self._users.revisit, new.scheduling_id))
        for booking in new.bookings:
            if old and booking in old.bookings:
                continue
            if booking.state == "prepared" and random.random() < CHANCE:
                act = random.choice([self._operators.evict, self._operators.close_over])
                moments += [(act, books.peer_id, booking), (self._users.revisit, new.scheduling_id)]
                moments += [(self._suspend,)] if random.random() < CHANCE else []
            if booking.state == "confirmed" and random.random() < CHANCE / 2:
                moments.append((self._operators.close_before_its_end, books.peer_id, booking))
            if booking.state == "confirmed" and not self._has_delayed and self._users.lead_s > HOLD_TTL_S:
                self._delay_decision(books, new.group)
            for victim in booking.replaces:
                if share := books.owned.get(victim.partition("-")[0]):
                    moments.append((self._users.revisit, share.scheduling_id))
        if moments and random.random() < 0.6:
            self._moments.put_nowait(random.choice(moments))
