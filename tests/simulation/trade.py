"""Operators who set tariffs, partnerships and budgets, and the terms on which users buy."""

from scheduler_svc.model.price import Buying, Partnership, Prefer, Strategy, Tariff
from scheduler_svc.model.quota import Period, Quota
from scheduler_svc.model.time import to_time
from tests.simulation.sites import INSTANCES, resource
from tests.simulation.world import PEERS

PARTNERSHIP = "alps"
BUDGETS = ("budget-1", "budget-2")
# With these rates, a usual booking costs about 2 under each strategy.
USUAL_RATES = {Strategy.PER_SECOND: 60, Strategy.PER_HOUR: 1, Strategy.PER_DAY: 1 / 24, Strategy.ONCE: 1}


def tariffs(random):
    """One for everybody, and some that need a selection or a partnership."""

    def tariff(**terms):
        strategy = random.choice(list(Strategy))
        rate = f"{USUAL_RATES[strategy] * random.uniform(0.5, 1.5):.9f}"
        currency = random.choices(["EUR", "credits"], [9, 1])[0]
        return Tariff(rates={"gpu": rate}, currency=currency, strategy=strategy, **terms)

    others = (tariff(buying=random.choice(list(Buying)), partnership=PARTNERSHIP) for _ in range(2))
    return [tariff(), tariff(buying=Buying.COMMITTED), *others]


def terms_of_sale(random, steps):
    """Fields of a check."""
    some = [each.resource for each in random.sample(steps, random.randint(1, len(steps)))]
    committed = {"selected_buyings": dict.fromkeys(some, Buying.COMMITTED)}
    selections = [
        {"selected_partnerships": dict.fromkeys(some, random.choice([PARTNERSHIP, 0]))},
        {"selected_strategies": dict.fromkeys(some, random.choice([0, 1, Strategy.PER_SECOND]))},
        {"prefer": Prefer.CHEAPEST},
    ]
    return random.choice([{}, {}, committed, committed, random.choice(selections)]) | price_limit(random)


def price_limit(random):
    return {"max_price": {"EUR": random.choice([4, 10, 30]), "credits": 10}} if random.random() < 0.2 else {}


class Traders:
    def __init__(self, users):
        self._users = users
        self._random = users.random

    async def open_shops(self):
        """Most resources get a price, and some peers a budget."""
        for peer_id in PEERS:
            await self._set_partnership(peer_id, None)
            for resource_id in INSTANCES:
                if self._random.random() < 0.8:
                    await self._set_tariffs(peer_id, resource_id)
        for favourite in self._users.favourites:
            await self._set_budget(*favourite.split("/"))

    async def act(self):
        actions = [self._set_tariffs, self._set_partnership, self._set_budget, self._lift_budget]
        (action,) = self._random.choices(actions, [4, 1, 3, 0.5])
        await action(*self._random.choice(self._users.favourites).split("/"))

    async def _set_tariffs(self, peer_id, resource_id):
        stored = self._users.world.auditor.books[peer_id].resources.get(resource_id)
        prices = tariffs(self._random) if self._random.random() < 0.95 else []
        offer = resource(
            INSTANCES[resource_id], buffer_s=stored.offer.buffer_s if stored else 0, tariffs=prices
        )
        await self._users.ask(
            peer_id, "tariffs", lambda peer: peer.site.put_resource(resource_id, offer), offer
        )

    async def _set_partnership(self, peer_id, _resource_id):
        random = self._random
        members = random.sample([*(f"peer:{each}" for each in PEERS), "project:x", "user:ada"], 3)
        until = to_time(int(self._users.world.now()) + 15) if random.random() < 0.3 else None
        terms = Partnership(members=members, until=until)
        await self._users.ask(peer_id, "partnership", lambda p: p.partnerships.put(PARTNERSHIP, terms), terms)

    async def _set_budget(self, owner, resource_id):
        """At the owner, or at any peer for what its own people book there or anywhere."""
        random, own_people = self._random, ["project:x", "project:*", "project:*", "user:ada", "user:*"]
        if random.random() < 0.5:
            peer_id, places = owner, [None, resource_id]
            subjects = [random.choice(own_people), "peers", "peer:*", f"peer:{random.choice(PEERS)}"]
        else:
            peer_id, subjects = random.choice(PEERS), own_people
            places = ["*/*", "*/*", f"{owner}/*", f"{owner}/{resource_id}"]
        limits = [{"max_hours": {"gpu": random.choice([0.05, 0.1, 0.2])}}]
        limits.append({"max_spend": {"EUR": random.choice([4, 8, 15])}})
        name, quota = (
            random.choice(BUDGETS),
            Quota(
                subject=random.choice(subjects),
                resource=random.choice(places),
                period=random.choice(list(Period)),
                **random.choice(limits),
            ),
        )
        await self._users.ask(peer_id, "budget", lambda peer: peer.quotas.put(name, quota), quota)

    async def _lift_budget(self, peer_id, _resource_id):
        name = self._random.choice(BUDGETS)
        await self._users.ask(peer_id, "lift budget", lambda peer: peer.quotas.delete(name))
