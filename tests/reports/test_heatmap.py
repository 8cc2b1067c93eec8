"""The folded timeline, held against sums over every booking at every half hour."""

import asyncio
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.reports import booked
from scheduler_svc.reports.timeline import peaks
from tests.access import conftest as access
from tests.backends import test_enforcement
from tests.backends.test_enforcement import job
from tests.sites import iso, step, window

act_as, cluster = access.act_as, test_enforcement.cluster

VIEW = {"from": iso("09:00"), "to": iso("15:00"), "buckets": 6}
HALF_HOURS = [f"{9 + number // 2:02}:{number % 2 * 30:02}" for number in range(13)]
PEOPLE = [("climate", "ada"), ("climate", "bo"), ("genes", "ada")]


async def offer(site, nodes, labels, resource="pool", **capacity):
    listed = [
        {"id": f"n{number:03}", "capacity": capacity or {"gpu": 8}, "labels": labels(number)}
        for number in range(nodes)
    ]
    await site.put(f"/v1/resources/{resource}", instances=listed)


def in_racks(number):
    return {"rack": f"r{number // 4}", "model": "a100" if number < 8 else "h100", "host": f"h{number}"}


async def rows(site, **query):
    return await site.items("/v1/heatmap", **VIEW | query)


async def outline(site, **query):
    return [
        (row["depth"], row["name"], row["instances"], row.get("open")) for row in await rows(site, **query)
    ]


async def book_on(site, instance, during, *, confirm=True, **demand):
    held = await site.hold(
        during=during, selected_instances={"lyon/pool": instance}, on="lyon/pool", **demand
    )
    return await site.confirm(held) if held.available and confirm else held


@given(
    st.lists(st.tuples(st.integers(-5, 30), st.integers(1, 20), st.sampled_from([0, 1, 3, 2**63 - 1]))),
    st.integers(1, 7),
)
def test_peaks_are_the_highest_sums_of_each_second(spans, bucket_s):
    table = np.array([(start, start + length, n) for start, length, n in spans], np.int64).reshape(-1, 3).T
    sums = [sum(n for start, length, n in spans if start <= time < start + length) for time in range(28)]
    edges = np.arange(0, 29, bucket_s)
    assert peaks(table, edges).tolist() == [max(sums[edge : edge + bucket_s]) for edge in edges[:-1]]


