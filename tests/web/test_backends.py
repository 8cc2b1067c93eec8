"""The pages of a site that has a back end."""

import re

import pytest
from playwright.async_api import expect

from scheduler_svc.cli.jobs import line_to_paste
from scheduler_svc.client import Client
from tests.backends.served import GRANTS, served_cluster
from tests.sites import step
from tests.web.stage import at, button, region

pytestmark = pytest.mark.asyncio(loop_scope="module")

POD_ACCESS = {
    "namespace": "sched-1",
    "priority_class": "booked",
    "node_selector": "a.example/b=c,d=e",
    "one_pod_per": "kubernetes.io/hostname",
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with served_cluster(tmp_path_factory.mktemp("lyon")) as lyon:
        yield lyon


@pytest.fixture
def lyon(served):
    yield served
    served.cluster.down = {}
    vars(served.cluster).pop("access", None)
    for each in served.items("/v1/schedulings", state="confirmed"):
        served.call("DELETE", f"/v1/schedulings/{each['scheduling_id']}", expect=204)


def book_both_nodes(lyon):
    steps = [step("lyon/hpc", {"cpu": 1.5, "memory": "3Gi", "gpu": 2}, id="train", nodes=2)]
    request = {"workflow": {"name": "Train", "steps": steps}, "start": at("10:00"), "end": at("12:00")}
    name = lyon.call("POST", "/v1/check", request)["scheduling_id"]
    lyon.call("POST", f"/v1/schedulings/{name}/confirm")
    return name


@pytest.mark.parametrize("access", [{"slurm_reservation": "scheduler.lyon.1"}, POD_ACCESS])
async def test_a_booking_shows_the_line_that_the_command_prints(lyon, visit, access):
    lyon.cluster.access = lambda _: access
    name = book_both_nodes(lyon)
    with Client(lyon.url, "") as client:
        line = line_to_paste(client.scheduling(name).bookings)
    page = await visit(lyon, f"/schedulings?id={name}")
    await expect(page.locator(".copyable code")).to_have_text(line)
    await expect(page.get_by_text("Enforced")).to_be_visible()


async def test_a_risk_shows_with_its_cause_and_odd_access_gives_no_line(lyon, visit):
    lyon.cluster.access = lambda _: {"slurm_reservation": "two words"}
    page = await visit(lyon, f"/schedulings?id={book_both_nodes(lyon)}")
    lyon.cluster.down = {"n2": "drained"}
    lyon.reconcile()
    await expect(page.get_by_text("n2 is drained")).to_be_visible()
    await expect(page.get_by_role("link", name="Train")).to_contain_text("At risk")
    await expect(page.locator(".copyable")).to_have_count(0)


async def test_an_admin_sees_the_back_end_and_edits_a_resource_without_losing_it(lyon, visit):
    page = await visit(lyon, "/site?tab=backends")
    await expect(region(page, "Back ends")).to_contain_text(re.compile("Reachable.*\\d\\d:\\d\\d: "))
    await page.get_by_role("link", name="Resources").click()
    await button(page, "Edit the resource hpc").click()
    await page.get_by_label("Buffer after a booking").fill("1min")
    await button(page, "Save").click()
    await expect(region(page, "Resources")).to_contain_text("1 min buffer, on slurm")
    assert lyon.call("GET", "/v1/resources/hpc")["backend"] == {"kind": "slurm", "grants": GRANTS}


async def test_a_booking_is_checked_in_to_on_its_page(lyon, visit):
    desk = {"checkin_within_s": 600, "instances": [{"id": "a", "capacity": {"cpu": 1}}]}
    lyon.call("PUT", "/v1/resources/desk", desk, expect=201)
    with Client(lyon.url, "") as client:
        name = client.book({"steps": [step("lyon/desk", duration_s=3600)]}).scheduling_id
        page = await visit(lyon, f"/schedulings?id={name}")
        await expect(page.get_by_text("Check in by")).to_have_count(2)  # in the list too
        await button(page, "Check in").click()
        await expect(page.get_by_text("Check in by")).to_have_count(0)
        assert client.scheduling(name).checked_in_at
