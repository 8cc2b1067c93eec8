"""The auditor notices each kind of breach."""

import pytest

from tests.faults.audit import ABSENT, Seen, Told, audit, span
from tests.sites import window

BOTH = ["lyon/gpu", "paris/gpu"]


def told(name="a", states=("confirmed",), during="10:00-11:00", **more):
    more = {"scheduling_id": name, "resources": BOTH, **more}
    return Told(name=name, gpu=2, states=set(states), window=span(window(during)), **more)


def scheduling(name="a", state="confirmed", during="10:00-11:00", **more):
    return {"scheduling_id": name, "name": name, "state": state, **window(during), **more}


def booked(name="a", on=BOTH, state="confirmed", during="10:00-11:00", gpu=2):
    fields = {"scheduling_id": name, "state": state, "demand": {"gpu": gpu}, **window(during)}
    return [{"resource": resource, **fields} for resource in on]


def breached(requests, schedulings, bookings):
    seen = Seen(dict.fromkeys(BOTH, 3), schedulings, bookings)
    return {kind for kind, lines in audit(requests, seen).items() if lines}


@pytest.mark.parametrize(("during", "found"), [("11:00-12:00", set()), ("10:59-12:00", {"overbooked"})])
def test_bookings_that_overlap_beyond_capacity_are_overbooked(during, found):
    requests, schedulings = [told(), told("b", during=during)], [scheduling(), scheduling("b", during=during)]
    assert breached(requests, schedulings, booked() + booked("b", during=during)) == found


def test_two_generations_of_a_scheduling_do_not_add_up():
    assert breached([told()], [scheduling()], booked() + booked(state="prepared")) == {"leaked"}


@pytest.mark.parametrize(
    ("request_", "schedulings", "bookings"),
    [
        pytest.param(told(), [], [], id="a confirmation vanished"),
        pytest.param(told(), [scheduling(state="expired")], [], id="a confirmation expired"),
        pytest.param(told(states=["expired"]), [], [], id="a hold vanished"),
        pytest.param(told(states=["cancelled"]), [scheduling()], booked(), id="a cancellation was undone"),
        pytest.param(told(during="12:00-13:00"), [scheduling()], booked(), id="a change was undone"),
        pytest.param(told(during="09:00-10:00", not_before=0), [scheduling()], booked(), id="it moved later"),
    ],
)
def test_what_was_acknowledged_and_is_not_so_is_lost(request_, schedulings, bookings):
    assert breached([request_], schedulings, bookings) == {"acknowledged and lost"}


def test_a_confirmation_that_no_owner_has_is_lost():
    assert "acknowledged and lost" in breached([told()], [scheduling()], [])


@pytest.mark.parametrize(
    "on_paris",
    [[], booked(on=BOTH[1:], during="12:00-13:00"), booked(on=BOTH[1:], gpu=1)],
    ids=["missing", "at another time", "smaller"],
)
def test_owners_that_disagree_are_half_confirmed(on_paris):
    assert breached([told()], [scheduling()], booked(on=BOTH[:1]) + on_paris) == {"half-confirmed"}


def test_a_cancellation_that_one_owner_missed_is_half_done_and_leaks():
    found = breached([told(states=["cancelled"])], [scheduling(state="cancelled")], booked(on=BOTH[:1]))
    assert found == {"half-confirmed", "leaked"}


@pytest.mark.parametrize(
    ("schedulings", "bookings"),
    [
        pytest.param([scheduling(state="expired")], booked(state="draft"), id="a draft"),
        pytest.param([scheduling(state="expired")], booked(state="prepared"), id="a prepared booking"),
        pytest.param([], booked(), id="a booking of no scheduling"),
        pytest.param([scheduling(state="confirming")], [], id="a confirmation left open"),
        pytest.param(
            [scheduling(state="expired", scheduling_id=n) for n in "xy"], [], id="a retry held twice"
        ),
    ],
)
def test_capacity_that_nobody_can_use_has_leaked(schedulings, bookings):
    unanswered = told(states=[ABSENT, "expired"], scheduling_id=None)
    assert breached([unanswered], schedulings, bookings) == {"leaked"}


def test_a_call_without_an_answer_may_have_gone_either_way():
    unanswered = told(states=["expired", "confirmed"], doubtful={span(window("12:00-13:00"))})
    assert not breached([unanswered], [scheduling(state="expired")], [])
    assert not breached([unanswered], [scheduling()], booked())
    assert not breached([unanswered], [scheduling(during="12:00-13:00")], booked(during="12:00-13:00"))


def test_when_possible_may_move_up_as_far_as_its_bound():
    def waiting(bound):
        return [told(during="12:00-13:00", not_before=span(window(f"{bound}-23:00"))[0])]

    assert not breached(waiting("10:00"), [scheduling()], booked())
    assert breached(waiting("10:01"), [scheduling()], booked()) == {"acknowledged and lost"}
