import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.processes import Processes
from tests.web.stage import Visitors, launched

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
