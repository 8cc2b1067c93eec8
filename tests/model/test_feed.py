import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.codec import decode, encode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.feed import Delta, PlannerUpdate, read_update, write_update
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.time import FOREVER, LATEST

names = st.sampled_from(["a", "b-1", "C_2"])
amounts = st.dictionaries(st.sampled_from(["cpu", "memory"]), st.integers(0, 2**63 - 1), min_size=1)
offers = st.builds(Offer, buffer_s=st.integers(0, 900), capacities=st.dictionaries(names, amounts))


@st.composite
def bookings(draw):
    start, state = draw(st.integers(0, LATEST - 1)), draw(st.sampled_from(BookingState))
    return Booking(
        id=draw(names),
        resource_id=draw(names),
        instance=draw(names),
        start=start,
        end=draw(st.sampled_from([start + 1, LATEST, FOREVER])),
        demand=draw(st.just({}) | amounts),
        group=draw(names),
        generation=draw(st.integers(0, 3)),
        occurrence=draw(st.integers(0, 3)),
        priority=draw(st.integers(0, 100)),
        state=state,
        expires_at=start if state is BookingState.DRAFT else None,
        replaces=tuple(draw(st.lists(names, max_size=2))),
        maintenance=draw(st.booleans()),
    )


def read(**fields):
    return read_update(
        decode(encode({"peer_id": "lyon", "epoch": "7f3a", "seq": 41, **fields}), PlannerUpdate)
    )


@given(st.dictionaries(names, st.none() | offers), st.lists(bookings(), max_size=2))
def test_a_delta_survives_the_wire(changed, booked):
    delta = Delta(offers=changed, bookings={"gone": None} | {each.id: each for each in booked})
    update = write_update(PlannerUpdate(peer_id="lyon", epoch="7f3a", seq=1), delta)
    assert read_update(decode(encode(update), PlannerUpdate)) == delta


FED = {"id": "b1", "resource_id": "gpu", "instance": "a100", "start": "1970-01-01T02:00:00+01:00"}


def test_a_foreign_update_may_have_nulls_zero_times_and_unknown_fields():
    delta = read(
        resources={"gpu": {"instances": [{"id": "a100", "capacity": {"memory": "1Ki"}, "rack": 4}]}},
        bookings=[FED | {"end": "0001-01-01T00:00:00Z", "demand": None, "replaces": "b0", "note": 1}],
        removed=None,
    )
    assert delta.offers == {"gpu": Offer(capacities={"a100": {"memory": 1024}}, single_instance=True)}
    fed = delta.bookings["b1"]
    assert (fed.start, fed.end, fed.demand, fed.group, fed.replaces) == (3600, FOREVER, {}, "b1", ("b0",))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"end": "1970-01-01T00:30:00Z"}, "'b1' needs a `start`"),
        ({"start": "0001-01-01T00:00:00Z"}, "'b1' needs a `start`"),
        ({"demand": {"gpu": -1}}, "`demand.gpu` must not be negative"),
    ],
)
def test_a_bad_booking_is_refused(fields, words):
    with pytest.raises(Invalid, match=words):
        read(bookings=[FED | fields])
