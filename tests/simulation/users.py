"""People who book, with every operation in the mix, and remember what they were told."""

import asyncio
from collections import Counter

from msgspec import structs

from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.check import CheckRequest, Layout
from scheduler_svc.model.errors import Problem, Unavailable
from scheduler_svc.model.scheduling import ChangeRequest, ConfirmRequest
from scheduler_svc.model.time import to_time
from scheduler_svc.model.workflow import Step, Storage, Workflow
from tests.simulation.at_rest import ADMIN
from tests.simulation.money import PRICE_STANDS, millionths, price
from tests.simulation.trade import price_limit, terms_of_sale
from tests.simulation.world import PEERS

GRID_S = 20
TRIES = 3
KEY_KEPT_S = 86_400  # as promised. A call that spans a leap of the clocks can last longer


class Users:
    def __init__(self, world, mix):
        self.world = world
        self.mix = mix
        self.random = random = world.random
        self.outcomes = Counter()
        self.favourites = [f"{random.choice(PEERS)}/{name}" for name in mix.favourites]
        self.lead_s = random.choice(mix.leads_s)
        self.pay = random.random() < mix.priced  # whether resources have prices, and people have budgets
        self._held = {}  # by scheduling id: the arguments of an operation on it
        self._told = {}  # by (coordinator, scheduling id): the last view that a write returned
        self._cancelling = set()  # scheduling ids, whether or not the call was answered
        self._cancelled = []  # (coordinator, scheduling id, occurrence)

    def time(self):
        return (int(self.world.now()) // GRID_S + self.random.randrange(6)) * GRID_S + self.lead_s

    def length(self):
        return GRID_S * self.random.randint(1, 5)

    async def ask(self, peer_id, what, operation, *details):
        """The reply, or None after a refusal or too many tries. Some replies are lost on their way."""
        for _ in range(TRIES):
            self.world.note(f"user of {peer_id}", (what, *details))
            try:
                reply = await self.world.call(peer_id, operation)
            except Problem as problem:
                self.world.note(f"user of {peer_id}", (what, problem.code, problem.detail))
                self.outcomes[f"{what} {problem.code}"] += 1
                if not isinstance(problem, Unavailable):
                    return None
                await asyncio.sleep(self.random.uniform(0, 3))
            else:
                self.outcomes[f"{what} {getattr(reply, 'status', 'done')}"] += 1
                return reply or True
        return None

    async def visit(self, name):
        """One scheduling's life. Its operations overlap, as its user does not wait for each."""
        random, peer_id = self.random, self.random.choice(PEERS)
        caller, request = (
            Caller(random.choice("xy"), Role.PREEMPT, random.choice(["ada", "bo"])),
            self._pipeline(name) if random.random() < self.mix.flexible else self._request(name),
        )
        held = await self._hold(peer_id, caller, request, name)
        if not held:
            return
        self._held[held.scheduling_id] = peer_id, caller, held.scheduling_id, request
        first = random.choices([self._confirm, self._check_again, self._change], [self.mix.confirming, 1, 1])
        rest = random.choices(
            [self._confirm, self._check_again, self._change, self._cancel],
            [2, 1, 6, self.mix.cancelling],
            k=random.randrange(4),
        )
        async with asyncio.TaskGroup() as operations:
            for operation in first + rest:
                await asyncio.sleep(random.choice(self.mix.pauses_s) * random.random())
                task = operations.create_task(operation(peer_id, caller, held.scheduling_id, request))
                if random.random() < 0.7:
                    await asyncio.wait([task])

    async def revisit(self, scheduling_id):
        if held := self._held.get(scheduling_id):
            (operation,) = self.random.choices([self._change, self._confirm, self._cancel], [4, 1, 1])
            await operation(*held)

    async def broken_promises(self):
        """What users were told, against what they are told now."""
        broken = []

        async def get(peer_id, scheduling_id):
            return await self.world.call(peer_id, lambda peer: peer.schedulings.get(ADMIN, scheduling_id))

        for (peer_id, scheduling_id), told in self._told.items():
            view = await get(peer_id, scheduling_id)
            allowed = {"confirmed", "completed", "preempted"}
            allowed |= {"cancelled"} if scheduling_id in self._cancelling else set()
            if view.revision < told.revision or (told.state == "confirmed" and view.state not in allowed):
                broken.append(f"{scheduling_id} was {told.state}, and is {view.state}")
        for peer_id, scheduling_id, occurrence in self._cancelled:
            view = await get(peer_id, scheduling_id)
            states = [each.state for each in view.occurrences if each.occurrence == occurrence] or [
                view.state
            ]
            if states[0] in ("held", "confirming", "confirmed"):
                broken.append(f"{scheduling_id} was cancelled, and is {states[0]}")
        found = [("nothing acknowledged is lost", detail) for detail in broken]
        all_books = self.world.auditor.books.values()
        names = Counter(
            r.current.name for books in all_books for r in books.all_schedulings.values() if r.current
        )
        return found + [
            ("never booked twice", f"{name} is booked {n} times") for name, n in names.items() if n > 1
        ]

    def _step(self, number, **fields):
        random = self.random
        anywhere = f"{random.choice([*PEERS, '*'])}/{random.choice(['big', 'small'])}"
        resource = random.choice(self.favourites * 2 + [anywhere] * self.mix.strays)
        return Step(
            id=str(number),
            resource=resource,
            **(random.choice(self.mix.selectors) if resource.endswith("big") else {}),
            demand=random.choice([{"gpu": 1}, {"gpu": 1}, {"gpu": 2}, {"gpu": 2}, {}]),
            **fields,
        )

    def _request(self, name):
        random, steps = self.random, []
        for number in range(random.choice(self.mix.steps)):
            follows = steps and steps[-1].duration_s and random.random() < 0.5
            duration_s = None if random.random() < 0.03 else self.length()
            steps.append(
                self._step(number, duration_s=duration_s, after=[str(number - 1)] if follows else [])
            )
        terms = {
            "plain": {},
            "window": {"duration_s": self.length()},
            "asap": {"asap": True, "priority": 10},
            "waits": {"when_possible": True},
            "waits in a window": {"when_possible": True, "duration_s": self.length()},
            "preempts": {"preemption": True, "priority": random.choice([20, 50, 80])},
            "preempts on a": {"preemption": True, "selected_instances": {steps[0].resource: "a"}},
            "series": {
                "cron": "* * * * *",
                "count": 3,
                "duration_s": GRID_S,
                "skip_conflicts": random.random() < 0.7,
            },
        }[random.choice(self.mix.terms)]
        terms |= terms_of_sale(random, steps) if self.pay else {}
        self.world.auditor.asked_steps[name] = steps
        return CheckRequest(workflow=Workflow(name=name, steps=steps), start=to_time(self.time()), **terms)

    def _pipeline(self, name):
        """Its steps are short and it starts soon, so that some have started when others lose their place."""
        random, steps, storage = self.random, [], []
        for number in range(random.randint(2, 4)):
            step = self._step(
                number,
                duration_s=random.choice([5, 10, 20, 40]),
                after=[each.id for each in steps if random.random() < 0.6],
                output=random.choice([None, None, 100, 500]),
            )
            anywhere = f"*/{step.resource.partition('/')[2]}"
            steps.append(structs.replace(step, resource=anywhere) if random.random() < 0.3 else step)
        if random.random() < 0.3:
            used_by = [each.id for each in steps if random.random() < 0.5]
            resource = f"{random.choice([*PEERS, '*'])}/big"
            storage.append(Storage(id="data", resource=resource, demand={"gpu": 1}, used_by=used_by))
        auditor, workflow = self.world.auditor, Workflow(name=name, steps=steps, storage=storage)
        auditor.pipelines.workflows[name] = workflow
        auditor.asked_steps[name] = steps + [Step(id=each.id, resource=each.resource) for each in storage]
        return CheckRequest(
            workflow=workflow,
            layout=Layout.FLEXIBLE,
            start=to_time(random.choice([self.time(), int(self.world.now()) + self.lead_s + 5])),
            when_possible=random.random() < 0.4,
            **(terms_of_sale(random, steps) if self.pay else {}),
        )

    async def _hold(self, peer_id, caller, request, key):
        """Some send their request twice at once, as a client does that has lost patience."""

        def check(peer):
            return peer.checks.check(caller, request, None, key)

        what = "check again" if request.scheduling_id else "hold"
        calls = [self.ask(peer_id, what, check, request) for _ in range(self.random.choice([1, 1, 1, 2]))]
        forgotten_at = self.world.now() + KEY_KEPT_S
        replies = [reply for reply in await asyncio.gather(*calls) if reply]
        if any(reply != replies[0] for reply in replies) and self.world.now() < forgotten_at:
            self.world.auditor.fail("never booked twice", f"the key {key} got two answers: {replies}")
        if not replies or not replies[0].available:
            return None
        self._require_durable(peer_id, replies[0].scheduling_id, replies[0].revision, "held")
        self._require_price(peer_id, replies[0], request.max_price)
        return replies[0]

    async def _check_again(self, peer_id, caller, scheduling_id, request):
        again = structs.replace(request, scheduling_id=scheduling_id, start=to_time(self.time()))
        await self._hold(peer_id, caller, again, f"again-{self.random.getrandbits(32)}")

    async def _confirm(self, peer_id, caller, scheduling_id, _request):
        def confirm(peer):
            return peer.schedulings.confirm(caller, scheduling_id, ConfirmRequest(), f"yes-{scheduling_id}")

        self._remember(peer_id, await self.ask(peer_id, "confirm", confirm, scheduling_id))

    async def _move_pipeline(self, peer_id, caller, scheduling_id):
        start, moves = self.time(), self.world.auditor.pipelines.moves
        change = ChangeRequest(start=to_time(start), **(price_limit(self.random) if self.pay else {}))

        def move(peer):
            return peer.changes.change(caller, scheduling_id, change)

        moves.append((scheduling_id, start))
        if view := await self.ask(peer_id, "move of a pipeline", move, scheduling_id, start):
            moves.remove((scheduling_id, start))
        self._remember(peer_id, view)

    async def _change(self, peer_id, caller, scheduling_id, request):
        if request.layout is Layout.FLEXIBLE:
            await self._move_pipeline(peer_id, caller, scheduling_id)
            return
        had = self.world.auditor.books[peer_id].all_schedulings[scheduling_id].current
        occurrence = self.random.randrange(3) if request.cron else None
        if own := [each for each in had.bookings if each.occurrence == occurrence]:
            had = structs.replace(had, start=min(b.start for b in own), end=max(b.end for b in own))
        start, now = self.time(), int(self.world.now())
        times = self.random.choice(
            [
                {"start": start},
                {"start": start, "end": start + self.length()},
                {"start": had.start + GRID_S, "end": min(had.end, had.start + 10 * GRID_S)},
                {"end": had.start + self.length()},
                {"end": max(now, had.start + GRID_S // 2)},
            ]
        )
        size = self._new_size(request.workflow) if self.random.random() < self.mix.resizing else {}
        if size and self.random.random() < 0.7:
            times = {}
        self.world.auditor.asked_starts.add((scheduling_id, times.get("start")))
        limit = price_limit(self.random) if self.pay else {}
        change = ChangeRequest(**{name: to_time(time) for name, time in times.items()}, **size, **limit)
        view = await self.ask(
            peer_id,
            "change of size" if size else "change" if occurrence is None else "change of an occurrence",
            lambda peer: peer.changes.change(caller, scheduling_id, change, occurrence),
            scheduling_id,
            occurrence,
            times | size | limit,
        )
        self._remember(peer_id, view)

    def _new_size(self, workflow):
        """Only a scheduling of one step has a size."""
        step, *others = workflow.steps
        if others:
            return {}
        sizes = [{"demand": {"gpu": self.random.randint(1, 3)}}]
        if step.resource.endswith("big"):
            sizes.append({"copies" if step.copies else "nodes": self.random.randint(1, 3)})
        size = self.random.choice(sizes)
        asked = self.world.auditor.asked_steps
        asked[workflow.name] = [*asked[workflow.name], structs.replace(step, **size)]
        return size

    async def _cancel(self, peer_id, caller, scheduling_id, request):
        occurrence = self.random.choice([None, 0, 1, 2]) if request.cron else None
        self._cancelling.add(scheduling_id)

        def cancel(peer):
            return peer.schedulings.cancel(caller, scheduling_id, occurrence)

        if await self.ask(peer_id, "cancel", cancel, scheduling_id, occurrence):
            self._cancelled.append((peer_id, scheduling_id, occurrence))

    def _remember(self, peer_id, view):
        if view:
            self._require_durable(peer_id, view.scheduling_id, view.revision, view.state)
            self._told[peer_id, view.scheduling_id] = view
            if any(n > 1 for n in Counter((b.occurrence, b.step) for b in view.bookings if b.step).values()):
                self.outcomes["several nodes booked"] += 1

    def _require_price(self, peer_id, held, max_price):
        """A hold's reply shows the price that is in the log, and that is within its user's limit."""
        auditor, shown = self.world.auditor, millionths(held.price)
        record = auditor.books[peer_id].all_schedulings.get(held.scheduling_id)
        if record and record.revision == held.revision and shown != price(record.current.bookings):
            auditor.fail(PRICE_STANDS, f"{record.id} was told as {held.price}, which is not what it holds")
        if max_price and not shown <= millionths(max_price):
            auditor.fail(PRICE_STANDS, f"{held.scheduling_id} is held at {held.price}, above {max_price}")
        if shown:
            self.outcomes["held at a price"] += 1

    def _require_durable(self, peer_id, scheduling_id, revision, state):
        auditor = self.world.auditor
        record = auditor.books[peer_id].all_schedulings.get(scheduling_id)
        if not record or record.revision < revision or (state == "confirmed" and not record.confirmed_at):
            detail = f"{scheduling_id} was told as {state} at revision {revision}, which is in no log"
            auditor.fail("nothing acknowledged is lost", detail)
