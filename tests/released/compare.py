"""Give the released program and today's the same generated requests, and compare their answers."""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from tests.released.containment import losses
from tests.released.program import TODAY, build_released

ACTIONS = 120
PLANTED = {"slot_step_s": 600}

_OFFERS = ("next_slot", "earliest_start", "longest_fit_s")
_TOO_LONG = re.compile(r"over the quota .+: the limit is \d+ (s|min|h)\b.*, and this asks for")
_REFUSAL_BY = re.compile(r"^([^/ ]+)/\S+ grants peer:|would be over the quota \S+ of (\S+):")


def transcripts(program, first, seeds, actions=ACTIONS, settings=None):
    """For each seed, the list of its calls."""
    printed = program.run("tests.released.transcript", first, seeds, actions, json.dumps(settings or {}))
    return [json.loads(line) for line in printed.splitlines()]


def first_difference(released_calls, todays_calls):
    """Later calls of a seed build on the earlier ones, so only its first difference means anything."""
    for number, (then, now) in enumerate(zip(released_calls, todays_calls, strict=True)):
        if _fits_more_occurrences(then, now) or _counts_a_stretch(then, now):
            if any("scheduling_id" in each["answer"]["body"] for each in (then, now)):
                break  # the two have different bookings from here on
            continue
        expected = _on_every_instance(_as_far_as_granted(then, now), now)
        if found := list(losses(_comparable(expected), _comparable(now))):
            return "\n".join(
                [
                    f"Seed {then['seed']}, call {number} ({then['kind']}) differs:",
                    *(f"  {loss[:400]}" for loss in found[:8]),
                    f"Request:  {json.dumps(then['request'])}",
                    f"Released: {json.dumps(then['answer'])[:3000]}",
                    f"Today:    {json.dumps(now['answer'])[:3000]}",
                ]
            )
        if now.get("gave notice"):
            break  # the released program has ended a running victim early, so the two have different bookings
    return None


def _as_far_as_granted(then, now):
    """The released program offers starts that another owner refuses. Today's tells of the refusal."""
    released, todays = then["answer"]["body"], now["answer"]["body"]
    added = [each for each in todays.get("warnings", []) if each not in released.get("warnings", [])]
    owners = {found[1] or found[2] for found in map(_REFUSAL_BY.search, added) if found}
    if not owners - {now["request"]["peer"]}:
        return then
    only_looked = released.get("status") == "available" and "scheduling_id" not in released
    if only_looked and todays["status"] == "over_quota":
        return now
    if released.get("status") != "busy":
        return then
    kept = {name: released[name] for name in released if name not in _OFFERS}
    return then | {"answer": then["answer"] | {"body": kept | {"warnings": released["warnings"] + added}}}


def _fits_more_occurrences(then, now):
    """Today, each occurrence of a series may use another instance."""
    had, has = (
        {each["start"] for each in call["answer"]["body"].get("occurrences", []) if each.get("available")}
        for call in (then, now)
    )
    return "occurrences" in then["answer"]["body"] and had < has


def _counts_a_stretch(then, now):
    """Today, occurrences that touch count together against `max_duration_s`."""
    occurrences = then["answer"]["body"].get("occurrences", [])
    touch = any(a["end"] >= b["start"] for a, b in pairwise(occurrences))
    return touch and any(map(_TOO_LONG.search, now["answer"]["body"].get("warnings", [])))


def _on_every_instance(then, now):
    """The released program keeps a series to one instance, and gives its conflicts. Today's tries all."""
    released, todays = then["answer"]["body"], now["answer"]["body"]
    had, has = released.get("conflicts", []), todays.get("conflicts", [])
    if not (released.get("occurrences") and had and len(has) > len(had) and all(c in has for c in had)):
        return then
    warnings = [each for each in todays["warnings"] if " is short of " in each]
    warnings += [each for each in released["warnings"] if " is short of " not in each]
    return then | {"answer": then["answer"] | {"body": released | {"conflicts": has, "warnings": warnings}}}


def _comparable(call):
    """The released program lists the events of one sweep by scheduling, and today's by their time."""
    if not call["request"]["path"].startswith("/v1/events"):
        return call
    events = [
        {name: event[name] for name in event if name != "id"} for event in call["answer"]["body"]["items"]
    ]
    events.sort(key=lambda event: (event["time"], event["scheduling_id"]))
    return call | {"answer": call["answer"] | {"body": call["answer"]["body"] | {"items": events}}}


def outcomes(calls):
    """By kind of call, how often each outcome came."""
    counts = defaultdict(Counter)
    for call in calls:
        status, body = call["answer"]["status"], call["answer"]["body"]
        counts[call["kind"]][body.get("code") or body.get("status") or str(status)] += 1
        counts[call["kind"]].update(
            f"with {name}" for name in ("victims", "occurrences", "moved", "preempted") if body.get(name)
        )
    return counts


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.released.compare", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="each makes about 250 requests")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--plant", action="store_true", help="give today's program another slot step")
    parser.add_argument("--trace", action="store_true", help="print every call to the released program")
    given = parser.parse_args(arguments)
    with ThreadPoolExecutor() as threads:
        then = threads.submit(transcripts, build_released(), given.first, given.seeds)
        now = transcripts(TODAY, given.first, given.seeds, settings=PLANTED if given.plant else None)
    calls = [call for seed in then.result() for call in seed]
    if given.trace:
        print(*map(json.dumps, calls), sep="\n")
    for kind, counts in sorted(outcomes(calls).items()):
        print(f"{kind:15}", ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    differences = [found for found in map(first_difference, then.result(), now) if found]
    print(f"{len(calls):,} requests in {given.seeds} seeds. Seeds that differ: {len(differences)}")
    if differences:
        print(differences[0], *(each.splitlines()[0].rstrip(":") for each in differences[1:]), sep="\n")
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main())
