import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import islice

import pytest

from scheduler_svc.client import Client, DoesNotFit, NotFound, Refused, TimedOut
from tests.client.served import GPU, reset, serving
from tests.servers import free_port
from tests.waiting import until

FAR = datetime(2100, 1, 4, 10, tzinfo=UTC)
HOUR = {"on": "local/gpu", "duration": "1h"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("local"), SCHEDULER_ASAP_BUFFER_S="1") as client:
        yield client


@pytest.fixture
def client(served):
    return reset(served)


@pytest.fixture
def waiting():
    """Start a wait in a thread. Gives its future, and the states that it has seen."""
    with ThreadPoolExecutor() as threads:

        def start(client, scheduling):
            seen = []
            future = threads.submit(
                client.wait,
                scheduling.scheduling_id,
                timeout=40,
                on_change=lambda now: seen.append(now.state),
            )
            until(lambda: seen)
            return future, seen

        yield start


def test_wait_follows_a_move_and_returns_the_access(client, waiting):
    mine = client.book(**HOUR, start=FAR)
    started, _ = waiting(client, mine)

    moved = client.change(mine.scheduling_id, start="+2s")

    assert (started.result().start, started.result().phase) == (moved.start, "active")
    assert started.result().bookings[0].access == {"ssh": "a100.example"}


def test_wait_ends_with_a_cancellation(client, waiting):
    mine = client.book(**HOUR, start=FAR)
    started, _ = waiting(client, mine)

    client.cancel(mine.scheduling_id)

    with pytest.raises(Refused, match="is cancelled"):
        started.result()


def test_wait_outlasts_the_preemption_of_a_booking_that_is_made_again(client, waiting):
    client.book(**HOUR, start="now")
    mine = client.book(**HOUR, when_possible=True)
    started, seen = waiting(client, mine)

    client.put_maintenance("dead", {"resource": "gpu", "force": True})
    until(lambda: "preempted" in seen)
    client.delete_maintenance("dead")

    assert started.result().state == "confirmed"
    assert started.result().start < mine.start


def test_wait_on_a_series_is_for_its_first_occurrence_that_stands(client):
    series = client.book(**HOUR, start=FAR, cron="0 10 * * *", timezone="UTC", count=3).scheduling_id
    client.cancel(series, occurrence=0)
    seen = []

    with pytest.raises(TimedOut):
        client.wait(series, timeout=0, on_change=seen.append)
    with pytest.raises(Refused, match=r"Occurrence 0 of \w+ is cancelled"):
        client.wait(series, occurrence=0)
    with pytest.raises(NotFound, match="no occurrence 3"):
        client.wait(series, occurrence=3)
    assert [(each.start.day, len(each.bookings)) for each in seen] == [(5, 1)]


def test_waiting_and_following_survive_a_restart(tmp_path, waiting):
    place, pauses = {"port": free_port(), "store": "sqlite:peer.db"}, []

    def pause(_):
        pauses.append(None)
        time.sleep(0.05)

    with Client(f"http://127.0.0.1:{place['port']}", "", sleep=pause) as patient:
        with serving(tmp_path, **place) as client:
            client.put_resource("gpu", GPU)
            events = patient.events("now", follow=True)
            mine = client.book(**HOUR, start=FAR)
            assert next(events).type == "confirmed"
            started, _ = waiting(patient, mine)
        until(lambda: pauses)
        with serving(tmp_path, **place) as client:
            client.change(mine.scheduling_id, start="now")

            assert started.result().phase == "active"
            assert [event.type for event in islice(events, 2)] == ["moved", "started"]


def test_a_refused_change_carries_a_result(client):
    mine = client.book(**HOUR, start=FAR).scheduling_id
    client.book(**HOUR, start=FAR.replace(hour=12))

    with pytest.raises(DoesNotFit, match="It can last until") as refused:
        client.change(mine, end=FAR.replace(hour=14))

    result = refused.value.result
    assert (result.start, result.longest_fit_s, result.earliest_start.hour) == (FAR, 7200, 13)
    assert result.conflicts[0].start.hour == 12
