"""The pages of a site with 2,000 nodes."""

import re

import pytest
from playwright.async_api import expect

from tests.processes import Processes
from tests.web.stage import WHOLE_DAY, at, book, button, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Fifty racks of forty nodes. The last ten racks have H100s."""
    nodes = [
        {
            "id": f"n{number + 1:04}",
            "capacity": {"gpu": 8},
            "labels": {"rack": f"r{number // 40 + 1}", "model": "a100" if number < 1600 else "h100"},
            "access": {"ssh": f"n{number + 1:04}.example"},
        }
        for number in range(2000)
    ]
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        peer = processes.serve("lyon")
        peer.call("PUT", "/v1/resources/hpc", {"instances": nodes, "pack": True}, expect=201)
        yield peer


async def test_nodes_are_booked_by_their_labels_and_shown_as_ranges(cluster, visit):
    page = await visit(cluster, f"/book?on=lyon/hpc&demand.gpu=8&for=2h&start={at('10:00')}&{WHOLE_DAY}")
    await page.get_by_label("Nodes").fill("30")
    await page.get_by_label("model", exact=True).select_option("h100")
    await page.get_by_label("All in one").select_option("rack")
    await expect(region(page, "What will be booked")).to_contain_text("n[1601-1630] (30 nodes)")
    await expect(page).to_have_url(re.compile("same=rack"))
    await page.reload()
    await expect(page.get_by_role("img", name="lyon/hpc/n1601:")).to_be_visible()
    await button(page, "Hold this slot").click()
    await button(page, "Confirm").click()
    await expect(region(page, "How to get in").get_by_text("ssh n1601.example")).to_be_visible()
    await expect(region(page, "How to get in").get_by_text("ssh n1630.example")).to_be_hidden()

    await page.get_by_role("link", name="Open the booking").click()
    await expect(page.get_by_role("main")).to_contain_text("lyon/hpc · 30 nodes")
    await expect(page.get_by_role("img", name="lyon/hpc/n1601:")).to_have_accessible_name(re.compile("yours"))

    await page.goto(f"{cluster.url}/book?on=lyon/hpc&nodes=400&where.model=h100&start={at('10:00')}")
    await expect(region(page, "Answer")).to_contain_text("needs 400 nodes, 370 are free")
    await expect(region(page, "Shortages").locator("tbody tr")).to_have_count(1)


async def test_a_cluster_is_folded_on_the_timeline_and_any_node_can_be_found(cluster, visit):
    book(cluster, offer(cluster, gpu=4), "10:00-12:00", gpu=1)
    page = await visit(cluster, f"/?{WHOLE_DAY}")
    await expect(page.locator(".lane")).to_have_count(1 + 50 + 1)

    await page.get_by_label("Fold by").select_option("model")
    await button(page, "lyon/hpc, model a100, 1,600 instances").click()
    for run in ("n0001 to n0064", "n0065 to n0128", "n0129 to n0192"):
        await button(page, f"lyon/hpc, {run}, 64 instances").click()
    await expect(page.get_by_text("These are the first 200 rows")).to_be_visible()
    await button(page, "Show more").click()
    await expect(page.locator(".lane")).to_have_count(1 + 2 + 25 + 3 * 64 + 1)

    await page.get_by_label("Instances", exact=True).fill("n[1999-2000]")
    await page.keyboard.press("Enter")
    await expect(page.locator(".lane strong")).to_have_text(["n1999", "n2000"])


async def test_the_lanes_beside_a_booking_form_come_a_few_at_a_time(cluster, visit):
    page = await visit(cluster, f"/book?on=lyon/hpc&start={at('10:00')}&{WHOLE_DAY}")
    await expect(page.locator(".lane")).to_have_count(16)
    await expect(page.get_by_role("main")).to_contain_text("lyon/hpc has 1,984 more instances")
    await button(page.locator(".unlisted"), "Show more").click()
    await expect(page.locator(".lane")).to_have_count(116)


async def test_the_site_lists_a_cluster_in_a_line_and_its_form_keeps_the_nodes(cluster, visit):
    before = cluster.call("GET", "/v1/resources/hpc?access=true")["instances"]
    page = await visit(cluster, "/site?tab=resources")
    await expect(page.locator(".instance").first).to_have_text(
        re.compile(r"n\[0001-2000\]2,000 nodes of 8 GPU.*rack=r\[1-50\]")
    )
    await button(page, "Edit the resource hpc").click()
    await page.get_by_label("Buffer after a booking").fill("5min")
    await button(page, "Save").click()
    await expect(page.get_by_role("main")).to_contain_text("packed, 5 min buffer")
    assert cluster.call("GET", "/v1/resources/hpc?access=true")["instances"] == before