@pytest.mark.parametrize("seed", range(3))
async def test_every_fold_sums_up_its_instances_through_changes(lyon, act_as, seed):
    random, live = Random(seed), {}
    await offer(lyon, 16, in_racks, gpu=8, cpu=4)
    await lyon.put("/v1/maintenance/m", resource="pool", instances=["n002", "n005"], **window("13:30-14:30"))
    await lyon.put("/v1/maintenance/n", resource="pool", instances=["n002"], **window("14:00-15:00"))
    closed = {2: range(9, 12), 5: range(9, 11)}

    def hourly(of):
        found = [max(of(half), of(half + 1)) for half in range(0, 12, 2)]
        return found if any(found) else []

    def use(nodes, dimension, people):
        return lambda half: sum(
            demand[dimension]
            for person, node, halves, demand in live.values()
            if node in nodes and half in halves and person in people
        )

    def expected(nodes, dimension, people):
        def down(half):
            return sum(half in closed.get(node, ()) for node in nodes)

        whole, everybody = {"gpu": 8, "cpu": 4}[dimension], use(nodes, dimension, PEOPLE)
        taken = hourly(lambda half: everybody(half) + whole * down(half))
        return len(nodes), whole * len(nodes), taken, hourly(use(nodes, dimension, people)), hourly(down)

    for _ in range(3):
        for _ in range(25):
            person, node = random.choice(PEOPLE), random.randrange(16)
            first, last = sorted(random.sample(range(13), 2))
            demand = {"gpu": random.randint(1, 4), "cpu": random.choice([0.5, 1])}
            await act_as(lyon, person[0], user=person[1])
            during = f"{HALF_HOURS[first]}-{HALF_HOURS[last]}"
            made = await book_on(lyon, f"n{node:03}", during, confirm=random.random() < 0.8, **demand)
            if made.scheduling_id:
                live[made.scheduling_id] = person, node, range(first, last), demand
        await act_as(lyon, "climate", "admin")
        for name in random.sample(sorted(live), 4):
            await lyon.call("DELETE", f"/v1/schedulings/{name}", expect=204)
            del live[name]

        for query, people in [
            ({}, PEOPLE[:2]),
            ({"dimension": "cpu", "buckets": 12, "cell": 2}, PEOPLE[:2]),
            ({"where": "rack!=r1"}, PEOPLE[:2]),
            ({"user": "ada"}, PEOPLE[::2]),
            ({"project": "climate"}, PEOPLE[:2]),
        ]:
            kept = {node for node in range(16) if "where" not in query or node // 4 != 1}
            if query.keys() & {"user", "project"}:
                kept = {node for person, node, *_ in live.values() if person in people}
            folds = {"pool": kept} | {f"r{n}": {node for node in kept if node // 4 == n} for n in range(4)}
            found = await rows(lyon, **query)
            if len(kept) <= 8:
                assert [row["name"] for row in found] == [f"n{node:03}" for node in sorted(kept)]
                continue
            dimension = query.get("dimension", "gpu")
            assert {
                row["name"]: (
                    row["instances"],
                    row["capacity"][dimension],
                    *(row.get(name, []) for name in ("taken", "own", "closed")),
                )
                for row in found
            } == {name: expected(nodes, dimension, people) for name, nodes in folds.items() if nodes}


async def test_a_resource_opens_by_a_label_down_to_the_lanes_of_the_timeline(lyon, paris):
    await offer(lyon, 16, in_racks)
    await paris.offer("desk", cpu=1)
    await book_on(lyon, "n005", "10:00-11:00", gpu=2)
    racks, desk = [(1, f"r{number}", 4, False) for number in range(4)], (0, "a", 1, None)

    assert (
        await outline(lyon) == await outline(lyon, group_by="other") == [(0, "pool", 16, True), *racks, desk]
    )
    assert (await outline(paris))[0] == desk
    assert await outline(lyon, closed="lyon/pool") == [(0, "pool", 16, False), desk]
    assert (await outline(lyon, group_by="model"))[1:3] == [(1, "a100", 8, False), (1, "h100", 8, False)]
    assert await outline(lyon, where="model=h100; rack!=r2") == [
        (0, f"n{n:03}", 1, None) for n in range(12, 16)
    ]

    opened = await rows(lyon, open="lyon/pool:rack=r1", peer="lyon")
    assert [row["depth"] for row in opened] == [0, 1, 1, 2, 2, 2, 2, 1, 1]
    lanes = await lyon.items("/v1/timeline", **VIEW, instances="n[004-007]")
    assert [row["lane"] for row in opened[3:7]] == lanes
    assert lanes[1]["named"]


async def test_every_instance_can_be_reached_whatever_its_labels_and_page_by_page(lyon):
    await offer(lyon, 150, lambda number: {"room": ["a, b:c", "é"][number >= 70]} if number < 140 else {})
    await offer(lyon, 70, lambda _: {}, "bare")
    opened = {}
    while shut := [row for row in await rows(lyon, open=",".join(opened)) if row.get("open") is False]:
        opened |= {row["key"]: row["name"] for row in shut}
    assert sorted(opened.values()) == sorted(
        ["a, b:c", "é", "", *["n000 to n063", "n064 to n069"] * 2, "n070 to n133", "n134 to n139"]
    )

    query, keys = VIEW | {"open": ",".join(opened), "buckets": 4096, "limit": 1000, "cursor": ""}, []
    while query["cursor"] is not None:
        page = await lyon.call("GET", "/v1/heatmap", params=query)
        assert len(page["items"]) * 4096 <= 250_000
        keys += [row["key"] for row in page["items"] if "lane" in row]
        query["cursor"] = page["next"]
    assert keys == [
        f"lyon/{name}/n{n:03}" for name, size in [("bare", 70), ("pool", 150)] for n in range(size)
    ]


async def test_a_fold_tells_the_use_of_this_moment_from_the_peak_of_its_bucket(lyon, act_as):
    await offer(lyon, 16, in_racks)
    await book_on(lyon, "n000", "09:00-09:20", gpu=1)
    await book_on(lyon, "n000", "09:30-10:00", gpu=8)
    await act_as(lyon, "genes")
    await book_on(lyon, "n001", "09:00-09:20", gpu=2)
    await lyon.federation.at("09:05")

    found = [(row.get("taken", [0])[0], row["taken_now"], row["own_now"]) for row in await rows(lyon)]
    assert found == [(8, 3, 2)] * 2 + [(0, 0, 0)] * 3
    assert not any("taken_now" in row for row in await rows(lyon, **{"from": iso("09:10")}))


async def test_a_fold_has_a_dimension_that_its_instances_have_and_sums_beyond_64_bits(lyon):
    listed = [
        {"id": f"n{n}", "capacity": {"storage": 2**62} if n < 5 else {"gpu": 1}, "labels": {"disk": n < 5}}
        for n in range(10)
    ]
    await lyon.put("/v1/resources/pool", instances=listed)
    await lyon.book(steps=[step("lyon/pool", {"storage": 2**62}, nodes=5)], during="09:00-10:00")
    found = [(row["dimension"], row.get("taken", [0])[0]) for row in await rows(lyon)]
    assert found == [("gpu", 0), ("storage", 5 * 2**62), ("gpu", 0)]


async def test_only_an_admin_finds_the_bookings_and_people_of_another_project(lyon, act_as):
    await offer(lyon, 3, lambda number: {"rack": number})
    for number, (project, user) in enumerate([*PEOPLE[:2], ("genes", "cy")]):
        await act_as(lyon, project, user=user)
        await book_on(lyon, f"n{number:03}", "10:00-11:00", gpu=1, name=f"Of {user}")

    async def found(**query):
        names = [each["name"] for row in await rows(lyon, **query) for each in row["lane"].get("named", [])]
        if query:
            listed = await lyon.items("/v1/schedulings", **query)
            assert sorted(each["name"] for each in listed) == names
            assert len(await rows(lyon, **query)) == len(names)
        return names

    for role, of_genes in [("user", []), ("preempt", []), ("admin", ["Of cy"])]:
        await act_as(lyon, "climate", role, user="ada")
        assert await found() == await found(project="climate") == ["Of ada", "Of bo"]
        assert await found(user="bo") == ["Of bo"]
        assert await found(project="genes") == await found(user="cy") == of_genes
        assert await found(project="climate", user="cy") == []
        assert await lyon.call("GET", "/v1/heatmap/filters") == {
            "peers": ["lyon"],
            "dimensions": ["gpu"],
            "labels": {"rack": ["0", "1", "2"]},
            "projects": ["climate", "genes"] if of_genes else ["climate"],
            "users": ["ada", "bo", "cy"] if of_genes else ["ada", "bo"],
        }


@pytest.mark.parametrize("asker", ["lyon", "paris"])
async def test_jobs_and_closed_nodes_are_marked_for_all_and_risks_for_those_who_may_see_them(
    federation, cluster, lyon, paris, act_as, asker
):
    async def marks(site):
        kinds = ("closed", "outside", "at_risk")
        return [(row["name"], kind, row[kind]) for row in await rows(site) for kind in kinds if kind in row]

    site = {"lyon": lyon, "paris": paris}[asker]
    await site.book(steps=[step("lyon/pool", {"cpu": 4}, nodes=3)], during="10:00-12:00")
    assert await marks(lyon) == await marks(paris) == []
    cluster.busy, cluster.down = [job("n1", "11:00", cores=4)], {"n2": "down"}
    await federation.work()

    public = [("n1", "outside", [1, 1, 0, 0, 0, 0]), ("n2", "closed", [1] * 6)]
    risk = "n2", "at_risk", [0, 1, 1, 0, 0, 0]
    assert [each for each in await marks(lyon) if each[0] == "n2"] == [public[1], risk]
    assert await marks(site) == await marks(lyon)
    await act_as(site, "default")
    assert risk in await marks(site)
    await act_as(lyon, "genes")
    assert await marks(lyon) == public

    await act_as(lyon, "genes", "admin")
    cluster.down = {}
    await federation.run_for(11)
    assert await marks(lyon) == public[:1]


async def test_the_first_request_lets_other_work_run_and_counts_what_that_changes(lyon, monkeypatch):
    monkeypatch.setattr(booked, "AT_A_TIME", 1)
    await offer(lyon, 16, in_racks)
    made = [await book_on(lyon, f"n{number:03}", "09:00-10:00", gpu=1) for number in range(16)]
    index, seen = lyon.peer.timeline.booked, set()
    reading = asyncio.create_task(index.catch_up())
    cancelling = asyncio.gather(*(lyon.cancel(each) for each in made[:6]))
    while not reading.done():
        seen.add(index.holders.total())
        await asyncio.sleep(0)
    await cancelling
    assert len(seen) > 5
    whole, *_ = await rows(lyon)
    assert whole["own"] == whole["taken"] == [10, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"where": "rack"}, "LABEL=VALUE"),
        ({"where": "rack>r1"}, "must compare with an amount"),
        ({"where": "rack!=r[1-65]"}, "more than 64 conditions"),
        ({"instances": "n[1-"}, "not closed"),
        ({"group_by": "two words"}, "group_by"),
        ({"cell": 0}, "cell"),
    ],
)
async def test_a_bad_filter_is_refused_with_its_cause(lyon, query, cause):
    assert cause in (await lyon.call("GET", "/v1/heatmap", params=query, expect=400))["detail"]
