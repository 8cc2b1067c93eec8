"""An owner's admin and another peer's scheduling."""

import pytest

from scheduler_svc.cli import views
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import NotFound
from tests.sites import path_of


@pytest.fixture
async def booked(lyon, paris):
    for owner in (lyon, paris):
        await owner.offer(gpu=1)
    return await paris.book(on=["lyon/pool", "paris/pool"], gpu=1, during="10:00-11:00")


async def test_an_admin_reads_this_peers_part_also_when_it_is_over(federation, lyon, booked):
    part = await lyon.get(booked)
    assert (part.state, part.coordinator, part.start, part.end) == (
        "confirmed",
        "paris",
        booked.start,
        booked.end,
    )
    assert [each.resource for each in part.bookings] == ["lyon/pool"]
    for time in ("11:00", "2027-01-06 11:00"):
        await federation.at(time)
        assert (await lyon.get(booked)).state == "completed"


async def test_an_admins_cancel_preempts_it(lyon, paris, booked):
    await lyon.cancel(booked)
    assert [(await site.get(booked)).state for site in (lyon, paris)] == ["preempted"] * 2
    assert await lyon.bookings() == await paris.bookings() == []


@pytest.mark.parametrize("operation", ["get", "cancel"])
async def test_other_roles_do_not_find_it(lyon, booked, operation):
    with pytest.raises(NotFound):
        await getattr(lyon.peer.schedulings, operation)(Caller("default", Role.PREEMPT), booked.scheduling_id)


async def test_an_admins_cancel_ends_a_hold_too(lyon, paris):
    await lyon.offer(gpu=1)
    held = await paris.hold(on="lyon/pool", gpu=1, during="10:00-11:00")
    assert (await lyon.get(held)).state == "held"
    await lyon.cancel(held)
    assert [(await site.get(held)).state for site in (lyon, paris)] == ["preempted"] * 2


async def test_an_admin_cancels_one_occurrence_of_a_series(lyon, paris):
    await lyon.offer(gpu=1)
    series = await paris.book(on="lyon/pool", gpu=1, during="10:00-10:30", cron="0 * * * *", count=3)
    await lyon.call("DELETE", path_of(series), params={"occurrence": 7}, expect=404)
    await lyon.call("DELETE", path_of(series), params={"occurrence": 1}, expect=204)
    states = [each.state for each in (await paris.get(series)).occurrences]
    assert states == ["confirmed", "preempted", "confirmed"]
    assert [each.occurrence for each in (await lyon.get(series)).bookings] == [0, 2]


async def test_a_change_or_a_confirmation_is_told_the_coordinator(lyon, booked):
    changed = await lyon.change(booked, end="12:00", expect=404)
    confirmed = await lyon.call("POST", f"{path_of(booked)}/confirm", expect=404)
    for problem in (changed, confirmed):
        assert problem["detail"].startswith(f"The coordinator of {booked.scheduling_id} is paris")


async def test_the_command_says_that_it_shows_a_part(lyon, booked, capsys):
    part = await lyon.get(booked)
    capsys.readouterr()
    views.show_scheduling(part, whole=True)
    assert "This is the part on this peer. Its coordinator is paris." in capsys.readouterr().out
