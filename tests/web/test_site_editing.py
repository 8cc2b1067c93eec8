"""Editing in the Site view: nothing is lost, overwritten or evicted unsaid."""

import re
from unittest.mock import ANY

import pytest
from playwright.async_api import expect

from scheduler_svc.model.notification import TYPES
from tests.processes import Processes
from tests.web.stage import DAY, at, book, booked, button, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A peer of its own, as quotas and partnerships would reach the tests of other views."""
    with Processes(tmp_path_factory.mktemp("site")) as processes:
        yield processes.serve("lyon")


def dialog(page, title="^(Edit|Add|Plan)"):
    return page.get_by_role("dialog", name=re.compile(title))


async def enter(scope, **fields):
    for label, text in fields.items():
        await scope.get_by_label(label.replace("_", " "), exact=True).fill(text)


async def save(page, verb="Save", **fields):
    await enter(dialog(page), **fields)
    await button(dialog(page), verb).click()


async def closed(page):
    await expect(page.get_by_role("dialog")).to_have_count(0)


def put(site, path, **changes):
    """Another admin's edit."""
    site.call("PUT", path, site.call("GET", path) | changes)


def nodes(site, name, *ids, **labels):
    instances = [
        {"id": each, "capacity": {"gpu": 8}, "labels": {"rack": labels.get(each, "r0")}} for each in ids
    ]
    site.call("PUT", f"/v1/resources/{name}", {"instances": instances}, expect=201)
    return f"lyon/{name}"


async def test_2000_nodes_are_made_and_changed_as_a_few_rows(site, visit, audit):
    path = "/v1/resources/hpc?access=true"
    page = await visit(site, "/site?tab=resources")
    rows = page.get_by_role("group", name="row of instances")
    await button(page, "Add a resource").click()
    await dialog(page).get_by_label("Pack").check()
    await enter(rows.first, Ids="g[0001-1990]", Capacity_of_each="gpu=8, cpu=64", Labels="model=h100")
    await enter(rows.first, Name_in_the_back_end="${id}.hpc", **{"Access, a line each": "ssh=${id}.example"})
    await button(page, "Add a row of instances").click()
    await enter(rows.last, Ids="c[10-01]", Capacity_of_each="cpu=lots")
    terms = {"Id": "hpc", "Default_for_each_GPU": "cpu=4", "Check_in_within": "15min"}
    await save(page, **terms, Labels_of_some_instances="g[0001-0040] rack=r1\ng[0041-0080],c01 rack=r2")
    await expect(dialog(page)).to_contain_text("reversed range 10-01. Write 01-10")
    await enter(rows.last, Ids="c[01-10]")
    await save(page)
    await expect(dialog(page).get_by_role("alert")).to_contain_text("capacity (cpu) of c01")
    visit.excuse("400")
    await enter(rows.last, Capacity_of_each="cpu=128")
    await save(page)
    await closed(page)

    made = site.call("GET", path)
    assert (made["pack"], made["default_per_gpu"], made["checkin_within_s"]) == (True, {"cpu": 4}, 900)
    assert len(made["instances"]) == 2000
    assert made["instances"][40] == {
        "id": "g0041",
        "capacity": {"gpu": 8, "cpu": 64},
        "labels": {"model": "h100", "rack": "r2"},
        "node": "g0041.hpc",
        "access": {"ssh": "g0041.example"},
    }

    await button(page, "Edit the resource hpc").click()
    await expect(rows).to_have_count(2)
    await expect(rows.first.get_by_label("Access")).to_have_value("ssh=${id}.example")
    await audit(page)
    await enter(rows.first, Ids="g[0005-1990]")
    await save(page)
    await expect(dialog(page, "Before")).to_contain_text("This removes 4 instances: g[0001-0004].")
    await page.keyboard.press("Enter")  # is on Back
    await expect(dialog(page, "Before")).to_have_count(0)
    assert site.call("GET", path) == made
    await save(page)
    await button(page, "Save anyway").click()
    await closed(page)
    assert site.call("GET", path) == made | {"instances": made["instances"][4:], "etag": ANY}


