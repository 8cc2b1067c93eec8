"""Run the named benchmarks, or all, and print one table. The exit code is 1 if a target is missed."""

import argparse
import sys

from rich.console import Console
from rich.table import Table

from tests.benchmarks import (
    booking,
    checks,
    cluster,
    earliest_fit,
    federation,
    heavy,
    paths,
    pipelines,
    plot,
    priced,
    reconciliation,
    restart,
    steady,
    streams,
    timeline,
    updates,
    waiters,
)

BENCHMARKS = {
    module.__name__.rpartition(".")[2]: module.run
    for module in (
        paths,
        checks,
        cluster,
        earliest_fit,
        booking,
        heavy,
        pipelines,
        updates,
        federation,
        streams,
        restart,
        priced,
        steady,
        waiters,
        reconciliation,
        timeline,
    )
}


def report(figures):
    table = Table("Work", "Figure", "Target", "Result", box=None)
    table.columns[1].justify = "right"
    for figure in figures:
        result = figure.target and ("missed" if figure.missed else "met")
        digits = 0 if figure.value >= 100 or not figure.unit else 1 if figure.value >= 10 else 2
        value = f"{figure.value:,.{digits}f} {figure.unit}"
        table.add_row(figure.work, value, figure.target, result)
    Console(markup=False, width=None if sys.stdout.isatty() else 140).print(table)
    return int(any(figure.missed for figure in figures))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--plot", metavar="FILE", help="save cost against size, from checks and updates")
    given = parser.parse_args()
    names = given.names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {unknown[0]!r}: choose from {', '.join(BENCHMARKS)}")
    figures = []
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        figures += BENCHMARKS[name]()
    if given.plot:
        plot.save(figures, given.plot)
    return report(figures)


if __name__ == "__main__":
    sys.exit(main())
