"""What a check answers: its window, its instances, and why and when if it does not fit."""

import pytest

from tests.sites import at, iso, step, window

GO_ZERO = "0001-01-01T00:00:00Z"
BOTH = ["lyon/pool", "paris/pool"]
TRAINING = {
    "steps": [
        step("lyon/cpu", {"cpu": 8, "memory": "32Gi"}, id="prepare", duration_s=1800),
        step("paris/gpu", {"gpu": 2}, id="train", duration_s=7200, after=["prepare"]),
    ],
    "storage": [step("lyon/scratch", {"storage": "500GB"}, id="scratch")],
}


def spans(result):
    return {each.step: f"{each.start:%H:%M}-{each.end:%H:%M}" for each in result.bookings}


def instances(result):
    return [each.instance for each in result.bookings]


@pytest.fixture
async def training_sites(lyon, paris):
    await lyon.offer("cpu", cpu=16, memory="64Gi")
    await lyon.offer("scratch", kind="storage", storage="1TB")
    await paris.offer("gpu", gpu=8)


@pytest.mark.parametrize(
    ("asked", "start", "end"),
    [
        ({}, "08:02", "08:12"),
        ({"start": None, "end": None, "duration_s": None}, "08:02", "08:12"),
        ({"start": GO_ZERO, "end": GO_ZERO, "duration_s": 0}, "08:02", "08:12"),
        ({"asap": True, "start": iso("06:00")}, "08:02", "08:12"),
        ({"end": iso("09:00")}, "08:02", "09:00"),
        ({"start": iso("07:59")}, "07:59", "08:09"),
        ({"start": iso("10:00"), "duration_s": 3599.1}, "10:00", "11:00"),
        ({**window("10:00-12:00"), "duration_s": 60}, "10:00", "12:00"),
        ({"start": "2027-01-04T11:00:00.999999999+01:00"}, "10:00", "10:10"),
    ],
)
async def test_the_window_follows_from_what_is_given(lyon, asked, start, end):
    await lyon.offer(gpu=1)
    steps = [step("lyon/pool", {"gpu": 1}, duration_s=600)]
    reply = await lyon.call("POST", "/v1/check", lyon.request(steps=steps, **asked))
    assert (reply["available"], reply["start"], reply["end"]) == (True, iso(start), iso(end))


async def test_the_buffer_and_the_slots_are_settings(federation):
    lyon = await federation.site("lyon", asap_buffer_s=600, slot_step_s=3600, slot_horizon_s=8 * 3600)
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during="08:00-14:30")
    result = await lyon.check(gpu=1, duration_s=60)
    assert (result.start, result.next_slot) == (at("08:10"), at("15:10"))


@pytest.mark.usefixtures("training_sites")
async def test_with_no_window_each_step_takes_only_its_own_time(lyon):
    result = await lyon.check(workflow=TRAINING, start=iso("10:00"))
    assert result.end == at("12:30")
    assert spans(result) == {"prepare": "10:00-10:30", "train": "10:30-12:30", "scratch": "10:00-12:30"}
    assert result.bookings[0].demand == {"cpu": 8, "memory": 32 * 2**30}

    only_for_training = {**TRAINING, "storage": [{**TRAINING["storage"][0], "used_by": ["train"]}]}
    assert spans(await lyon.check(workflow=only_for_training, start=iso("10:00")))["scratch"] == "10:30-12:30"


@pytest.mark.usefixtures("training_sites")
async def test_a_given_window_books_every_resource_throughout_and_warns_if_it_is_short(lyon):
    result = await lyon.check(workflow=TRAINING, during="10:00-11:00")
    assert spans(result) == dict.fromkeys(["prepare", "train", "scratch"], "10:00-11:00")
    assert result.warnings == ["The plan takes 2 h 30 min, which is longer than the window of 1 h"]
    assert (await lyon.check(workflow=TRAINING, during="10:00-12:30")).warnings == []


@pytest.mark.usefixtures("training_sites")
async def test_a_plan_slides_as_one_piece(lyon, paris):
    await paris.book(on="paris/gpu", gpu=7, during="09:00-11:07")
    result = await lyon.check(workflow=TRAINING, start=iso("10:00"))
    assert (result.earliest_start, result.next_slot, result.longest_fit_s) == (at("10:37"), at("10:45"), None)


async def test_a_given_window_takes_the_peak_of_the_plan(lyon):
    await lyon.offer(cpu=16)
    steps = [step("lyon/pool", {"cpu": cpu}, id=name, duration_s=60) for name, cpu in (("a", 2), ("b", 3))]
    steps.append(step("lyon/pool", {"cpu": 4}, id="c", duration_s=60, after=["a", "b"]))
    result = await lyon.check(steps=steps, during="10:00-11:00")
    assert [each.demand for each in result.bookings] == [{"cpu": 5}]


