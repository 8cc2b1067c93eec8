"""Two admins who edit one item, and putting back what GET gave."""

import asyncio

import pytest

from tests.sites import iso, step

ITEMS = {
    "resources": (
        {"instances": [{"id": "a", "capacity": {"cpu": 0.5}, "access": {"ssh": "door"}, "node": "n1"}]},
        "buffer_s",
        (60, 120),
    ),
    "quotas": (
        {"subject": "peers", "resource": "pool", "max_concurrent": {"gpu": 1}},
        "max_priority",
        (1, 2),
    ),
    "maintenance": ({"resource": "pool", "end": iso("12:00")}, "reason", ("fans", "disks")),
    "workflows": ({"steps": [step("lyon/pool", {"memory": "1Gi"})]}, "name", ("mine", "yours")),
}


@pytest.fixture(params=ITEMS)
async def item(request, lyon):
    """Its path, and two edits of it."""
    body, field, values = ITEMS[request.param]
    await lyon.offer(gpu=8)
    await lyon.put(path := f"/v1/{request.param}/x", **body)
    read = await lyon.call("GET", path)
    return path, [read | {field: value} for value in values]


async def test_of_two_saves_on_two_replicas_one_is_refused(federation, lyon, item):
    (path, edits), replica = item, await federation.site("lyon")
    headers = {"If-Match": (await lyon.http.get(path)).headers["etag"]}
    replies = await asyncio.gather(
        lyon.http.put(path, json=edits[0], headers=headers),
        replica.http.put(path, json=edits[1], headers=headers),
    )
    saved, refused = sorted(replies, key=lambda reply: reply.status_code)
    assert (saved.status_code, refused.status_code, refused.json()["code"]) == (200, 412, "changed")
    await lyon.restart()
    assert await lyon.call("GET", path) == saved.json()
    await lyon.call("DELETE", path, headers=headers, expect=412)
    await lyon.call("DELETE", path, headers={"If-Match": f'"other", W/{saved.headers["etag"]}'}, expect=204)
    await lyon.call("PUT", path, ITEMS[path.split("/")[2]][0], headers=headers, expect=412)


async def test_a_save_whose_reply_was_lost_can_be_repeated(lyon, item):
    path, (edit, _) = item
    first, second = [await lyon.call("PUT", path, edit, headers={"If-Match": edit["etag"]}) for _ in range(2)]
    assert first == second


async def test_creating_can_be_told_not_to_replace(lyon, item):
    path, (edit, _) = item
    await lyon.call("PUT", path, edit, headers={"If-None-Match": "*"}, expect=412)
    body = ITEMS[path.split("/")[2]][0]
    await lyon.call("PUT", f"{path}2", body, headers={"If-None-Match": "*"}, expect=201)


async def test_what_get_or_a_list_gives_can_be_put_back(federation, lyon, item):
    path, _ = item
    federation.clock.set("09:00")
    whole = {"access": "true"} if "resources" in path else {}
    before = await lyon.call("GET", path, params=whole)
    [listed] = [each for each in await lyon.items(path.removesuffix("/x")) if each["id"] == "x"]
    for body in (await lyon.call("GET", path), listed, before):
        await lyon.call("PUT", path, body)
        assert await lyon.call("GET", path, params=whole) == before


async def test_hidden_access_is_not_lost_by_a_rename_but_can_be_removed(lyon):
    await lyon.offer(gpu=1, access={"ssh": "door"})
    [instance] = (await lyon.call("GET", "/v1/resources/pool"))["instances"]
    problem = await lyon.call(
        "PUT", "/v1/resources/pool", {"instances": [instance | {"id": "b"}]}, expect=400
    )
    assert "b is new here, so it has no access to keep" in problem["detail"]
    await lyon.offer(gpu=1)
    assert "access" not in (await lyon.call("GET", "/v1/resources/pool?access=true"))["instances"][0]
