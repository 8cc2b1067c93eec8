"""What all views share: who is looking, the words of refusals, dialogs, and outages."""

import pytest
from playwright.async_api import expect

from tests.waiting import eventually
from tests.web.stage import PHONE, at, button, make_token, offer

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_the_audit_passes_the_api_view_and_catches_a_button_without_a_name(site, visit, audit):
    page = await visit(site, "/docs?route=check")
    await expect(page.get_by_text("/v1/timeline").first).to_be_visible()
    await audit(page)
    await page.evaluate("document.querySelector('main').append(document.createElement('button'))")
    with pytest.raises(AssertionError, match="button-name"):
        await audit(page)


async def test_refusals_are_in_the_users_zone_and_words(site, visit):
    page = await visit(site, "/docs")
    step = {"id": "main", "resource": offer(site, gpu=8), "demand": {"gpu": 1}}

    async def refusal(step=step, **fields):
        return await page.evaluate(
            """async (body) => (await import("./static/base/api.js"))
                .call("POST", "v1/check", body).catch((problem) => problem.message)""",
            {"workflow": {"steps": [step]}, "hold": False} | fields,
        )

    assert await refusal(priority=101) == "The priority must be at most 100"
    assert await refusal(name="x" * 5000) == "The name must have at most 256 characters"
    assert await refusal(step | {"nodes": 1.5}) == "The number of nodes must be a whole number"
    assert await refusal(start="2031-03-03T10:00:00Z", end="2031-03-03T09:59:30Z") == (
        "The end 3 Mar 2031, 15:29:30 is not after the start, 3 Mar 2031, 15:30"
    )
    visit.excuse("400")

    async def said(module, call):
        return await page.evaluate(f"async () => (await import('./static/base/{module}.js')).{call}")

    assert await said("wording", "plain('the limit is 604800 s')") == "the limit is 7 d"
    sums = await said("amounts", "price({CHF: '19785.461333', EUR: '0.004', credits: '9007199254740993.5'})")
    assert sums == "19,785.46 CHF + 0.004 EUR + 9,007,199,254,740,993.50 credits"
    shortage = {"start": at("23:52:00"), "end": at("23:52:40")}
    assert (await said("time", f"periodOf({shortage})")).endswith("23:52 – 23:52:40")  # noqa: RUF001


async def test_a_parameter_is_read_back_before_it_has_reached_the_address(site, visit):
    page = await visit(site, "/docs?route=check")
    assert await page.evaluate(
        """async () => {
            const { parameters, remember } = await import("./static/base/address.js");
            remember({ route: null, "demand.cpu": 4 });
            return parameters();
        }"""
    ) == {"demand.cpu": "4"}


async def test_a_dialog_destroys_nothing_on_a_second_enter_and_shows_a_refusal_after_escape(site, visit):
    page = await visit(site, "/docs")
    await expect(page.get_by_text("/v1/timeline").first).to_be_visible()
    await page.evaluate(
        """async () => {
            const { dialog } = await import("./static/base/dialog.js");
            const { button, input } = await import("./static/base/controls.js");
            window.saves = [];
            const submit = () => new Promise((_, refuse) => saves.push(refuse));
            const ask = () => dialog({ title: "Remove?", verb: "Remove", danger: true, submit }, input());
            document.querySelector("main").appendChild(button("Ask", ask)).focus();
        }"""
    )
    for _ in range(4):
        await page.keyboard.down("Enter")  # held
    await page.keyboard.up("Enter")
    await expect(button(page, "Back")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    assert await page.evaluate("saves.length") == 0

    await button(page, "Ask").click()
    await button(page, "Remove").click()
    await page.keyboard.press("Escape")
    await page.evaluate("saves[0](new Error('It is in use'))")
    await expect(page.get_by_role("dialog")).to_contain_text("It is in use")


async def test_the_api_view_loads_once_the_service_is_back(site, visit):
    page = await visit(site, "/schedulings")
    link = page.get_by_role("link", name="API")
    await expect(link).to_be_visible()
    await page.context.set_offline(True)
    await link.click()
    await expect(page.get_by_text("The description cannot be loaded")).to_be_visible()
    await page.context.set_offline(False)
    await expect(page.get_by_text("/v1/timeline").first).to_be_visible()
    visit.excuse("ERR_INTERNET_DISCONNECTED")


async def test_tabs_that_share_a_sign_in_follow_it(processes, tmp_path, visit, audit):
    store = f"sqlite:{tmp_path / 'tabs.db'}"
    peer = processes.serve("tabs", store=store)
    tokens = {name: make_token(peer, store, "--project", name) for name in ("physics", "climate")}
    await eventually(lambda: peer.http.get("/v1/me").status_code == 401)

    async def sign_in(page, project):
        await page.get_by_label("Token").fill(tokens[project])
        await page.get_by_label("Stay signed in").check()
        await button(page, "Sign in").click()

    first = await visit(peer, "/schedulings")
    await expect(first.get_by_label("Token")).to_be_visible()
    await audit(first)
    await sign_in(first, "physics")
    await expect(first.locator(".account")).to_contain_text("physics")
    second = await first.context.new_page()
    await second.goto(f"{peer.url}/schedulings")
    await button(second, "Sign out").click()
    await expect(first.get_by_role("heading", name="Sign in")).to_be_visible()
    await sign_in(second, "climate")
    await first.set_viewport_size(PHONE)
    await expect(first.locator(".account").get_by_text("climate")).to_be_in_viewport(ratio=1)
    await audit(first)

    refused = {"status": 400, "content_type": "application/problem+json"}
    body = '{"status": 400, "detail": "The token names no project"}'
    await first.route("**/v1/me", lambda route: route.fulfill(**refused, body=body))
    await first.reload()
    await expect(first.get_by_text("The token names no project")).to_be_visible()
    await button(first, "Sign out").click()
    await expect(first.get_by_role("heading", name="Sign in")).to_be_visible()
    visit.excuse("400")
