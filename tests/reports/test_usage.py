import pytest

from scheduler_svc.ledger import history
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.usage import UsageQuery, UsageRow
from scheduler_svc.reports.spreadsheet import to_csv
from scheduler_svc.reports.usage import usage
from tests.sites import at, iso, path_of, window

REPORT = "/v1/reports/usage"


@pytest.fixture
async def site(lyon):
    await lyon.offer(gpu=8)
    return lyon


async def report(site, during="08:00-18:00", **query):
    """Booked and available hours, by "GROUP DIMENSION"."""
    period = dict(zip(("from", "to"), window(during).values(), strict=True)) if during else {}
    page = await site.call("GET", REPORT, params=period | query)
    assert page["next"] is None
    return {
        f"{r['group']} {r['dimension']}": (r["booked_hours"], r["available_hours"]) for r in page["items"]
    }


async def test_an_owner_reports_its_own_capacity_by_project_peer_or_resource(site, paris):
    await paris.offer(gpu=4)
    await site.offer("idle", instances=("a", "b"), gpu=1)
    await site.book(on=["lyon/pool", "paris/pool"], gpu=2, during="10:00-13:00")
    await paris.book(on="lyon/pool", gpu=1, during="10:00-10:30")
    await site.federation.work()

    assert await report(site) == {"default gpu": (6, 100), "peer:paris gpu": (0.5, 100)}
    assert await report(site, group_by="peer") == {"lyon gpu": (6, 100), "paris gpu": (0.5, 100)}
    assert await report(site, group_by="resource") == {"lyon/idle gpu": (0, 20), "lyon/pool gpu": (6.5, 80)}
    assert await report(paris) == {"peer:lyon gpu": (6, 40)}


async def test_amounts_are_cores_and_bytes_and_do_not_overflow(lyon):
    await lyon.offer(cpu=4, storage="4Ei")
    await lyon.book(cpu="250m", storage="1Ei", during="10:00-12:00")
    assert await report(lyon) == {"default cpu": (0.5, 40), "default storage": (2**61, 40 * 2**60)}


async def test_only_what_is_confirmed_counts_and_only_within_the_period(site, federation):
    await site.book(gpu=1, start=iso("17:00"))
    await site.cancel(await site.book(gpu=1, during="14:00-15:00"))
    released = await site.book(gpu=2, during="09:00-12:00")
    await federation.at("10:30")
    await site.cancel(released)
    await site.hold(gpu=4, during="14:00-15:00")
    assert await report(site, "10:00-18:00") == {"default gpu": (2, 64)}


async def test_a_booking_counts_once_on_its_way_to_the_history(site, federation):
    await site.book(gpu=2, during="10:00-11:00")
    ledger, span = site.peer.ledger, (int(at("10:00").timestamp()), int(at("11:00").timestamp()))
    [share] = ledger.state.owned.values()
    copy = history.archived(ledger.state.owned, f"{share.group}-0", share, span, share.project)
    await site.store.archive([copy])
    assert await report(site) == {"default gpu": (2, 80)}

    await federation.at("12:00")
    await federation.at("13:00")
    assert not ledger.state.owned
    assert await report(site) == {"default gpu": (2, 80)}


async def test_the_period_is_the_last_30_days_unless_given(site, federation):
    await site.book(gpu=2, start=iso("10:00"))
    await federation.at("2027-03-01 00:00")
    assert await report(site, None) == {"default gpu": (2 * 720, 8 * 720)}


@pytest.mark.parametrize("now", ["10:00", "13:00"], ids=["live", "archived"])
async def test_a_user_sees_only_their_project(site, paris, federation, now):
    await site.book(gpu=2, during="10:00-11:00")
    await paris.book(on="lyon/pool", gpu=1, during="10:00-11:00")
    await federation.at(now)
    await federation.work()
    query = UsageQuery(since=at("08:00"), until=at("18:00"))
    [own] = await usage(site.peer.ledger, Caller("default", Role.USER), query)
    assert (own.group, own.booked_hours, own.utilisation) == ("default", 2, 0.025)
    [idle] = await usage(site.peer.ledger, Caller("physics", Role.PREEMPT), query)
    assert (idle.group, idle.booked_hours) == ("physics", 0)


async def test_what_was_on_offer_has_a_row_though_nobody_used_it(site, paris):
    await site.offer("disk", storage=5)
    await paris.book(on="lyon/pool", gpu=1, during="10:00-11:00")
    assert await report(site, "10:00-12:00") == {"peer:paris gpu": (1, 16), "peer:paris storage": (0, 10)}
    assert await report(site, "12:00-14:00") == {"default gpu": (0, 16), "default storage": (0, 10)}
    assert await report(site, "12:00-14:00", group_by="peer") == {
        "lyon gpu": (0, 16),
        "lyon storage": (0, 10),
    }


