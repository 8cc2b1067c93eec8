from scheduler_svc.model.booking import Booking
from tests.simulation.arithmetic import above


def booking(name, start, end, gpu, **more):
    group = name.partition("-")[0]
    return Booking(
        id=name, group=group, resource_id="r", instance="a", start=start, end=end, demand={"gpu": gpu}, **more
    )


def test_bookings_add_up_where_they_or_their_buffers_overlap():
    both = [booking("a", 0, 10, 2), booking("b", 10, 20, 2)]
    assert above({"gpu": 3}, both, since=0) is None
    assert above({"gpu": 3}, both, since=0, buffer_s=1) == "4 gpu of 3 at 10"
    assert above({"gpu": 3}, both, since=11, buffer_s=1) is None


def test_either_generation_may_stand_but_never_both():
    changing = [booking("a-1", 0, 10, 2, generation=1), booking("a-2", 5, 20, 2, generation=2)]
    assert above({"gpu": 2}, changing, since=0) is None
    assert above({"gpu": 2}, [*changing, booking("b", 0, 5, 1)], since=0) == "3 gpu of 2 at 0"
    assert above({"gpu": 2}, [*changing, booking("b", 15, 25, 1)], since=0) == "3 gpu of 2 at 15"


def test_a_victim_stays_if_its_claimant_lapses():
    claimed = [booking("victim", 0, 20, 2), booking("claimant", 0, 10, 2, replaces=("victim",))]
    assert above({"gpu": 2}, claimed, since=0) is None
    assert above({"gpu": 2}, [*claimed, booking("b", 10, 20, 1)], since=0) == "3 gpu of 2 at 10"


def test_a_claim_stands_when_the_booking_that_carries_it_is_outside_the_window():
    claimant = [booking("claimant-0", 0, 10, 1, replaces=("victim",)), booking("claimant-1", 10, 30, 2)]
    claimed = [booking("victim", 20, 30, 1), *claimant]
    assert above({"gpu": 2}, claimed, since=15) is None
    assert above({"gpu": 2}, [*claimed, booking("b", 20, 30, 1)], since=15) == "3 gpu of 2 at 20"
