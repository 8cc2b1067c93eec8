import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation import aftermath, money, nodes, pipelines, story
from tests.simulation.bad_day import KINDS
from tests.simulation.mixes import MIXES
from tests.simulation.planted import BUGS
from tests.simulation.run import run

QUICK_BATCH = 40
QUICK_DAYS = 8  # of each kind
QUICK_PIPELINES = 8
QUICK_MIXES = 2  # seeds of each
SEARCH = 200

# For each bug: a mix in which it shows within a few seeds, and the promise that it breaks.
BREAKS = {
    "victims_subtracted_at_hold": ("claims", "never overbooked"),
    "no_fence_on_late_holds": ("echoes", "no capacity leaks"),
    "reply_before_durable": ("stalls", "nothing acknowledged is lost"),
    "owner_expires_prepared": ("partners", "nothing acknowledged is lost"),
    "decision_not_repeated": ("usual", "no capacity leaks"),
    "eviction_not_reported": ("usual", "all or nothing"),
    "coordinator_ignores_evictions": ("usual", "all or nothing"),
    "evicted_without_notice": ("usual", "what runs goes on"),
    "notice_cut_short": ("usual", "what runs goes on"),
    "key_forgotten": ("usual", "never booked twice"),
    "quotas_unchecked_by_owner": ("rush", "quotas are kept"),
    "move_up_may_go_later": ("queue", "never later"),
    "cache_skips_gaps": ("losses", "caches follow"),
    "events_dropped_before_flush": ("blackouts", "no event is lost"),
    "node_taken_twice": ("labels", nodes.AS_ASKED),
    "relocation_ignores_labels": ("labels", nodes.AS_ASKED),
    "labels_change_under_bookings": ("labels", nodes.AS_ASKED),
    "change_takes_the_new_tariff": ("trade", money.PRICE_STANDS),
    "committed_is_refunded": ("trade", money.PRICE_STANDS),
    "shrinking_pays_twice": ("sizes", money.PRICE_STANDS),
    "budget_forgets_what_is_used": ("trade", money.WITHIN_BUDGET),
    "first_statement_stays": ("trade", money.SAME_BILL),
    "mending_forgets_the_promised_end": ("closures", pipelines.NEVER_LATER),
    "started_steps_move": ("pipelines", pipelines.STARTED_STAYS),
    "displaced_steps_forgotten": ("closures", pipelines.HAS_A_PLACE),
}

# The same for the bugs that only a bad day shows, with the kind of day.
BREAKS_ON_A_BAD_DAY = {
    "history_not_recalled": ("jump", aftermath.SOLD_ONCE),
    "nothing_put_back": ("restore", aftermath.PUT_BACK),
    "rollback_unnoticed": ("rollback", aftermath.PUT_BACK),
    "stranger_believed": ("twin", aftermath.STRANGER),
}


def sound(seed, mix="usual", day=None):
    """A run that has broken no promise."""
    result, option = run(seed, day, mix), f"--day {day}" if day else f"--mix {mix}"
    assert result.violations == [], f"python -m tests.simulation {option} --first {seed} --seeds 1 --trace"
    return result


def test_the_promises_hold_under_faults_with_every_operation_in_the_mix():
    outcomes = Counter()
    for seed in range(QUICK_BATCH):
        outcomes += sound(seed).outcomes

    done = ["confirm", "cancel", "change", "evict", "maintenance", "quota", "resize"]
    done += [
        "change of size",
        "change of an occurrence",
        "tariffs",
        "partnership",
        "budget",
        "move of a pipeline",
    ]
    others = ["hold available", "hold busy", "hold unknown", "hold unavailable", "check again available"]
    others += ["several nodes booked", "held at a price", "hold over_quota"]
    assert {*(f"{operation} done" for operation in done), *others} <= set(outcomes)


def test_the_promises_hold_while_pipelines_lose_their_places():
    outcomes = Counter()
    for seed in range(QUICK_PIPELINES):
        outcomes += sound(seed, "pipelines").outcomes
    assert {"move of a pipeline done", "pipeline mended"} <= set(outcomes)


@pytest.mark.parametrize("mix", [mix for mix in MIXES if mix not in ("usual", "pipelines")])
def test_no_mix_breaks_a_promise_without_a_bug(mix):
    for seed in range(QUICK_MIXES):
        sound(seed, mix)


@pytest.mark.parametrize("day", KINDS)
def test_the_promises_hold_on_a_bad_day(day):
    outcomes = Counter()
    for seed in range(QUICK_DAYS):
        outcomes += sound(seed, day=day).outcomes
    assert {"confirm done", "change done", "cancel done", "hold busy"} <= set(outcomes)


@pytest.mark.parametrize("bug", BUGS)
def test_the_auditor_catches_a_planted_bug(bug):
    if bug in BREAKS:
        day, (mix, promise) = None, BREAKS[bug]
    else:
        mix, (day, promise) = "usual", BREAKS_ON_A_BAD_DAY[bug]
    with BUGS[bug]():
        found = (each for seed in range(SEARCH) for each in run(seed, day, mix, until=promise).violations)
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
