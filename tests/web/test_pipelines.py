import json
import re

import pytest
from playwright.async_api import expect

from tests.importers.test_uploads import ARGO, CWL, WFFORMAT
from tests.web.stage import PHONE, at, book, booked, box_of, button, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")

FROM_TEN = f"/pipelines?start={at('10:00')}"


def step(name, on, minutes, *after, gpu=1, **more):
    return {
        "id": name,
        "resource": on,
        "demand": {"gpu": gpu},
        "duration_s": minutes * 60,
        "after": after,
        **more,
    }


def pipeline(*steps):
    return json.dumps({"steps": steps})


async def choose(page, name, text):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    await page.get_by_label("Workflow file").set_input_files(file)


def row(page, name):
    return page.get_by_role("treeitem", name=re.compile(f"^{re.escape(name)}: "))


async def says(page, name, words):
    await expect(row(page, name)).to_have_accessible_name(re.compile(words))


async def drawn(page, name, layer, minutes):
    """From and to which minute a row's bar is drawn, in a chart of so many `minutes`."""
    track = await box_of(row(page, name).locator(".gantt-track"))
    bar = await box_of(row(page, name).locator(f"i.{layer}"))
    edges = (bar["x"], bar["x"] + bar["width"])
    return tuple(round((each - track["x"]) / track["width"] * minutes) for each in edges)


async def test_a_plan_shows_its_waits_transfers_and_critical_path_and_is_booked_as_shown(
    processes, nats_url, visit, audit
):
    bern, graz = (processes.launch(name, "--bandwidth", "1GB", nats=nats_url) for name in ("bern", "graz"))
    processes.wait()
    near, far = offer(bern, gpu=8), offer(graz, gpu=8)
    book(graz, far, "10:00-11:00", gpu=8)
    page = await visit(bern, FROM_TEN)
    await audit(page)

    fetch = step("fetch", near, 30, output="600GB")
    await choose(
        page, "train.json", pipeline(fetch, step("train", far, 60, "fetch"), step("<b>log", near, 15))
    )

    await expect(region(page, "Plan")).to_contain_text(
        "2 of 3 steps: 1 h 30 min running, 20 min waiting, 10 min in transfer"
    )
    await says(page, "train", "11:00 . 12:00 · 1 h · waits 20 min first · on the critical path")
    await says(page, "fetch → graz", "600 GB from bern to graz .* 10:30 . 10:40")
    bars = {
        ("<b>log", "run"): (0, 15),
        ("fetch", "critical"): (0, 30),
        ("fetch → graz", "sent"): (30, 40),
        ("train", "wait"): (40, 60),
        ("train", "critical"): (60, 120),
    }
    assert {bar: await drawn(page, *bar, minutes=120) for bar in bars} == bars
    await audit(page)

    await button(page, "Hold this slot").click()
    await expect(page.get_by_label("Workflow file")).to_be_disabled()
    await button(page, "Confirm").click()
    await expect(region(page, "Answer")).to_contain_text("You booked this")
    assert booked(graz, far)[1:] == [("confirmed", at("11:00"), at("12:00"))]
    await page.reload()
    await expect(region(page, "Answer")).to_contain_text("You booked this")
    assert {bar: await drawn(page, *bar, minutes=120) for bar in bars} == bars
    await button(page, "Table").click()
    await expect(page.get_by_role("row", name="train On the critical path")).to_contain_text("20 min")
    await audit(page)


async def test_each_format_is_planned_once_what_it_leaves_open_is_answered(site, visit, audit):
    pool = offer(site, cpu=8)
    page = await visit(site, f"{FROM_TEN}&on={pool}")
    answer = region(page, "Answer")

    await choose(page, "run.json", WFFORMAT)
    await expect(answer).to_contain_text("Génome: 2 steps, read as WfFormat")

    await choose(
        page, "argo.yaml", ARGO.replace("a, template: work", "a, template: work, withParam: '{{x}}'")
    )
    await expect(answer).to_contain_text("argo.yaml leaves something open")
    await audit(page)
    await page.get_by_label("Rounds of a").fill("three")
    await expect(answer).to_contain_text("must be a whole number")
    await page.get_by_label("Rounds of a").fill("3")
    await page.get_by_label("Length of steps that have none").fill("20 min")
    await expect(answer).to_contain_text("4 steps, read as Argo")
    await expect(page).to_have_url(re.compile("length=20"))
    await page.reload()
    await says(page, "b", "10:20 . 10:40")
    await expect(page.get_by_label("Rounds of a")).to_have_value("3")

    await choose(page, "packed.cwl", CWL)
    await expect(answer).to_contain_text("2 steps, read as CWL")

    await choose(page, "own.yaml", f"steps:\n- id: only\n  resource: {pool}\n  demand: {{cpu: 2}}")
    await says(page, "only", f"2 CPU on {pool} node .* 10:00 . 10:20")
    visit.excuse("400 (Bad Request)")


