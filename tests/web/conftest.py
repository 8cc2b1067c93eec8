import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.processes import Processes
from tests.servers.chromium import axe_script
from tests.servers.programs import required
from tests.web.stage import DESKTOP, PHONE, Visitors, launched

expect.set_options(timeout=15_000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with launched() as browser:
        yield browser


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A peer that the tests share. Each books on resources of its own."""
    with Processes(tmp_path_factory.mktemp("site")) as processes:
        yield processes.serve("lyon")


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


@pytest_asyncio.fixture(loop_scope="module")
async def visit(browser, processes):
    """Any complaint in a console fails the test. The pages close before `processes` end."""
    visitors = Visitors(browser)
    yield visitors
    for context in visitors.contexts:
        await context.close()
    assert visitors.complaints == []


_DRAWN = "new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))"
_SERIOUS = """async () => (await axe.run(document, {resultTypes: ["violations"]})).violations
    .filter(({impact}) => ["serious", "critical"].includes(impact))
    .flatMap(({id, nodes}) => nodes.map((node) => `${id} at ${node.target}: ${node.failureSummary}`))"""


@pytest.fixture(scope="session")
def audit():
    """`await audit(page)`: at both widths, axe finds nothing serious and nothing scrolls sideways."""
    axe = required(axe_script).read_text("utf-8")

    async def audit(page):
        await page.evaluate(axe)
        size = page.viewport_size
        for viewport in (PHONE, DESKTOP):
            await page.set_viewport_size(viewport)
            await page.evaluate(_DRAWN)
            assert await page.evaluate(_SERIOUS) == []
            assert await page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        await page.set_viewport_size(size)

    return audit
