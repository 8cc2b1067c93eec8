"""An owner's admin and another peer's scheduling."""

import pytest

from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import NotFound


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
