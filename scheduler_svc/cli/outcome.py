"""How a command ends: its exit code, and what it says when it fails."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from scheduler_svc.cli.output import local_zone, print_json, printable
from scheduler_svc.client.wording import reword
from scheduler_svc.model.check import CheckResult, Status
from scheduler_svc.model.errors import Problem, Refused


class Exit(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2
    BUSY = 3
    NEVER_FITS = 4

    @classmethod
    def of_result(cls, result: CheckResult) -> "Exit":
        return cls.DONE if result.available else _BY_CODE.get(result.status, cls.ERROR)

    @classmethod
    def of_error(cls, error: Exception) -> "Exit":
        return _BY_CODE.get(error.code, cls.ERROR) if isinstance(error, Problem) else cls.ERROR


_BY_CODE: dict[str, Exit] = {
    Status.BUSY: Exit.BUSY,
    Status.OVER_QUOTA: Exit.BUSY,
    Status.NEVER_FITS: Exit.NEVER_FITS,
}


def complain(error: Exception) -> None:
    detail = reword(error.detail, local_zone()) if isinstance(error, Refused) else error
    for line in (f"Error: {detail}", *getattr(error, "__notes__", ())):
        print(printable(line), file=sys.stderr)


@contextmanager
def reporting(as_json: bool) -> Iterator[None]:
    """With --json, a script finds the problem where it expected the answer."""
    try:
        yield
    except Problem as problem:
        if as_json:
            print_json(problem.document())
        raise