async def test_steps_that_together_exceed_the_instance_are_serialised(lyon):
    await lyon.offer(cpu=4)
    steps = [step("lyon/pool", {"cpu": 3}, id=name, duration_s=1800) for name in "ab"]
    result = await lyon.hold(steps=steps, start=iso("10:00"))
    assert sorted(spans(result).values()) == ["10:00-10:30", "10:30-11:00"]
    assert "serialised" in result.warnings[0]


async def test_with_no_duration_anywhere_the_booking_is_open_ended(lyon):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during="12:00-12:10")
    blocked = await lyon.check(gpu=1, start=iso("10:00"))
    assert (blocked.end, blocked.next_slot, blocked.earliest_start) == (None, at("12:15"), at("12:10"))

    booked = await lyon.book(gpu=1, start=iso("13:00"))
    assert (booked.end, booked.bookings[0].end) == (None, None)
    later = await lyon.check(gpu=1, start=iso("2040-01-01 00:00"), duration_s=60)
    assert (later.status, later.earliest_start, later.conflicts[0].end) == ("busy", None, None)
    assert "open-ended" in later.warnings[-1]


async def test_no_demand_means_the_whole_instance(lyon):
    await lyon.offer(cpu=4, gpu=2)
    await lyon.book(cpu="250m", during="09:00-10:00")
    assert not (await lyon.check(during="09:00-10:00")).available
    assert (await lyon.check(during="10:00-11:00")).bookings[0].demand == {"cpu": 4, "gpu": 2}


async def test_storage_may_be_booked_alone(lyon):
    await lyon.offer(kind="storage", storage="1TB")
    booked = await lyon.book(workflow={"storage": [step("lyon/pool", {"storage": "1GB"})]}, duration_s=60)
    assert [(each.demand, each.end) for each in booked.bookings] == [({"storage": 10**9}, at("08:03"))]


async def test_a_busy_answer_has_its_numbers_and_nothing_empty(lyon, paris):
    await paris.offer(gpu=8)
    await paris.book(gpu=5, during="10:20-13:37")
    await paris.book(gpu=2, during="10:40-10:50")
    reply = await lyon.call("POST", "/v1/check", lyon.request(on="paris/pool", gpu=4, during="10:00-11:00"))
    (warning,) = reply.pop("warnings")
    assert warning.startswith("paris/pool is short of 3 gpu")
    shortage = {"dimension": "gpu", "needed": 4, "free": 1, "cause": "booking", **window("10:20-13:37")}
    assert reply == {
        "available": False,
        "status": "busy",
        **window("10:00-11:00"),
        "shortfalls": [{"resource": "paris/pool", "needed": 1, "free": 0}],
        "next_slot": iso("13:45"),
        "earliest_start": iso("13:37"),
        "longest_fit_s": 1200,
        "conflicts": [{"resource": "paris/pool", "instance": "a", **shortage}],
    }


@pytest.mark.parametrize(("busy_until", "slot"), [("14:45:00", at("14:45")), ("14:45:01", None)])
async def test_the_next_slot_lies_within_five_hours_and_the_earliest_start_anywhere(lyon, busy_until, slot):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during=f"09:00-{busy_until}")
    result = await lyon.check(gpu=1, during="10:00-11:00")
    assert (result.next_slot, result.earliest_start, result.longest_fit_s) == (slot, at(busy_until), 0)


async def test_the_alternatives_are_free_on_all_resources_together(lyon, paris):
    for site, busy in ((lyon, ["10:30-11:05", "13:10-14:00"]), (paris, ["10:45-12:05"])):
        await site.offer(gpu=1)
        for during in busy:
            await site.book(gpu=1, during=during)
    result = await lyon.check(on=BOTH, gpu=1, during="10:00-11:00")
    assert (result.earliest_start, result.next_slot, result.longest_fit_s) == (at("12:05"), at("14:00"), 1800)
    assert [warning.split()[0] for warning in result.warnings] == BOTH
    for start, length in (("12:05", 3600), ("14:00", 3600), ("10:00", 1800)):
        assert (await lyon.check(on=BOTH, gpu=1, start=iso(start), duration_s=length)).available


async def test_a_buffer_keeps_other_schedulings_away_but_not_ones_own_steps(lyon, paris):
    await lyon.offer(gpu=1, buffer_s=600)
    first = step("lyon/pool", {"gpu": 1}, id="first", duration_s=1800)
    booked = await lyon.book(steps=[first, {**first, "id": "next", "after": ["first"]}], start=iso("10:00"))
    assert booked.end == at("11:00")
    after = await paris.check(on="lyon/pool", gpu=1, during="11:00-12:00")
    before = await paris.check(on="lyon/pool", gpu=1, during="09:00-10:00")
    assert (after.earliest_start, before.longest_fit_s) == (at("11:10"), 3000)


