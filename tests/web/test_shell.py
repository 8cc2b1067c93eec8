import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_the_audit_passes_the_api_view_and_catches_a_button_without_a_name(site, visit, audit):
    page = await visit(site, "/docs")
    await expect(page.get_by_text("/v1/timeline").first).to_be_visible()
    await audit(page)
    await page.evaluate("document.querySelector('main').append(document.createElement('button'))")
    with pytest.raises(AssertionError, match="button-name"):
        await audit(page)