async def test_a_file_with_a_cycle_is_refused_and_is_read_anew_once_mended(site, visit, audit, tmp_path):
    pool, file = offer(site, gpu=8), tmp_path / "flow.json"
    page = await visit(site, FROM_TEN)
    answer, chooser = region(page, "Answer"), page.get_by_label("Workflow file")

    async def save_and_choose(*steps):
        file.write_text(pipeline(*steps))
        await chooser.set_input_files(file)
        # A browser reports no change if the input still has the file.
        await expect(chooser).to_have_value("")

    await save_and_choose(step("a", pool, 10))
    await says(page, "a", "10:00 . 10:10")

    await save_and_choose(step("a", pool, 10, "b"), step("b", pool, 10, "a"))
    await expect(answer).to_contain_text("flow.json cannot be planned")
    await expect(answer).to_contain_text("closes a cycle: 'a' -> 'b' -> 'a'")
    await expect(answer).to_have_attribute("data-tone", "bad")
    await expect(button(page, "Hold this slot")).to_be_hidden()
    await expect(region(page, "Plan")).to_be_hidden()
    await audit(page)

    await save_and_choose(step("a", pool, 10) | {"duration_s": [2]})
    await expect(answer).to_contain_text("“steps[0].duration_s” must be a number. It is a plain number")
    await save_and_choose(step("a", pool, 10) | {"duration": 2})
    await expect(answer).to_contain_text("Did you mean “duration_s”? Mend the file")

    await save_and_choose(step("a", pool, 10, "b"), step("b", pool, 20))
    await says(page, "a", "10:20 . 10:30")
    visit.excuse("400 (Bad Request)")


async def test_a_missing_extra_is_not_blamed_on_the_file(site, visit):
    page = await visit(site, FROM_TEN)
    problem = {"status": 400, "code": "not_installed", "detail": "Run `pip install cwl-utils`"}
    refusal = {"status": 400, "json": problem, "content_type": "application/problem+json"}
    await page.route("**/v1/import*", lambda route: route.fulfill(**refusal))
    await choose(page, "flow.cwl", CWL)
    await expect(region(page, "Answer")).to_contain_text("pip install cwl-utils")
    await expect(region(page, "Answer")).not_to_contain_text("Mend the file")
    visit.excuse("400 (Bad Request)")


async def test_an_upload_outlasts_a_reload_and_is_booked_once_from_any_tab(site, visit):
    pool = offer(site, gpu=8)
    text = pipeline(step("a", pool, 60, gpu=3))
    page = await visit(site, FROM_TEN)
    answer = region(page, "Answer")
    await choose(page, "flow.json", text)
    await expect(page).to_have_url(re.compile("file=flow.json"))
    unheld = page.url

    await page.reload()
    await says(page, "a", "3 GPU")
    other = await page.context.new_page()
    await other.goto(unheld)
    await expect(region(other, "Answer")).to_contain_text("Choose flow.json again")
    await expect(button(other, "Hold this slot")).to_be_hidden()

    await button(page, "Hold this slot").click()
    await expect(page).to_have_url(re.compile("held="))
    await page.get_by_role("link", name="My bookings").click()
    await expect(page.get_by_text("Your hold stays until")).to_be_visible()
    await page.go_back()
    await expect(answer).to_contain_text("You hold this")
    await choose(other, "flow.json", text)
    await button(other, "Confirm").click()
    await expect(region(other, "Answer")).to_contain_text("You booked this")
    await page.goto(unheld)
    await expect(answer).to_contain_text("You booked this")
    assert booked(site, pool) == [("confirmed", at("10:00"), at("11:00"))]

    await expect(page).to_have_url(re.compile("held="))
    third = await page.context.new_page()
    await third.goto(page.url)
    await says(third, "a", "3 GPU")
    await choose(third, "empty.json", "")
    await expect(region(third, "Answer")).to_contain_text("empty.json cannot be planned")


async def test_each_refusal_offers_a_way_to_a_plan(site, visit):
    pool = offer(site, fpga=1, gpu=8)
    book(site, pool, "10:30-12:00", fpga=1)
    steps = [step("a", "elsewhere/gpu", 30), step("b", "elsewhere/gpu", 60, "a")]
    steps = [each | {"demand": {"fpga": 1}} for each in steps]
    site.call("PUT", "/v1/workflows/abroad", {"steps": steps}, expect=201)
    page = await visit(site, f"{FROM_TEN}&finish_by={at('12:30')}")

    await button(page, "Stored").click()
    await page.get_by_label("Stored workflow").select_option("abroad")
    await button(page, "Run its steps anywhere").click()
    await button(page, "Drop the deadline").click()
    await says(page, "b", "12:00 . 13:00 · 1 h · waits 1 h 30 min first")
    await page.get_by_label("Longest wait").fill("0")
    await says(page, "b", "12:30 . 13:30")


async def test_hundreds_of_steps_fold_and_can_be_walked_by_keyboard_on_a_phone(site, visit, audit):
    pool = offer(site, gpu=100)
    aligns = [step(f"align-{n}", pool, 10, "split") for n in range(300)]
    merge = step("merge", pool, 10, *(each["id"] for each in aligns))
    page = await visit(site, FROM_TEN, viewport=PHONE)
    rows, tree, plan = page.get_by_role("treeitem"), page.get_by_role("tree"), region(page, "Plan")

    await choose(page, "wide.json", pipeline(step("split", pool, 10), *aligns, merge))
    await says(page, "align-*", "300 steps .* 10:10 . 10:40 · 200 waiting · 1 on the critical path")
    await expect(rows).to_have_count(3)
    await expect(plan.get_by_text("Scroll for the others")).to_be_hidden()

    for key in ("ArrowDown", "ArrowRight", "End"):
        await tree.press(key)
    await expect(plan).to_contain_text("to 303 of 303. Scroll for the others")
    await expect(page.get_by_role("treeitem", selected=True)).to_have_text("merge")
    assert await rows.count() < 50
    await audit(page)

    await button(page, "Critical path").click()
    await expect(rows).to_have_text(["split", re.compile(r"align-\d+"), "merge"])
    await button(page, "All").click()
    await page.get_by_label("Find a step").fill("align-299")
    await expect(rows).to_have_text(["align-299"])
    await page.get_by_label("Find a step").fill("nothing")
    await expect(plan).to_contain_text("No step matches")
