from datetime import UTC, datetime, timedelta

import pendulum
import pytest

from scheduler_svc.client import Client, DoesNotFit, Invalid, NotFound, Refused
from scheduler_svc.model import limits
from scheduler_svc.model.workflow import Step, Workflow
from tests.client.served import reset, serving

NINE = datetime(2100, 1, 4, 9, tzinfo=UTC)
HOUR = timedelta(hours=1)
TRAIN = {"steps": [{"id": "train", "resource": "lyon/gpu", "demand": {"gpu": 2}, "duration_s": 3600}]}


@pytest.fixture(scope="module")
def lyon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("lyon"), "--peer-id", "lyon") as client:
        yield client


@pytest.fixture
def client(lyon):
    return reset(lyon)


def test_book_holds_and_confirms(client):
    scheduling = client.book(on="lyon/gpu", demand={"gpu": 2}, start=NINE, duration="2h")

    assert (scheduling.state, scheduling.start, scheduling.end) == ("confirmed", NINE, NINE + 2 * HOUR)
    [booking] = scheduling.bookings
    assert (booking.instance, booking.demand, booking.access) == ("a100", {"gpu": 2}, {"ssh": "a100.example"})
    assert client.scheduling(scheduling.scheduling_id) == scheduling


def test_a_workflow_is_an_id_a_struct_a_dict_or_what_the_service_returned(client):
    stored = client.put_workflow("train", TRAIN)
    struct = Workflow(steps=[Step(id="train", resource="lyon/gpu", demand={"gpu": 2}, duration_s=3600)])

    for workflow in ("train", struct, TRAIN, stored):
        assert client.book(workflow, start=NINE).end == NINE + HOUR
    assert [booking.demand for booking in client.bookings()] == [{"gpu": 2}] * 4
    assert client.workflow("train") == stored
    assert client.workflow_peers("train") == ["lyon"]


@pytest.mark.parametrize(
    "start", ["2100-01-04 10:00+01:00", pendulum.datetime(2100, 1, 4, 10, tz="Europe/Paris")]
)
@pytest.mark.parametrize(
    "length", [{"duration": HOUR}, {"duration": 3600}, {"end": "+1h"}, {"end": NINE + HOUR}]
)
def test_times_and_lengths_come_in_many_forms(client, start, length):
    result = client.check(on="lyon/gpu", start=start, **length)

    assert (result.start, result.end, result.scheduling_id) == (NINE, NINE + HOUR, None)


def test_what_does_not_fit_raises_with_the_result(client):
    client.book(on="lyon/gpu", demand={"gpu": 7}, start=NINE, duration="100m")

    with pytest.raises(DoesNotFit, match="lyon/gpu is short of 1 gpu") as refusal:
        client.book(TRAIN, start=NINE)

    assert refusal.value.code == "busy"
    assert refusal.value.result.earliest_start == NINE + timedelta(minutes=100)
    assert client.book(TRAIN, start=NINE, when_possible=True).start == NINE + timedelta(minutes=100)


def test_confirming_a_result_confirms_only_that_hold(client):
    first = client.hold(TRAIN, start=NINE)
    second = client.hold(TRAIN, start=NINE + HOUR, scheduling_id=first.scheduling_id)

    with pytest.raises(Refused) as refusal:
        client.confirm(first)

    assert refusal.value.code == "hold_changed"
    assert client.confirm(second).start == NINE + HOUR


def test_schedulings_are_filtered_by_state_and_period(client):
    early, late = (client.book(TRAIN, start=start) for start in (NINE, NINE + 5 * HOUR))

    assert list(client.schedulings(state="confirmed", since=NINE + 2 * HOUR)) == [late]
    assert list(client.schedulings(state="confirmed", until=NINE + 2 * HOUR)) == [early]


def test_a_list_goes_through_all_pages(client):
    steps = [{**TRAIN["steps"][0], "id": str(n), "demand": {"cpu": "1m"}} for n in range(limits.PAGE + 5)]
    client.book({"steps": steps}, start=NINE)

    assert len({booking.id for booking in client.bookings()}) == limits.PAGE + 5


def test_the_planner_shows_a_booking(client):
    client.book(TRAIN, start=NINE)

    assert [booking.start for booking in client.planner("lyon").bookings] == [NINE]
    assert client.resource("gpu").instances[0].capacity == {"cpu": 64, "gpu": 8}


def test_problems_are_typed(client):
    client.book(TRAIN, start=NINE)

    with pytest.raises(NotFound):
        client.scheduling("nothing")
    with pytest.raises(Invalid) as invalid:
        client.check(TRAIN, start="2020-01-01 09:00")
    with pytest.raises(Refused) as refusal:
        client.delete_resource("gpu")

    assert invalid.value.code == "start_in_past"
    assert len(refusal.value.facts["bookings"]) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either a workflow"),
        ({"workflow": TRAIN, "on": "lyon/gpu"}, "either a workflow"),
        ({"workflow": TRAIN, "demand": {"gpu": 1}}, "`demand` goes with `on`"),
        ({"workflow": TRAIN, "instance": "a100"}, "maps each resource"),
        ({"workflow": "a/b"}, "`id` must be"),
        ({"on": "gpu"}, "PEER/RESOURCE"),
        ({"on": "lyon/gpu", "duration": 0}, "above zero"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(client, arguments, cause):
    with pytest.raises(Invalid, match=cause):
        client.book(**arguments)


def test_the_url_comes_from_the_environment(client, monkeypatch):
    monkeypatch.setenv("SCHEDULER_URL", f" {client.url.removeprefix('http://')}/ ")

    with Client() as other:
        assert [peer.peer_id for peer in other.peers()] == ["lyon"]


def test_a_booking_is_resized_or_says_what_is_short(client):
    when = {"on": "lyon/gpu", "start": "2100-01-04 10:00", "duration": "1h"}
    mine = client.book(demand={"gpu": 2}, **when).scheduling_id
    client.book(demand={"gpu": 3}, **when)
    assert client.resize(mine, demand={"gpu": 5}).bookings[0].demand == {"gpu": 5}
    with pytest.raises(DoesNotFit, match="short of 1 gpu"):
        client.resize(mine, demand={"gpu": 6})


def test_the_heat_map_is_read_folded_opened_and_filtered(client):
    nodes = [{"id": f"n{n:02}", "capacity": {"gpu": 4}, "labels": {"rack": f"r{n // 6}"}} for n in range(12)]
    client.put_resource("hpc", {"instances": nodes})
    step = {"id": "main", "resource": "lyon/hpc", "demand": {"gpu": 3}, "nodes": 2, "where": {"rack": "r1"}}
    client.book({"steps": [step]}, start=NINE, duration="1h")

    def rows(**query):
        return list(client.heatmap(since=NINE, until=NINE + 2 * HOUR, buckets=2, resources="*/hpc", **query))

    whole, idle, busy = rows()
    assert [(row.name, row.taken) for row in (whole, idle, busy)] == [
        ("hpc", [6, 0]),
        ("r0", []),
        ("r1", [6, 0]),
    ]
    assert [row.name for row in rows(closed=[whole.key])] == ["hpc"]
    assert rows(opened=[idle.key, busy.key])[9].lane.levels[0].taken == 3
    assert [row.name for row in rows(where=["rack=r0,r1", "rack!=r0"], project="default")] == ["n06", "n07"]
    assert client.heatmap_filters().labels == {"rack": ["r0", "r1"]}
