import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from scheduler_svc.settings import Settings

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def dead_links(page):
    dead = []
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if url.scheme:
            continue
        if not target.exists() or (
            url.fragment and target.suffix == ".md" and url.fragment not in anchors(target)
        ):
            dead.append(link)
    return dead


def test_the_settings_page_has_a_row_for_each_setting_and_no_other():
    rows = re.findall(r"^\| `(\w+)` \|.*?`(SCHEDULER_\w+)`", prose(CHECKOUT / "docs/settings.md"), re.M)
    assert dict(rows) == {name: f"SCHEDULER_{name.upper()}" for name in Settings.__struct_fields__}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    assert dead_links(page) == []


def test_a_link_to_a_missing_file_or_heading_is_dead(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `top`\n[a](page.md#the-top) [`b`](gone.md) [c](#bottom) [d](https://example.org/x)\n"
    )
    assert dead_links(page) == ["gone.md", "#bottom"]