async def test_a_save_keeps_what_the_form_does_not_show_or_could_not_spell(site, visit):
    labels = {"features": "avx,sse=4", "empty": "", "cuda": "12.10", "quoted": '"a"'}
    instances = [
        {
            "id": f"n{n}",
            "capacity": {"gpu": 4 + n % 2},
            "labels": labels,
            "node": f"host-{n * n}",
            "access": {"a=b": f"x\n{n}"},
        }
        for n in range(30, 0, -1)
    ]
    terms = {
        "pack": True,
        "default_per_gpu": {"cpu": 0.5},
        "tariffs": [{"rates": {"gpu": "1.00"}, "currency": "EUR"}],
        "buffer_s": 61,
    }
    site.call("PUT", "/v1/resources/odd", terms | {"instances": instances}, expect=201)
    page = await visit(site, "/site?tab=resources")
    rows = page.get_by_role("group", name="row of instances")

    await button(page, "Edit the resource odd").click()
    await expect(rows).to_have_count(2)
    await enter(rows.last, Capacity_of_each="gpu 6")
    await save(page)
    await expect(dialog(page)).to_contain_text("write “gpu 6” as name=value")
    await enter(
        rows.last,
        Capacity_of_each="gpu = 6",
        Ids=await rows.last.get_by_label("Ids").input_value() + ",extra",
    )
    await save(page)
    await closed(page)

    saved = site.call("GET", "/v1/resources/odd?access=true")
    assert {name: saved[name] for name in terms} == terms
    assert saved["instances"] == [
        *(each | {"capacity": {"gpu": 6}} if each["capacity"]["gpu"] == 5 else each for each in instances),
        {"id": "extra", "capacity": {"gpu": 6}, "labels": labels},
    ]


async def test_another_admins_edit_is_neither_overwritten_nor_removed_unseen(site, visit, audit):
    path = "/v1/resources/shared"
    pool = nodes(site, "shared", "a1", "a2")
    page = await visit(site, "/site?tab=resources")
    await button(page, "Edit the resource shared").click()
    await enter(dialog(page), Buffer_after_a_booking="5min", Capacity_of_each="gpu=9")
    more = [*site.call("GET", path)["instances"], {"id": "b1", "capacity": {"gpu": 16}}]
    put(site, path, instances=more, buffer_s=120, pack=True)
    book(site, pool, "10:00-11:00", gpu=16)  # so the old version is refused as too small, and not as old
    theirs = site.call("GET", path)

    await save(page)
    await expect(dialog(page).locator("tbody tr")).to_have_text(
        ["Buffer after a booking2 min5 min", "Instances, b1added", "Packon"]
    )
    await page.keyboard.press("Enter")
    await audit(page)
    assert site.call("GET", path) == theirs
    await expect(page.get_by_label("Buffer after a booking")).to_have_value("5 min")
    await save(page)
    await closed(page)
    saved = site.call("GET", path)
    assert (saved["buffer_s"], saved["pack"]) == (300, True)
    assert [each["capacity"]["gpu"] for each in saved["instances"]] == [9, 9, 16]

    await button(page, "Remove the resource shared").click()
    await button(dialog(page, "Remove"), "Remove").click()
    await expect(dialog(page, "Remove").get_by_role("alert")).to_contain_text(
        re.compile("maintenance.*16 GPU")
    )

    path = "/v1/quotas/small"
    await page.goto(f"{site.url}/site?tab=quotas")
    await button(page, "Add a quota").click()
    await save(
        page, Id="small", Applies_to="project:students", Most_at_once="gpu=2", Longest_booking="1d 12h"
    )
    await expect(region(page, "Quotas")).to_contain_text("0 of 2 GPU in use")
    assert site.call("GET", path)["max_duration_s"] == 36 * 3600
    await button(page, "Add a quota").click()
    await save(page, Id="small", Applies_to="peers", Highest_priority="1")
    await expect(dialog(page)).to_contain_text("exists already. Choose another id")
    await page.keyboard.press("Escape")

    await button(page, "Edit the quota small").click()
    await enter(dialog(page), Most_at_once="gpu=3")
    put(site, path, max_priority=7)
    await save(page)
    await button(page, "Drop my changes").click()
    await expect(page.get_by_label("Most at once")).to_have_value("gpu=2")
    site.call("DELETE", path, expect=204)
    await save(page, Most_at_once="gpu=4")
    await expect(dialog(page)).to_contain_text("Somebody has removed this quota")
    await save(page)
    await expect(region(page, "Quotas")).to_contain_text(re.compile("0 of 4 GPU in use.*Priority up to 7"))
    await audit(page)

    await button(page, "Remove the quota small").click()
    await expect(dialog(page, "Remove")).to_contain_text("Priority up to 7")
    put(site, path, max_priority=8)
    await button(dialog(page, "Remove"), "Remove").click()
    await expect(dialog(page, "Remove")).to_contain_text(re.compile("Priority up to 8.*was not removed"))
    await button(dialog(page, "Remove"), "Remove").click()
    await expect(region(page, "Quotas")).to_contain_text("No quotas")
    visit.excuse("409", "412", "404")


