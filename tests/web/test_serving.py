import pytest

from scheduler_svc.web.pages import VIEWS


@pytest.mark.parametrize("path", VIEWS)
async def test_a_view_comes_under_a_policy_that_allows_nothing_inline_or_foreign(lyon, path):
    page = await lyon.http.get(path)

    policy = dict(each.split(" ", 1) for each in page.headers["content-security-policy"].split("; "))
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert {sources for name, sources in policy.items() if name.endswith("-src")} == {"'self'", "'none'"}


async def test_an_unchanged_file_is_not_sent_again(lyon):
    first = await lyon.http.get("/static/app.js")
    again = await lyon.http.get("/static/app.js", headers={"If-None-Match": first.headers["etag"]})

    assert first.headers["content-type"].startswith("text/javascript")
    assert (again.status_code, again.content) == (304, b"")


@pytest.mark.parametrize("name", ["gone.js", "css", "..%2Fpages.py"])
async def test_only_the_pages_own_files_are_served(lyon, name):
    assert (await lyon.http.get(f"/static/{name}")).status_code == 404


@pytest.mark.parametrize("view", VIEWS[1:])
async def test_a_view_with_a_slash_at_its_end_leads_to_where_its_scripts_load(lyon, view):
    page = await lyon.http.get(f"{view}/?on=lyon%2Fgpu", follow_redirects=True)

    assert page.url == f"http://localhost{view}?on=lyon%2Fgpu"
    assert (await lyon.http.get(page.url.join("static/app.js"))).is_success