async def test_a_selected_instance_is_the_only_one_considered(lyon, paris):
    await paris.offer(gpu=1, instances=["v100", "a100"])

    async def check(choice=None):
        selection = {} if choice is None else {"paris/pool": choice}
        return await lyon.check(on="paris/pool", gpu=1, during="10:00-11:00", selected_instances=selection)

    assert instances(await check(0)) == instances(await check("v100")) == ["v100"]
    await paris.book(gpu=1, during="10:00-11:00", selected_instances={"paris/pool": 1})
    assert [conflict.instance for conflict in (await check("a100")).conflicts] == ["a100"]
    assert instances(await check()) == ["v100"]
    for missing in (await check("h100"), await check(2)):
        assert missing.status == "never_fits"
        assert "it has v100, a100" in missing.warnings[0]


async def test_a_demand_is_never_split_over_instances(lyon):
    await lyon.offer(gpu=4, instances="ab")
    assert (await lyon.check(gpu=5, during="10:00-11:00")).status == "never_fits"
    await lyon.book(gpu=3, during="10:00-12:00")
    await lyon.book(gpu=3, during="10:00-11:30")
    result = await lyon.check(gpu=2, during="10:00-11:00")
    assert ([each.instance for each in result.conflicts], result.earliest_start) == (["a", "b"], at("11:30"))


@pytest.mark.parametrize(("placement", "chosen"), [("basic", "a"), ("static", "b")])
async def test_basic_placement_counts_bookings_and_static_weighs_them(lyon, paris, placement, chosen):
    await lyon.offer(cpu=16, instances="ab", placement=placement)
    for instance, cpu in (("a", 12), ("b", 1), ("b", 1)):
        await lyon.book(cpu=cpu, during="10:00-11:00", selected_instances={"lyon/pool": instance})
    assert instances(await paris.check(on="lyon/pool", cpu=2, during="10:00-11:00")) == [chosen]
    assert instances(await paris.check(on="lyon/pool", cpu=2, during="11:00-12:00")) == ["a"]


@pytest.mark.parametrize(("resource", "demand"), [("lyon/tpu", {"cpu": 1}), ("lyon/pool", {"gpu": 1})])
async def test_what_a_known_peer_does_not_offer_never_fits(lyon, paris, resource, demand):
    await lyon.offer(cpu=4)
    result = await paris.hold(on=resource, during="10:00-11:00", **demand)
    assert (result.available, result.status, result.scheduling_id) == (False, "never_fits", None)
    assert result.warnings[0].startswith(resource)


@pytest.mark.parametrize("assumed", [True, False])
async def test_a_look_assumes_an_unknown_peer_available_unless_that_is_off(federation, assumed):
    lyon = await federation.site("lyon", assume_available=assumed)
    result = await lyon.check(on="oslo/pool", gpu=1, during="10:00-11:00")
    assert (result.available, result.status) == (assumed, "unknown")
    assert result.warnings[0].startswith("oslo/pool is unknown")


async def test_a_known_shortage_outranks_an_unknown_peer(lyon):
    await lyon.offer(gpu=1)
    asked = {"on": ["lyon/pool", "oslo/pool"], "during": "10:00-11:00"}
    held = await lyon.hold(gpu=1, **asked)
    assert (held.available, held.status, await lyon.bookings()) == (False, "unknown", [])

    await lyon.book(gpu=1, during="10:00-11:00")
    for gpu, status in ((1, "busy"), (2, "never_fits")):
        result = await lyon.check(gpu=gpu, **asked)
        assert (result.available, result.status) == (False, status)
        assert [warning.split()[0] for warning in result.warnings] == asked["on"]


async def test_a_silent_peer_is_asked_and_is_unknown_only_if_it_does_not_answer(federation, lyon, paris):
    await paris.offer(gpu=1)

    async def status_at(now):
        federation.clock.set(now)
        return (await lyon.check(on="paris/pool", gpu=1, during="10:00-11:00")).status

    assert await status_at("08:10:00") == "available"
    await paris.stop()
    assert [await status_at("08:10:29"), await status_at("08:10:30")] == ["available", "unknown"]
    await paris.start()
    assert await status_at("08:10:31") == "available"


async def test_a_demand_that_is_all_zeros_is_refused(lyon):
    await lyon.offer(gpu=1, cpu=1)
    problem = await lyon.call("POST", "/v1/check", lyon.request(gpu=0, during="10:00-11:00"), expect=400)
    assert "`steps[0].demand` is all zeros" in problem["detail"]
    assert (await lyon.check(gpu=0, cpu=1, during="10:00-11:00")).available


async def test_a_peer_that_was_never_heard_of_is_told_from_one_that_is_silent(federation, lyon, paris):
    await federation.work()
    await paris.stop()
    await lyon.restart()
    result = await lyon.check(on=["paris/pool", "prais/pool"], gpu=1, during="10:00-11:00")
    assert (result.status, result.warnings) == (
        "unknown",
        [
            "prais/pool is unknown: no such peer is known. The peers are lyon, paris",
            "paris/pool is unknown: there is no fresh planner of the peer paris",
        ],
    )
