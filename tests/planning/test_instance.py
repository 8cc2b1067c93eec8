import random
from itertools import product

import numpy as np
import pytest
from msgspec import structs

from scheduler_svc.model.booking import BookingState
from scheduler_svc.planning.candidates import Candidate
from scheduler_svc.planning.fit import DemandProfile, fits
from scheduler_svc.planning.preemption import choose_victims
from tests.planning import brute
from tests.planning.builders import booking, instance, need

DRAFT = BookingState.DRAFT
CAPACITY = {"cpu": 6, "gpu": 3}


def endings(bookings):
    """The bookings that are left, for each way in which the open holds can end."""
    choices = {}
    for each in bookings:
        choices.setdefault(each.group, set()).add(each.generation)
    for group, generations in choices.items():
        if all(each.state is DRAFT for each in bookings if each.group == group):
            generations.add(-1)
    for chosen in product(*choices.values()):
        stands = dict(zip(choices, chosen, strict=True))
        standing = [each for each in bookings if stands[each.group] == each.generation]
        evicted = {victim for each in standing for victim in each.replaces}
        yield [each for each in standing if each.id not in evicted]


def worst(planner):
    left = endings(list(planner.bookings.values()))
    return np.max([brute.taken(each, planner.capacity, planner.buffer_s) for each in left], axis=0)


def hold(planner, rng, group, generation):
    """Draft a generation if it fits, claiming victims as an owner does."""
    fields = {"group": group, "generation": generation, "priority": int(group), "state": DRAFT}
    drafts = []
    for number in range(rng.randint(1, 2)):
        start, demand = rng.randrange(8), {"cpu": rng.randint(1, 4), "gpu": rng.randint(0, 1)}
        name, end = f"{group}-{generation}-{number}", start + rng.randint(1, 8)
        drafts.append(booking(name, start, end, demand, occurrence=rng.randrange(2), **fields))
    option = Candidate(0, planner.free_for(group), DemandProfile(planner.footprint(drafts)))
    victims = choose_victims(planner, option, 0, group=group, priority=int(group), now=0)
    if victims is not None:
        drafts[0] = structs.replace(drafts[0], replaces=tuple(victim.id for victim in victims))
        planner.update([], drafts)


def confirm(planner, own, generation):
    kept = [each for each in own if each.generation == generation]
    victims = [planner.bookings[name] for each in kept for name in each.replaces if name in planner.bookings]
    confirmed = [structs.replace(each, state=BookingState.CONFIRMED, replaces=()) for each in kept]
    planner.update(own + victims, confirmed)


@pytest.mark.parametrize("seed", range(40))
def test_the_instance_stays_within_capacity_however_its_holds_end(seed):
    rng = random.Random(seed)
    planner = instance(CAPACITY, buffer_s=rng.choice([0, 2]))
    for generation in range(50):
        group = rng.choice("0123")
        own = [each for each in planner.bookings.values() if each.group == group]
        drafts = [each for each in own if each.state is DRAFT]
        if not drafts or rng.random() < 0.2:
            hold(planner, rng, group, generation)
        elif rng.random() < 0.7:
            confirm(planner, own, rng.choice(drafts).generation)
        else:
            planner.update(rng.choice([own, drafts]), [])

        most = worst(planner)
        assert (most <= brute.column(CAPACITY)).all()
        assert (most <= brute.column(CAPACITY) - brute.table(planner.free.skylines)).all()
        rebuilt = instance(CAPACITY, planner.bookings.values(), planner.buffer_s)
        assert (brute.table(planner.free.skylines) == brute.table(rebuilt.free.skylines)).all()


def free_cpu(room, *times):
    return [room.skylines["cpu"].least(time, time + 1) for time in times]


def test_two_generations_count_as_their_maximum():
    old = booking("old", 0, 20, {"cpu": 4}, group="a")
    new = booking("new", 10, 30, {"cpu": 3}, group="a", generation=1, state=DRAFT)
    planner = instance({"cpu": 8}, [old, new])
    assert free_cpu(planner.free, 0, 10, 20, 30) == [4, 4, 5, 8]
    assert free_cpu(planner.free_for("a"), 0, 10, 20, 30) == [8, 8, 8, 8]


def test_a_claimant_and_its_victims_count_as_the_larger():
    victim = booking("victim", 0, 20, {"cpu": 4})
    claimant = booking("claimant", 10, 30, {"cpu": 6}, state=DRAFT, replaces=("victim",))
    planner = instance({"cpu": 8}, [victim, claimant])
    assert free_cpu(planner.free, 0, 10, 20) == [4, 2, 2]
    assert free_cpu(planner.free_for("victim"), 0, 10, 20) == [8, 2, 2]
    planner.update([victim], [])
    assert free_cpu(planner.free, 0, 10, 20) == [8, 2, 2]


def test_a_claimant_cannot_count_on_what_its_victim_takes_again():
    victim = booking("victim", 0, 20, {"cpu": 4})
    claimant = booking("claimant", 0, 20, {"cpu": 4}, state=DRAFT, replaces=("victim",))
    planner = instance({"cpu": 8}, [victim, claimant])
    moved = booking("moved", 10, 30, {"cpu": 4}, group="victim", generation=1, state=DRAFT)
    planner.update([], [moved])
    assert free_cpu(planner.free, 0, 10, 20) == [4, 0, 4]
    planner.update([moved], [])
    assert free_cpu(planner.free, 0, 10, 20) == [4, 4, 8]


def test_maintenance_takes_the_whole_instance_and_no_buffer():
    planner = instance({"cpu": 8}, [booking("work", 10, 20, {}, maintenance=True)], buffer_s=5)
    assert free_cpu(planner.free, 9, 10, 19, 20) == [8, 0, 0, 8]


def test_a_whole_instance_booking_grows_with_its_instance():
    planner = instance({"cpu": 8}, [booking("all", 0, 10, {})])
    planner.reshape({"cpu": 16, "gpu": 1}, 0)
    assert not fits(planner.free, need(1, cpu=1), 9)
    assert not fits(planner.free, need(1, gpu=1), 9)
    assert fits(planner.free, need(1, cpu=16, gpu=1), 10)
