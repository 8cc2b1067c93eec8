"""python -m tests.simulation --seeds N [--first S] [--mix MIX] [--day KIND] [--trace] [--plant BUG]"""

import argparse
import contextlib
import sys
import time
from collections import Counter

from tests.simulation import story
from tests.simulation.bad_day import KINDS
from tests.simulation.mixes import MIXES
from tests.simulation.planted import BUGS
from tests.simulation.run import run

PROGRESS_EVERY = 500


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--mix", choices=MIXES, default="usual", help="who comes during the storm")
    parser.add_argument("--day", choices=KINDS, help="only this kind of bad day, with no storm before it")
    parser.add_argument("--trace", action="store_true", help="print each call, fault and log entry")
    parser.add_argument("--plant", choices=BUGS, help="run with a bug that the auditor should catch")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")

    began, failed, outcomes = time.process_time(), 0, Counter()
    with BUGS[options.plant]() if options.plant else contextlib.nullcontext():
        for done, seed in enumerate(range(options.first, options.first + options.seeds), 1):
            result = run(seed, options.day, options.mix)
            outcomes += result.outcomes
            if options.trace:
                print(*story.lines(result.trace), sep="\n")
            for violation in result.violations[:1]:
                failed += 1
                print(f"seed {seed}: {violation.promise}: {violation.detail}", flush=True)
            if done % PROGRESS_EVERY == 0:
                print(f"{done} run, {failed} failed", file=sys.stderr, flush=True)
    print(", ".join(f"{outcome} {count}" for outcome, count in sorted(outcomes.items())))
    print(f"{options.seeds} seeds, {failed} failed")
    print(f"{(time.process_time() - began) / options.seeds:.2f} s of CPU a seed", file=sys.stderr)
    return bool(failed)


sys.exit(main())