async def test_maintenance_shows_whom_it_moves_and_evicts_before_anything_is_saved(site, visit, audit):
    pool = nodes(site, "racked", "g1", "g2", "g3", "g4", g1="r1", g2="r2", g3="r2")
    for _ in range(2):
        book(site, pool, "10:00-12:00", "Training", gpu=8)
    page = await visit(site, "/site?tab=maintenance")
    preview = dialog(page, "What this")
    await button(page, "Plan maintenance").click()
    await dialog(page).get_by_label("Resource").select_option("racked")
    await dialog(page).get_by_label("Closes").select_option("Some, by label")
    await dialog(page).get_by_label("Repeat").select_option("Every week")
    times = {"Start": f"{DAY}T11:00", "End": f"{DAY}T13:00", "Times": "3"}
    await save(
        page, "Preview", Id="fans", Reason="New fans", **times, **{"Labels, a line each": "rack=r[1-2]"}
    )

    await expect(preview).to_contain_text(
        re.compile(
            r"evicts 1 booking.*workflow.*Training \(default\).*moves 1 booking.*g4.*Training.*g\[1-3\]"
        )
    )
    await audit(page)
    assert (site.items("/v1/maintenance"), len(booked(site, pool))) == ([], 2)
    book(site, pool, "12:00-13:00", gpu=8)
    await button(preview, "Evict 1 booking and save").click()
    await expect(preview).to_contain_text(re.compile("changed while you were reading.*moves 2 bookings"))
    assert site.items("/v1/maintenance") == []
    await button(preview, "Evict 1 booking and save").click()
    await expect(region(page, "Maintenance")).to_contain_text(
        re.compile("New fans.*11:00 . 13:00.*2 more windows")
    )
    assert len(booked(site, pool)) == 2
    planned = site.call("GET", "/v1/maintenance/fans")
    assert (planned["where"], planned["start"], planned["count"]) == ({"rack": ["r1", "r2"]}, at("11:00"), 3)

    await button(page, "Edit the maintenance fans").click()
    await save(page, "Preview", Reason="Quieter fans")
    await expect(preview).to_contain_text("No booking is in the way")
    await button(preview, "Save").click()
    await closed(page)
    assert site.call("GET", "/v1/maintenance/fans") == planned | {"reason": "Quieter fans", "etag": ANY}
    await button(page, "Remove the maintenance fans").click()
    await expect(dialog(page, "Remove")).to_contain_text("All 3 windows are called off")
    await button(dialog(page, "Remove"), "Remove").click()
    await expect(region(page, "Maintenance")).to_contain_text("No maintenance is planned")


async def test_a_booking_on_many_nodes_is_one_victim_and_a_cut_off_list_says_so(site, visit):
    pool = nodes(site, "wide", *(f"w{number}" for number in range(1001)))
    steps = [{"id": "main", "resource": pool, "demand": {"gpu": 8}, "nodes": 1001}]
    request = {"workflow": {"name": "Climate", "steps": steps}, "start": at("10:00"), "end": at("12:00")}
    site.call("POST", f"/v1/schedulings/{site.call('POST', '/v1/check', request)['scheduling_id']}/confirm")
    page = await visit(site, "/site?tab=maintenance")
    preview = dialog(page, "What this")
    await button(page, "Plan maintenance").click()
    await dialog(page).get_by_label("Resource").select_option("wide")

    await save(page, "Preview", Id="power")
    await expect(preview).to_contain_text(re.compile("evicts at least 1 booking.*than can be listed"))
    await button(preview, "Back").click()
    await dialog(page).get_by_label("Closes").select_option("Some, by id or range")
    await save(page, "Preview", Instances="w[0-319]")
    await expect(preview).to_contain_text(re.compile(r"evicts 1 booking\..*\(320 nodes\).*Climate"))


