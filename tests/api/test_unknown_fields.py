"""Calls over NATS with fields that the peer does not know."""

import json

import pytest

from tests.sites import iso, window

STEP = {"id": "a", "resource": "lyon/pool"}


@pytest.fixture
async def ask(lyon):
    await lyon.offer(gpu=8)

    async def ask(verb, **body):
        subject = f"scheduler.v1.api.lyon.engine.{verb}"
        return json.loads(await lyon.bus.request(subject, json.dumps(body).encode(), 10))

    return ask


@pytest.mark.parametrize(
    ("in_step", "in_call", "meant"),
    [
        ({"demands": {"gpu": 1}, "duration": 60}, {}, "demand"),
        ({"dmeand": {"gpu": 1}}, {}, "demand"),
        ({"gpus": 1}, {}, "demand"),
        ({"durationSeconds": 60}, {}, "duration_s"),
        ({"afetr": ["b"]}, {}, "after"),
        ({}, {"duraton_s": 60}, "duration_s"),
        ({}, {"end_time": iso("11:00")}, "end"),
        ({}, {"Hold": False}, "hold"),
        ({}, {"schedulingId": "x"}, "scheduling_id"),
        ({}, {"cron": "0 9 * * *", "cuont": 2}, "count"),
    ],
)
async def test_a_misspelling_that_would_widen_a_hold_is_refused(ask, lyon, in_step, in_call, meant):
    problem = await ask("check", workflow={"steps": [STEP | in_step]}, **in_call)
    assert (problem["status"], f"Did you mean `{meant}`?" in problem["detail"]) == (400, True)
    assert await lyon.bookings() == []


async def test_a_check_that_only_looks_warns_of_each(ask):
    result = await ask("check", workflow={"steps": [STEP | {"demands": {}, "duration": 60}]}, hold=False)
    assert result["warnings"][:2] == [
        "`workflow.steps[0].demands` is not a field, and was ignored",
        "`workflow.steps[0].duration` is not a field, and was ignored",
    ]


async def test_harmless_fields_are_warned_of_by_every_verb(ask):
    steps = [STEP | {"id": name, "demand": {"gpu": 1}, "gpu_model": "a100"} for name in "ab"]
    extra = {"account": "x", "endpoint": "y", "duration_ms": 1, "timeout": 3}
    held = await ask("check", workflow={"steps": steps, "version": 2}, **extra, **window("10:00-11:00"))
    assert held["warnings"][0] == "`workflow.steps[0].gpu_model` is not a field, and was ignored in 2 places"
    assert len(held["warnings"]) == 6

    warned = ["`trace` is not a field, and was ignored"]
    confirmed = await ask("confirm", scheduling_id=held["scheduling_id"], trace=1)
    assert (confirmed["state"], confirmed["warnings"]) == ("confirmed", warned)
    assert await ask("cancel", scheduling_id=held["scheduling_id"], trace=1) == {"warnings": warned}
    assert (await ask("cancel", scheduling_id="nothing", trace=1))["warnings"] == warned


async def test_a_misspelt_occurrence_does_not_cancel_the_whole_series(ask, lyon):
    series = await lyon.book(gpu=1, during="10:00-10:30", cron="0 * * * *", count=3)
    assert (await ask("cancel", scheduling_id=series.scheduling_id, occurence=1))["status"] == 400
    assert len(await lyon.bookings()) == 3


async def test_the_warnings_are_bounded(ask):
    result = await ask("check", workflow={"steps": [STEP]}, hold=False, **{f"x{n}": 1 for n in range(5000)})
    assert result["warnings"][100] == "4900 more unknown fields were ignored"
