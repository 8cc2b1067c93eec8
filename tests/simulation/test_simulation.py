import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation import aftermath, money, nodes, story
from tests.simulation.bad_day import KINDS
from tests.simulation.planted import BUGS
from tests.simulation.run import run

QUICK_BATCH = 40
QUICK_DAYS = 8  # of each kind
SEARCH = 400

# For each bug: the promise that it breaks, and a seed from which a search soon finds that.
BREAKS = {
    "victims_subtracted_at_hold": ("never overbooked", 195),
    "no_fence_on_late_holds": ("no capacity leaks", 23),
    "reply_before_durable": ("nothing acknowledged is lost", 13),
    "owner_expires_prepared": ("nothing acknowledged is lost", 137),
    "decision_not_repeated": ("no capacity leaks", 0),
    "eviction_not_reported": ("all or nothing", 2),
    "coordinator_ignores_evictions": ("all or nothing", 0),
    "evicted_without_notice": ("what runs goes on", 0),
    "notice_cut_short": ("what runs goes on", 0),
    "key_forgotten": ("never booked twice", 1),
    "quotas_unchecked_by_owner": ("quotas are kept", 21),
    "move_up_may_go_later": ("never later", 32),
    "cache_skips_gaps": ("caches follow", 2),
    "events_dropped_before_flush": ("no event is lost", 17),
    "node_taken_twice": (nodes.AS_ASKED, 5),
    "relocation_ignores_labels": (nodes.AS_ASKED, 134),
    "labels_change_under_bookings": (nodes.AS_ASKED, 32),
    "change_takes_the_new_tariff": (money.PRICE_STANDS, 10),
    "committed_is_refunded": (money.PRICE_STANDS, 5),
    "budget_forgets_what_is_used": (money.WITHIN_BUDGET, 12),
    "first_statement_stays": (money.SAME_BILL, 1),
}

# The same for the bugs that only a bad day shows, with the kind of day.
BREAKS_ON_A_BAD_DAY = {
    "history_not_recalled": ("jump", aftermath.SOLD_ONCE, 11),
    "nothing_put_back": ("restore", aftermath.PUT_BACK, 3),
    "rollback_unnoticed": ("rollback", aftermath.PUT_BACK, 0),
    "stranger_believed": ("twin", aftermath.STRANGER, 3),
}


def test_the_promises_hold_under_faults_with_every_operation_in_the_mix():
    outcomes = Counter()
    for seed in range(QUICK_BATCH):
        result = run(seed)
        assert result.violations == [], f"python -m tests.simulation --first {seed} --seeds 1 --trace"
        outcomes += result.outcomes

    done = ["confirm", "cancel", "change", "evict", "maintenance", "quota", "resize"]
    done += ["change of size", "change of an occurrence", "tariffs", "partnership", "budget"]
    others = ["hold available", "hold busy", "hold unknown", "hold unavailable", "check again available"]
    others += ["several nodes booked", "held at a price", "hold over_quota"]
    assert {*(f"{operation} done" for operation in done), *others} <= set(outcomes)


@pytest.mark.parametrize("day", KINDS)
def test_the_promises_hold_on_a_bad_day(day):
    outcomes = Counter()
    for seed in range(QUICK_DAYS):
        result = run(seed, day)
        assert result.violations == [], (
            f"python -m tests.simulation --day {day} --first {seed} --seeds 1 --trace"
        )
        outcomes += result.outcomes
    assert {"confirm done", "change done", "cancel done", "hold busy"} <= set(outcomes)


@pytest.mark.parametrize("bug", BUGS)
def test_the_auditor_catches_a_planted_bug(bug):
    day, promise, first = BREAKS_ON_A_BAD_DAY.get(bug) or (None, *BREAKS[bug])
    with BUGS[bug]():
        found = (each for seed in range(first, first + SEARCH) for each in run(seed, day).violations)
        assert any(violation.promise == promise for violation in found)


@pytest.mark.parametrize(("hash_seed", "day"), [("1", None), ("2", None), *(("3", day) for day in KINDS)])
def test_a_seed_gives_the_same_run_in_another_process(hash_seed, day):
    here = [line for seed in (7, 8) for line in story.lines(run(seed, day).trace)]
    options = ["--first", "7", "--seeds", "2", "--trace", *(["--day", day] if day else [])]

    there = subprocess.run(
        [sys.executable, "-m", "tests.simulation", *options],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        capture_output=True,
        text=True,
        check=True,
    ).stdout.splitlines()

    assert len(here) > (50 if day else 200)
    assert there[:-2] == here
    assert there[-1] == "2 seeds, 0 failed"