@pytest.mark.parametrize(
    ("query", "accept", "is_csv"),
    [
        ({"format": "csv"}, "application/json", True),
        ({}, "Text/CSV; charset=utf-8", True),
        ({}, "application/json;q=0.5, text/csv", True),
        ({"format": "json"}, "text/csv", False),
        ({}, "text/csv;q=0.5, application/json", False),
        ({}, "text/csv;q=inf", False),
        ({}, "", False),
    ],
)
async def test_csv_is_asked_for_by_format_or_accept(site, query, accept, is_csv):
    await site.book(gpu=2, during="10:00-11:00")
    response = await site.http.get(REPORT, params={"to": iso("18:00"), **query}, headers={"Accept": accept})
    assert response.headers["content-type"] == ("text/csv; charset=utf-8" if is_csv else "application/json")
    table = "group,dimension,booked_hours,available_hours,utilisation\r\ndefault,gpu,2,80,0.025\r\n"
    assert (response.text == table) is is_csv


@pytest.mark.parametrize("group", ["=1+1", "+A1", "-A1-B1", "@A1", "\t=1+1"])
def test_a_name_is_no_formula_in_a_spreadsheet(group):
    row = UsageRow(group=group, dimension="storage", booked_hours=1e18, available_hours=0)
    assert (
        to_csv([row], row.__struct_fields__).decode().splitlines()[1]
        == f"'{group},storage,1000000000000000000,0,"
    )


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"group_by": "user"}, "`group_by`"),
        ({"format": "xml"}, "`format`"),
        ({"from": "2027-01-04T10:00:00"}, "needs an offset"),
        ({"from": iso("10:00"), "to": iso("10:00")}, "`to` is not after `from`"),
        ({"from": iso("10:00")}, "it is now, unless given"),
    ],
)
async def test_a_bad_query_names_its_cause(site, query, cause):
    assert cause in (await site.call("GET", REPORT, params=query, expect=400))["detail"]


async def test_available_hours_follow_changes_of_capacity_and_outlast_the_resource(site, federation):
    await federation.at("10:00")
    await site.offer(gpu=2)
    await federation.at("12:00")
    await site.call("DELETE", "/v1/resources/pool", expect=204)
    assert await report(site, "00:00-18:00", group_by="resource") == {"lyon/pool gpu": (0, 2 * 8 + 2 * 2)}

    await federation.at("17:00")
    await site.offer(gpu=1)
    assert await report(site, "00:00-18:00", group_by="resource") == {"lyon/pool gpu": (0, 21)}


async def test_maintenance_is_not_available_and_overlaps_count_once(lyon, federation):
    await lyon.offer(instances=("a", "b"), gpu=1)
    for name, closed in {
        "all": window("09:00-11:00"),
        "one": {"instance": "a", **window("10:00-12:00")},
        "dead": {"instance": "b", "start": iso("17:00")},
    }.items():
        await lyon.call("PUT", f"/v1/maintenance/{name}", {"resource": "lyon/pool", **closed}, expect=201)
    assert await report(lyon, group_by="resource") == {"lyon/pool gpu": (0, 14)}

    await federation.at("16:00")
    assert list(lyon.peer.ledger.state.maintenance) == ["dead"]
    assert await report(lyon, group_by="resource") == {"lyon/pool gpu": (0, 14)}


async def test_a_scheduling_that_is_extended_while_it_runs_counts_once(site, paris, federation):
    booked = await paris.book(on="lyon/pool", gpu=2, during="10:00-11:00")
    await federation.at("10:30")
    await paris.call("PATCH", path_of(booked), {"end": iso("12:00")})
    await federation.work()
    assert await report(site) == {"peer:paris gpu": (4, 80)}


async def test_the_report_comes_in_pages_if_asked(site):
    await site.offer("more", cpu=1, gpu=1)
    query = {"group_by": "resource", "to": iso("18:00"), "limit": 2}
    first = await site.call("GET", REPORT, params=query)
    rest = await site.call("GET", REPORT, params=query | {"cursor": first["next"]})
    assert [row["group"] for row in first["items"] + rest["items"]] == ["lyon/more", "lyon/more", "lyon/pool"]
    assert (len(first["items"]), rest["next"]) == (2, None)
