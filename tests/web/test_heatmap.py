"""The timeline of a fleet: its folds, its filters and its marks."""

import re
from datetime import datetime

import pytest
from playwright.async_api import expect

from scheduler_svc.backends.enforcement.cluster import Busy
from tests.backends.served import GRANTS, served_cluster
from tests.sites import step
from tests.web.stage import PHONE, WHOLE_DAY, at, box_of, button

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = "r2 <b>new</b>, & more"
RACKS = ["r0", "r1", MARKUP]
NODES = [f"n{number:02}" for number in range(12)]

# How light each pixel is, from 0 to 255, just after an hour on a day's canvas: a list for each line.
LIGHTNESS = """(canvas, hour) => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height)
        .getContext("2d", { willReadFrequently: true });
    copy.fillStyle = "white";
    copy.fillRect(0, 0, canvas.width, canvas.height);
    copy.drawImage(canvas, 0, 0);
    const left = (canvas.width * hour) / 24 + 2;
    return Array.from({ length: canvas.height }, (_, y) => {
        const { data } = copy.getImageData(left, y, 8, 1);
        return Array.from({ length: 8 }, (_, x) => (data[4 * x] + data[4 * x + 1] + data[4 * x + 2]) / 3);
    });
}"""


@pytest.fixture(scope="module")
def lyon(tmp_path_factory):
    """Three racks of four nodes, on a back end."""
    instances = [
        {"id": name, "capacity": {"gpu": 4}, "labels": {"rack": RACKS[number // 4], "odd": number % 2}}
        for number, name in enumerate(NODES)
    ]
    with served_cluster(tmp_path_factory.mktemp("lyon")) as lyon:
        lyon.cluster.nodes = {name: {} for name in NODES}
        lyon.call(
            "PUT",
            "/v1/resources/hpc",
            {"backend": {"kind": "slurm", "grants": GRANTS}, "instances": instances},
        )
        lyon.reconcile()
        yield lyon


def book_nodes(lyon, during, nodes, rack):
    start, end = map(at, during.split("-"))
    steps = [step("lyon/hpc", {"gpu": 4}, id="main", nodes=nodes, where={"rack": rack})]
    held = lyon.call("POST", "/v1/check", {"workflow": {"steps": steps}, "start": start, "end": end})
    lyon.call("POST", f"/v1/schedulings/{held['scheduling_id']}/confirm")


def strip(page, name):
    return page.get_by_role("img", name=f"{name}:")


async def hover(canvas, hour):
    await canvas.hover(position={"x": (await box_of(canvas))["width"] * hour / 24, "y": 10})


async def test_folds_open_by_keyboard_and_pointer_and_the_address_keeps_them(lyon, visit, audit):
    page = await visit(lyon, f"/?{WHOLE_DAY}")
    names = page.locator(".lane strong")
    await expect(names).to_have_text(["hpc", *RACKS])

    fold = button(page, f"lyon/hpc, rack {MARKUP}, 4 instances")
    await fold.press("Enter")
    await expect(fold).to_have_attribute("aria-expanded", "true")
    await expect(fold).to_be_focused()
    await strip(page, "lyon/hpc, rack r0").click()
    opened = ["hpc", "r0", *NODES[:4], "r1", MARKUP, *NODES[8:]]
    await expect(names).to_have_text(opened)
    await audit(page)

    await page.get_by_role("link", name="n09").click()
    await expect(page).to_have_url(re.compile("/book.*instance=n09"))
    await page.go_back()
    await expect(names).to_have_text(opened)

    await button(page, "lyon/hpc, 12 instances").click()
    await expect(page).to_have_url(re.compile("closed=lyon/hpc"))
    await page.reload()
    await expect(names).to_have_text(["hpc"])
    await button(page, "lyon/hpc, 12 instances").click()
    await expect(names).to_have_text(opened)
    await page.get_by_label("Fold by").select_option("odd")
    await expect(names).to_have_text(["hpc", "0", "1"])


async def test_filters_live_in_the_address_and_lead_back_when_nothing_is_left(lyon, visit, audit):
    book_nodes(lyon, "01:00-02:00", 4, "r1")
    page = await visit(lyon, f"/?{WHOLE_DAY}", viewport=PHONE)
    names, labels = page.locator(".lane strong"), page.get_by_label("Labels")
    await button(page, "Filters").click()
    await expect(page.locator("datalist option[value='rack=r1']")).to_have_count(1)

    await labels.fill("rack=r0,r1; odd=1")
    await labels.press("Enter")
    await expect(names).to_have_text(["n01", "n03", "n05", "n07"])
    await page.get_by_label("Bookings of the project").select_option("default")
    await expect(page).to_have_url(re.compile("where=.*project=default"))
    await page.reload()
    await expect(names).to_have_text(["n05", "n07"])
    await expect(strip(page, "lyon/hpc/n05")).to_have_accessible_name(re.compile("default 4 GPU"))
    await expect(page.locator(".legend")).to_contain_text("Of default")

    await button(page, "Filters (2)").click()
    await labels.fill("rack")
    await labels.press("Enter")
    await expect(page.get_by_text("Write it as LABEL=VALUE, or as LABEL>=AMOUNT")).to_be_visible()
    await audit(page)
    await button(page, "Show all instances").click()
    await expect(names).to_have_text(["hpc", *RACKS])
    visit.excuse("400")
    await page.goto(f"{lyon.url}/?{WHOLE_DAY}&user=nobody")
    await expect(page.get_by_text("None has a booking of nobody that you may see")).to_be_visible()
    await button(page, "Show all instances").click()
    await expect(names).to_have_text(["hpc", *RACKS])
    await expect(page).to_have_url(f"{lyon.url}/?{WHOLE_DAY}")


async def test_a_fold_is_darker_where_fuller_and_its_marks_differ_without_colour(lyon, visit):
    for during, nodes in [("03:00-05:00", 1), ("06:00-08:00", 3), ("18:00-21:00", 4)]:
        book_nodes(lyon, during, nodes, "r0")
    closed = {"resource": "hpc", "instances": ["n01", "n02"], "start": at("09:00"), "end": at("11:00")}
    lyon.call("PUT", "/v1/maintenance/fans", closed, expect=201)
    lyon.cluster.busy = [
        Busy(what=f"job {node}", node=node, start=start, end=start + 7200)
        for node, clock in [("n00", "12:00"), ("n03", "12:00"), ("n02", "16:30")]
        for start in [int(datetime.fromisoformat(at(clock)).timestamp())]
    ]
    lyon.reconcile()
    page = await visit(lyon, f"/?{WHOLE_DAY}&open=lyon/hpc:rack=r0", color_scheme="light")
    rack = strip(page, "lyon/hpc, rack r0")

    marks = (
        "maintenance on 2 instances, the cluster.s own jobs on 2 instances, bookings at risk on . instance"
    )
    for fold in (rack, strip(page, "lyon/hpc")):
        await expect(fold).to_have_accessible_name(re.compile(marks))
    await expect(strip(page, "lyon/hpc/n02")).to_have_accessible_name(
        re.compile("with maintenance, with the cluster.s own jobs, with bookings at risk$")
    )
    await expect(strip(page, "lyon/hpc, rack r1")).not_to_have_accessible_name(re.compile("instance"))
    for hour, reading in [
        (7.1, "Taken12 of 16 GPUYours12 GPU"),
        (10.1, "Maintenance2 nodes"),
        (13.1, "own jobs2 nodes"),
        (20.1, "Bookings at risk"),
    ]:
        await hover(rack, hour)
        await expect(page.locator(".tooltip")).to_contain_text(reading)

    idle, light, heavy, closed, jobs, risky = [
        await rack.evaluate(LIGHTNESS, hour) for hour in (23, 4, 7, 10, 13, 20)
    ]
    assert idle[5][0] > light[5][0] > heavy[5][0] > risky[5][0]

    def patterned(lines):
        """In which half of the row, if any."""
        return {y * 2 // len(lines) for y, line in enumerate(lines) if max(line) - min(line) > 40}

    assert [patterned(each) for each in (heavy, closed, jobs)] == [set(), {0}, {1}]
    assert max(line[0] for line in risky[8:18]) - risky[5][0] > 60