async def test_maintenance_of_a_renamed_instance_never_closes_the_others(site, visit):
    pool, path = nodes(site, "renamed", "old", "n1", "n2"), "/v1/maintenance/disk"
    site.call("PUT", path, {"resource": pool, "instance": "old", "start": at("10:00")}, expect=201)
    page = await visit(site, "/site?tab=maintenance")
    await button(page, "Edit the maintenance disk").click()
    await enter(dialog(page), Reason="New disk")
    old, *others = site.call("GET", "/v1/resources/renamed")["instances"]
    put(site, "/v1/resources/renamed", instances=others)
    put(site, "/v1/resources/renamed", instances=[old | {"id": "new"}, *others])

    await save(page, "Preview")
    await expect(dialog(page)).to_contain_text("Somebody has removed this maintenance")
    await save(page, "Preview")
    await expect(dialog(page)).to_contain_text("has no instance old")
    visit.excuse("400", "404")
    await save(page, "Preview", Instances="new,n[1-1]")
    await button(dialog(page, "What this"), "Save").click()
    await closed(page)
    saved = site.call("GET", path)
    assert (saved["instances"], saved["reason"]) == (["new", "n1"], "New disk")
    site.call("DELETE", path, expect=204)


async def test_partnerships_and_tariffs_are_set_and_two_admins_tariffs_are_both_kept(site, visit, audit):
    name = offer(site, {"ssh": "kept.example"}, gpu=8).partition("/")[2]
    path = f"/v1/resources/{name}?access=true"
    before = site.call("GET", path)
    page = await visit(site, "/site?tab=prices")
    await button(page, "Add a partnership").click()
    await save(
        page, Id="alps", Until=f"{DAY}T12:00", **{"Members, a line each": "peer:paris\nproject:climate"}
    )
    await closed(page)
    alps = site.call("GET", "/v1/partnerships/alps")
    assert (alps["members"], alps["until"]) == (["peer:paris", "project:climate"], at("12:00"))

    await button(page, f"Edit the price list {name}").click()
    await button(page, "Add a tariff").click()
    await dialog(page).get_by_label("For", exact=True).select_option("alps")
    await dialog(page).get_by_label("Charged").select_option("per_day")
    public = {"rates": {"gpu": "2.50"}, "currency": "EUR"}
    put(site, f"/v1/resources/{name}", tariffs=[public])
    await save(page, Rates="gpu=1.20", Currency="EUR")
    await expect(page.get_by_role("group", name="tariff")).to_have_count(2)
    visit.excuse("412")
    await save(page)
    await expect(region(page, "Tariffs")).to_contain_text("1.20 EUR per GPU an hourfor alps")
    special = {"rates": {"gpu": "1.20"}, "currency": "EUR", "partnership": "alps", "strategy": "per_day"}
    assert site.call("GET", path) == before | {"tariffs": [public, special], "etag": ANY}
    await audit(page)

    await button(page, f"Edit the price list {name}").click()
    await button(page, "Take out this tariff").first.click()
    await save(page)
    await expect(dialog(page, "Before")).to_contain_text(
        re.compile("removes the tariff 2.50 EUR.*Only the members")
    )
    await button(page, "Save anyway").click()
    await closed(page)
    await button(page, "Edit the partnership alps").click()
    await save(page, **{"Members, a line each": "peer:paris"})
    await expect(dialog(page, "Remove 1 member")).to_contain_text("project:climate")
    await button(page, "Save anyway").click()
    await closed(page)
    await button(page, "Remove the partnership alps").click()
    await expect(dialog(page, "Remove")).to_contain_text(f"Its tariffs on {name} will be offered to nobody")


async def test_a_notifications_address_is_never_shown_again_and_outlives_an_edit(site, visit, audit):
    path, url = "/v1/notifications/chat", f"json://127.0.0.1:{site.port}/s3cret"
    page = await visit(site, "/site?tab=notifications")
    await button(page, "Add a notification").click()
    await page.get_by_label("Preempted").check()
    await save(page, Id="chat", Whose_events="project:nobody", Address=url)
    await expect(region(page, "Notifications")).to_contain_text("json://…Preempted")
    made = site.call("GET", path)

    await button(page, "Edit the notification chat").click()
    await expect(page.get_by_label("Address")).to_have_value("")
    await expect(dialog(page).get_by_role("checkbox")).to_have_count(len(TYPES))
    assert "s3cret" not in await page.content()
    await audit(page)
    await page.get_by_label("At risk").check()
    await save(page)
    await expect(region(page, "Notifications")).to_contain_text("Preempted, At risk")
    # The version depends on the address too.
    assert site.call("PUT", path, {"subject": "project:nobody", "events": ["preempted"]}) == made
