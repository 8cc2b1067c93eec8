import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from scheduler_svc import reference
from scheduler_svc.model import errors, limits
from scheduler_svc.model.check import Status
from scheduler_svc.model.errors import CODES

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


def test_the_reference_is_what_the_code_generates():
    committed = {page.name: page.read_text("utf-8") for page in CHECKOUT.glob("docs/reference/*")}
    assert committed == reference.files(), "run `make schemas`"


def test_the_reference_shows_the_value_that_a_limit_has(monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 3 * 2**20)
    assert re.search(r"^\|A request's body.*\|3 MiB\|$", reference.files()["limits.md"], re.M)


def test_the_table_of_errors_has_each_code_that_is_raised_and_no_other():
    source = "".join(file.read_text("utf-8") for file in CHECKOUT.glob("scheduler_svc/**/*.py"))
    computed = {"start_in_past", "end_in_past", "method_not_allowed", Status.OVER_QUOTA, Status.NEVER_FITS}
    listed = {code: status for status, codes in CODES.items() for code in codes}
    assert listed.keys() == {*re.findall(r'\bcode ?= ?"(\w+)"', source), *computed}
    for kind, code in re.findall(r'raise (\w+)\(.*code="(\w+)"', source):
        # The client raises `Forbidden` for a 401 too.
        assert listed[code] in (getattr(errors, kind).status, None) or code == "unauthorized", code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_relative_links_lead_somewhere(page):
    assert dead_links(page) == []


def test_a_link_to_a_missing_file_or_heading_is_dead(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `top`\n[a](page.md#the-top) [`b`](gone.md) [c](#bottom) [d](https://example.org/x)\n"
    )
    assert dead_links(page) == ["gone.md", "#bottom"]
