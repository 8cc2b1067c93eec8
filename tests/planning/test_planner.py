import random

import pytest

from scheduler_svc.model.booking import BookingState
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.planner import Planner
from tests.planning import brute, builders
from tests.planning.builders import booking

NAMES = [f"b{number}" for number in range(10)]


def any_offer(rng):
    sizes = [{"cpu": 6, "gpu": 3}, {"cpu": 4}, {"cpu": 9, "gpu": 1}]
    capacities = {name: rng.choice(sizes) for name in rng.sample("xy", rng.randint(1, 2))}
    return Offer(buffer_s=rng.choice([0, 3]), capacities=capacities)


def any_booking(rng, name, tangled):
    """A tangled one is whatever a foreign feed may say, whether or not an owner would have granted it."""
    start, state = rng.randrange(30), rng.choice([*BookingState, BookingState.CONFIRMED])
    fields = {"instance": rng.choice("xxy"), "state": state}
    if state is BookingState.DRAFT:
        fields["expires_at"] = rng.randrange(5)
    end = rng.choice([FOREVER, *range(start + 1, start + 20)])
    if rng.random() < 0.1:
        return booking(name, start, end, {}, maintenance=True, **fields)
    if tangled:
        fields |= {
            "group": rng.choice("abcd"),
            "generation": rng.randrange(2),
            "occurrence": rng.randrange(2),
        }
        fields["replaces"] = tuple(rng.sample(NAMES, rng.choice([0, 0, 1, 3])))
    return booking(name, start, end, rng.choice([{}, {"cpu": 1}, {"cpu": 2, "gpu": 1}, {"gpu": 2}]), **fields)


def histories(seed, tangled):
    """After each of many random updates: the planner, and all that it has been told."""
    rng, planner, told = random.Random(seed), Planner(), Delta()
    for turn in range(40):
        delta = Delta()
        if not turn or rng.random() < 0.15:
            delta.offers["pool"] = any_offer(rng) if rng.random() < 0.85 else None
        for name in rng.sample(NAMES, rng.randint(0, 3)):
            delta.bookings[name] = any_booking(rng, name, tangled) if rng.random() < 0.6 else None
        planner.apply(delta)
        told.absorb(delta)
        if told.offers["pool"]:
            yield planner, told


@pytest.mark.usefixtures("block_sizes")
@pytest.mark.parametrize("seed", range(6))
def test_free_is_the_capacity_less_the_bookings(seed):
    for planner, told in histories(seed, tangled=False):
        live, offer = [each for each in told.bookings.values() if each], told.offers["pool"]
        assert planner.bookings == {each.id: each for each in live}
        lapsed = {each.id for each in live if each.expires_at in (0, 1, 2)}
        assert {each.id for each in planner.lapsed(2.5)} == lapsed
        for instance, (name, capacity) in zip(
            planner.offered["pool"].values(), offer.capacities.items(), strict=True
        ):
            here = [each for each in live if each.instance == name]
            confirmed = [each for each in here if each.state is BookingState.CONFIRMED]
            for skylines, counted in [
                (instance.free.skylines, here),
                (instance.free.without_holds, confirmed),
                (instance.free_for("b0").skylines, [each for each in here if each.id != "b0"]),
            ]:
                free = brute.column(capacity) - brute.taken(counted, capacity, offer.buffer_s)
                assert (brute.table(skylines) == free * (brute.column(capacity) > 0)).all()
            assert instance.count(10, 20) == sum(each.start < 20 and each.end > 10 for each in here)
            assert sorted(instance.free.maintenance) == sorted(
                (b.start, b.end) for b in here if b.maintenance
            )


@pytest.mark.parametrize("seed", range(25))
def test_updating_gives_the_same_as_building_from_scratch(seed):
    for planner, told in histories(seed, tangled=True):
        rebuilt, without = Planner(), Planner()
        rebuilt.apply(told)
        others = {name: each for name, each in told.bookings.items() if each and each.group != "a"}
        without.apply(Delta(offers=told.offers, bookings=others))
        for ours, fresh, rest in zip(
            *(p.offered["pool"].values() for p in (planner, rebuilt, without)), strict=True
        ):
            assert (brute.table(ours.free.skylines) == brute.table(fresh.free.skylines)).all()
            assert (brute.table(ours.free.without_holds) == brute.table(fresh.free.without_holds)).all()
            assert (brute.table(ours.free_for("a").skylines) == brute.table(rest.free.skylines)).all()


def test_a_draft_lapses_at_its_deadline():
    planner, draft = Planner(), booking("a", 0, 9, {"cpu": 1}, state=BookingState.DRAFT, expires_at=5)
    planner.apply(Delta(bookings={"a": draft}))
    assert (planner.lapsed(4.99), planner.lapsed(5)) == ([], [draft])


def test_a_frozen_copy_stays_as_it_was():
    first, second = booking("first", 0, 10, {"gpu": 1}), booking("second", 5, 20, {"gpu": 2})
    live = builders.instance({"gpu": 4}, [first])
    assert live.count(0, 30) == 1
    frozen = live.frozen()
    live.update([first], [second])

    assert (list(frozen.bookings), list(frozen.groups), frozen.count(15, 30)) == (["first"], ["first"], 0)
    assert (frozen.free.skylines["gpu"].least(0, 30), live.free.skylines["gpu"].least(0, 30)) == (3, 2)
