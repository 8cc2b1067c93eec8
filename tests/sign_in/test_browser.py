import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.sites import step
from tests.web.stage import Visitors, at, button, launched, region

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("sign_in")]
expect.set_options(timeout=15_000)

GRANT = "JSON.parse(localStorage['scheduler-grant'])"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with launched() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def visit(browser, site):
    """Only the provider may be called besides the peer."""
    visitors = Visitors(browser)
    yield visitors
    for context in visitors.contexts:
        await context.close()
    allowed = f"loaded from outside: {site.provider.url}/"
    assert [line for line in visitors.complaints if not line.startswith(allowed)] == []


async def sign_in(page, user):
    await button(page, "Sign in with your organisation").click()
    await page.locator("[name=login]").fill(user)
    await page.locator("[name=password]").fill("any")
    await button(page, "Sign-in").click()
    await button(page, "Continue").click()


async def test_a_person_signs_in_switches_project_stays_signed_in_and_signs_out(site, visit):
    page = await visit(site, "/schedulings?state=confirmed")
    await page.get_by_label("Stay signed in").check()
    await sign_in(page, "ada")
    await expect(page.locator(".account")).to_have_text("ada user")
    assert page.url == f"{site.url}/schedulings?state=confirmed"

    await page.get_by_role("combobox", name="Project", exact=True).select_option("genomics")
    await expect(page.locator(".account")).to_have_text("ada admin")

    old = await page.evaluate(f"{GRANT}.refresh_token")
    await page.evaluate(
        f"""localStorage['scheduler-grant'] = JSON.stringify({{...{GRANT}, renewAt: 0}});
        localStorage['scheduler-token'] = 'spent'"""
    )
    await page.reload()
    await expect(page.locator(".account")).to_have_text("ada admin")
    assert await page.evaluate(f"{GRANT}.refresh_token") != old

    await button(page, "Sign out").click()
    await button(page, "Yes, sign me out").click()
    await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert await page.evaluate("sessionStorage.length + localStorage.length") == 0
    await button(page, "Sign in with your organisation").click()
    await expect(page.locator("[name=password]")).to_be_visible()


async def test_my_bookings_follow_the_project_and_name_who_did_what(site, visit):
    page = await visit(site, "/schedulings?q=desk")
    await sign_in(page, "ada")
    await expect(page.get_by_text("What the project climate has booked")).to_be_visible()
    token = await page.evaluate("sessionStorage['scheduler-token']")

    def call(project, method, path, body=None, expect=200):
        headers = {"authorization": f"Bearer {token}", "x-project": project}
        return site.call(method, path, body, expect=expect, headers=headers)

    call("genomics", "PUT", "/v1/resources/desk", {"instances": [{"id": "a", "capacity": {"cpu": 8}}]}, 201)
    workflow = {"steps": [step("lyon/desk", {"cpu": 1}, duration_s=3600)]}
    for project, name, start in [("climate", "Clouds", "10:00"), ("genomics", "Reads", "11:00")]:
        held = call(project, "POST", "/v1/check", {"workflow": workflow, "name": name, "start": at(start)})
        call(project, "POST", f"/v1/schedulings/{held['scheduling_id']}/confirm")
    entries = page.locator(".entry")
    await expect(entries.locator("strong")).to_have_text(["Clouds"])
    await expect(page.get_by_label("All projects")).to_have_count(0)

    await page.get_by_role("combobox", name="Project", exact=True).select_option("genomics")
    await expect(entries.locator("strong")).to_have_text(["Reads"])
    await page.get_by_label("All projects").check()
    await expect(entries).to_contain_text(["Project climate · ada", "Project genomics · ada"])

    await entries.first.click()
    await button(page, "Cancel").click()
    await page.get_by_label("Reason").fill("The desk is needed")
    await button(page, "Cancel it").click()
    await expect(region(page, "History")).to_contain_text("CancelledadaThe desk is needed")


async def test_somebody_in_no_project_is_told_why_and_can_sign_out(site, visit):
    page = await visit(site, "/")
    await sign_in(page, "eve")

    await expect(page.get_by_text("matches your groups ('/visitors')")).to_be_visible()
    await expect(button(page, "Sign out")).to_be_visible()
    visit.excuse("403")


async def test_an_answer_that_this_tab_did_not_ask_for_is_not_redeemed(site, visit):
    page = await visit(site, "/?code=abc&state=def")

    await expect(page.get_by_text("not started in this tab")).to_be_visible()
    assert (page.url, visit.complaints) == (f"{site.url}/", [])
