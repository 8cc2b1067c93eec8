"""Bookings on a real Slurm, through a peer in this process."""

from itertools import count

import pytest

from scheduler_svc.backends.slurm.layout import OPEN_END
from tests.backends.rig import Wire
from tests.backends.slurm.rig import WiredCommands, connect
from tests.backends.slurm.scenes import (
    HOUR,
    after,
    name_of,
    patch,
    reserve_by_hand,
    running,
    running_in,
    standing,
    wish,
)
from tests.servers.slurm import USER
from tests.sites import path_of, step
from tests.waiting import eventually, until

pytestmark = pytest.mark.xdist_group("slurm")

DAY = 24 * HOUR


def shown(slurm, scheduling, *fields):
    return [slurm.reservations()[name_of(scheduling)][field] for field in fields]


async def test_times_reach_slurm_to_the_second_in_any_zone_and_may_be_past_or_open(slurm, lyon, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kathmandu")
    booked = await lyon.book(**wish(cpu=3, start=HOUR + 7, length=131))
    times = [f"{each.timestamp():.0f}" for each in (booked.start, booked.end)]
    assert shown(slurm, booked, "StartTime", "EndTime", "CoreCnt", "Users") == [*times, "3", USER]

    endless = await lyon.book(steps=[step("lyon/gpu", {"cpu": 3})], start=after(0))
    assert shown(slurm, endless, "EndTime", "CoreCnt", "PartitionName") == [str(OPEN_END), "2", "gpu"]
    await lyon.cancel(booked)
    slurm.run("scontrol", "delete", f"ReservationName={name_of(endless)}")
    await lyon.federation.work()
    assert slurm.reservations().keys() == {name_of(endless)}


async def test_a_refusal_comes_before_the_confirmation_and_leaves_nothing_on_either_peer(slurm, lyon, paris):
    await paris.offer(cpu=8)
    both = wish(nodes=2)
    both["steps"] += [step("lyon/gpu", {"cpu": 2}), step("paris/pool")]
    held = await paris.hold(**both)
    reserve_by_hand(slurm, "course", "Nodes=n2", "StartTime=now+5400", "Duration=10", "Flags=TIME_FLOAT")

    problem = await paris.call("POST", f"{path_of(held)}/confirm", expect=409)
    assert problem["code"] == "backend_refused"
    assert "On lyon, Slurm refuses it: Requested " in problem["detail"]
    await lyon.federation.work()
    assert (slurm.reservations().keys(), await lyon.bookings(), await paris.bookings()) == (
        {"course"},
        [],
        [],
    )


async def test_a_user_whom_slurm_does_not_know_is_refused_with_the_cause(slurm, lyon):
    backend = {"kind": "slurm", "grants": {"peer:lyon": {"users": ["no-such-user"]}}}
    await lyon.offer("main", instances=["n1"], cpu=8, backend=backend)
    held = await lyon.hold(**wish())
    problem = await lyon.call("POST", f"{path_of(held)}/confirm", expect=409)
    assert "it must know the granted users" in problem["detail"]


async def test_a_service_that_may_not_write_is_refused_with_the_cause(slurm, lyon, monkeypatch):
    monkeypatch.setenv("PATH", slurm.env_of(USER)["PATH"])
    held = await lyon.hold(**wish())
    problem = await lyon.call("POST", f"{path_of(held)}/confirm", expect=409)
    assert "the service must be root or an operator" in problem["detail"]


async def test_a_reservation_follows_its_grant_and_then_rests(slurm, lyon):
    booked, wire = await lyon.book(**wish()), Wire()
    connect(lyon, WiredCommands(wire))
    for grant, users, accounts in [
        ({"accounts": ["Climate"]}, "(null)", "climate"),
        ({"users": ["root", USER]}, f"{USER},root", "(null)"),
    ]:
        backend = {"kind": "slurm", "grants": {"peer:lyon": grant}}
        await lyon.offer("main", instances=["n1"], cpu=8, memory="16Gi", backend=backend)
        await lyon.federation.work()
        assert shown(slurm, booked, "Users", "Accounts") == [users, accounts]
        writes = wire.writes
        await lyon.federation.work()
        assert wire.writes == writes


async def test_a_job_is_cancelled_at_the_end_of_its_booking(slurm, lyon):
    booked = await lyon.book(**wish(start=0))
    job = running_in(slurm, booked, "--time=30")
    await patch(lyon, booked, end=after(2))

    async def has_gone():
        await lyon.federation.work()
        return not slurm.reservations()

    await eventually(has_gone)
    until(lambda: slurm.job(job) in ("CANCELLED", "TIMEOUT"), 5)


async def test_outside_jobs_count_as_busy_on_each_node_whatever_their_names_hold(slurm, lyon):
    text = "a|b\n99|RUNNING|NONE|n[1-2]\nNodeName=n1 State=DOWN \udcff"
    options = f"--job-name={text}", f"--comment={text}", "--time=120"
    running(slurm, *options, "--nodelist=n1", "--cpus-per-task=2")
    wide = running(slurm, *options, "--nodes=2", "--ntasks=7")
    running(slurm, *options, "--partition=gpu", "--gres=gpu:h100:3", "--mem=10G")
    await lyon.federation.work()

    for line in slurm.run(
        "sinfo", "--noheader", "--Node", "--partition=main", "--format=%N %C"
    ).stdout.splitlines():
        node, idle = line.split()[0], int(line.split("/")[1])
        assert not idle or (await lyon.check(**wish(cpu=idle, instance=node))).available
        assert (await lyon.check(**wish(cpu=idle + 1, instance=node))).status == "busy"
    assert (await lyon.check(**wish("gpu", gpu=1))).available
    assert (await lyon.check(**wish("gpu", gpu=2, memory="1Gi"))).status == "busy"
    assert (await lyon.check(**wish("gpu", cpu=2, memory="7Gi"))).status == "busy"
    whole = await lyon.check(**wish(nodes=2))
    assert whole.earliest_start.timestamp() == int(slurm.job(wide, "EndTime")) + 60

    before = lyon.peer.ledger.seq
    await lyon.peer.backends.reconcilers[0].run()
    assert lyon.peer.ledger.seq == before


async def test_other_reservations_count_as_busy_each_time_that_they_repeat(slurm, lyon):
    reserve_by_hand(slurm, "backup of alice", "Nodes=n1", "StartTime=now+3600", "Duration=180", "Flags=DAILY")
    reserve_by_hand(
        slurm, "scheduler.lyon-2.0", "Nodes=n2", "CoreCnt=6", "StartTime=now+3600", "Duration=180"
    )
    await lyon.federation.work()
    assert (await lyon.check(**wish(cpu=3, start=2 * HOUR))).status == "busy"
    assert (await lyon.check(**wish(cpu=2, start=2 * HOUR))).bookings[0].instance == "n2"
    assert (await lyon.check(**wish(nodes=2, start=9 * DAY + 2 * HOUR))).status == "busy"
    assert (await lyon.book(**wish(nodes=2, start=9 * DAY + 8 * HOUR))).bookings[0].enforcement == "enforced"


async def test_a_booking_leaves_a_drained_node_with_the_job_that_waits_for_it(slurm, lyon):
    booked = await lyon.book(**wish())
    job = slurm.submit(f"--reservation={name_of(booked)}", "--time=5", user=USER)
    slurm.run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=fan\nNodeName=n2 State=DOWN")
    await lyon.federation.work()
    assert await standing(lyon, booked) == [("n2", "enforced", None)]
    assert [each["Nodes"] for each in slurm.reservations().values()] == ["n2"]
    assert (slurm.job(job), slurm.job(job, "Reservation")) == ("PENDING", name_of(booked))


async def test_booked_gpus_are_kept_from_others_and_answers_know_what_that_takes(slurm, lyon):
    booked = await lyon.book(**wish("gpu", gpu=2, start=0))
    await lyon.federation.work()
    outsiders = [slurm.submit("--partition=gpu", "--time=5", f"--gres={g}:3") for g in ("gpu", "gpu:h100")]
    running_in(slurm, booked, "--gres=gpu:2", "--time=5")
    assert [slurm.job(each) for each in outsiders] == ["PENDING"] * 2

    await lyon.federation.work()
    assert await standing(lyon, booked) == [("g1", "enforced", None)]
    (view,) = await lyon.items("/v1/backends")
    is_whole = any("a booking of GPUs takes its nodes whole" in each for each in view["not_enforced"])
    assert shown(slurm, booked, "CoreCnt") == ["8" if is_whole else "4"]
    rest = await lyon.hold(**wish("gpu", gpu=2, start=600, length=600))
    assert rest.available != is_whole
    assert is_whole or (await lyon.confirm(rest)).bookings[0].enforcement == "enforced"


async def test_a_move_never_leaves_two_reservations_on_the_same_cores(slurm, lyon):
    first = await lyon.book(**wish(cpu=4, instance="n1"))
    second = await lyon.book(**wish(cpu=4, instance="n1", start=3 * HOUR))
    await patch(lyon, first, start=after(3 * HOUR))
    cores = until(lambda: all(ids := [each.get("CoreIDs") for each in slurm.reservations().values()]) and ids)
    assert len(set(cores)) == 2
    assert await standing(lyon, first) == await standing(lyon, second) == [("n1", "enforced", None)]


async def test_a_running_booking_beside_an_outside_job_changes_its_end_but_not_its_cores(slurm, lyon):
    booked = await lyon.book(**wish(cpu=2, start=0, instance="n1"))
    job = running_in(slurm, booked, "--time=30")
    running(slurm, "--nodelist=n1", "--time=300")
    for length in (2 * HOUR, 600):
        await patch(lyon, booked, end=after(length))
        assert shown(slurm, booked, "EndTime") == [f"{(await lyon.get(booked)).end.timestamp():.0f}"]
    problem = await patch(lyon, booked, demand={"cpu": 4}, expect=409)
    assert "while its jobs and others run on n1" in problem["detail"]
    assert (shown(slurm, booked, "CoreCnt"), slurm.job(job)) == (["2"], "RUNNING")


async def test_a_running_job_lives_through_resizes_and_a_crash_at_any_write(slurm, lyon):
    booked = await lyon.book(**wish(cpu=8, start=0))
    name, job, wire = name_of(booked), running_in(slurm, booked, "--cpus-per-task=8", "--time=30"), Wire()
    connect(lyon, WiredCommands(wire))
    for writes in count():
        nodes = 2 - writes % 2
        with wire.cut():
            await patch(lyon, booked, nodes=nodes)
        wire.crash_at = wire.writes + writes
        await lyon.federation.work()
        crashed, wire.crash_at, wire.crashed = wire.crashed, None, False
        connect(lyon, WiredCommands(wire))
        await lyon.federation.work()
        assert {key: each["NodeCnt"] for key, each in slurm.reservations().items()} == {name: str(nodes)}
        assert (slurm.job(job), slurm.job(job, "Reservation")) == ("RUNNING", name)
        assert [each[1] for each in await standing(lyon, booked)] == ["enforced"] * nodes
        if not crashed:
            break
    assert writes > 4


async def test_a_job_that_stays_on_a_node_that_was_given_back_counts_as_busy(slurm, lyon):
    booked = await lyon.book(**wish(cpu=8, nodes=2, start=0))
    job = running_in(slurm, booked, "--nodes=2", "--ntasks=16", "--time=30")
    await patch(lyon, booked, nodes=1)
    await lyon.federation.work()
    assert slurm.job(job) == "RUNNING"
    assert (await lyon.check(**wish(cpu=1, start=600, length=60))).status == "busy"
    assert (await lyon.check(**wish(cpu=8, start=2000, length=60))).available


async def test_a_preempted_bookings_job_makes_way_at_once(slurm, lyon):
    victim = await lyon.book(**wish(cpu=8, nodes=2, start=0))
    job = running_in(slurm, victim, "--nodes=2", "--ntasks=16")
    urgent = await lyon.book(**wish(cpu=8, start=0), preemption=True)
    await lyon.federation.work()
    urgent = await lyon.get(urgent)
    assert await standing(lyon, urgent) == [("n1", "enforced", None)]
    assert slurm.reservations().keys() == {name_of(urgent)}
    running_in(slurm, urgent, "--cpus-per-task=8")
    until(lambda: slurm.job(job) == "CANCELLED")


async def test_a_job_that_runs_in_a_reservation_checks_it_in(slurm, lyon):
    await lyon.put("/v1/resources/main", **await lyon.call("GET", "/v1/resources/main"), checkin_within_s=600)
    busy, idle = [await lyon.book(**wish(cpu=2, start=0)) for _ in range(2)]
    running_in(slurm, busy)
    await lyon.federation.work()
    assert [bool((await lyon.get(each)).checked_in_at) for each in (busy, idle)] == [True, False]
