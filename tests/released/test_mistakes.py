"""An operator's mistakes on today's program, beside a released partner that knows nothing of identities."""

import shutil

import pytest

from tests.processes import Processes
from tests.released.conftest import PATIENT
from tests.released.test_federation import Pool, booking, path
from tests.waiting import until

QUICK = PATIENT | {"SCHEDULER_HEARTBEAT_S": 1, "SCHEDULER_STALE_AFTER_S": 3}


@pytest.fixture
def peers(released, nats_url, tmp_path):
    with Processes(tmp_path) as processes:
        processes.launch("released", nats=nats_url, env=QUICK | {"PYTHONPATH": released.tree})
        processes.launch("today", nats=nats_url, env=QUICK, store=f"sqlite:{tmp_path}/today/store.db")
        processes.wait()
        yield processes.all


def use(peer, folder):
    peer.flags[peer.flags.index("--store") + 1] = f"sqlite:{folder}/store.db"


def test_a_stranger_ends_nothing_of_a_released_partner(peers, tmp_path):
    partner, today = peers
    pool = Pool(partner, today)
    booked = pool.book(partner)
    until(lambda: pool.everywhere(booking(booked)))
    today.terminate()

    use(today, tmp_path / "elsewhere")
    today.launch()
    assert today.process.wait(60) == 1
    assert "scheduler-svc replace-store" in today.log.splitlines()[-1]
    assert partner.call("GET", path(booked))["state"] == "confirmed"

    use(today, tmp_path / "today")
    today.start()
    until(lambda: pool.check(partner, during=(2, 3), hold=False)["available"])
    again = pool.book(partner, during=(2, 3))
    until(lambda: pool.everywhere(booking(booked), booking(again, during=(2, 3))))


def test_what_an_old_copy_has_lost_is_not_left_confirmed_on_a_released_partner(peers, tmp_path):
    partner, today = peers
    pool = Pool(partner, today)
    today.terminate()
    shutil.copytree(tmp_path / "today", tmp_path / "copy")
    today.start()
    until(lambda: pool.check(partner, hold=False)["available"])
    lost = pool.book(partner)
    until(lambda: pool.everywhere(booking(lost)))
    today.terminate()

    use(today, tmp_path / "copy")
    today.start()

    def state_after_a_check():
        pool.check(partner, hold=False)
        return partner.call("GET", path(lost))["state"]

    until(lambda: state_after_a_check() == "preempted", 60)
    until(pool.everywhere)
