"""Command lines, run in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout

import pytest

from scheduler_svc.cli import main


def run(*arguments, expect=0):
    """What a command that must end with this code prints: its output, or else its complaint."""
    with (
        redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as ended,
    ):
        main([str(each) for each in arguments])
    assert ended.value.code == expect, err.getvalue()
    out.seek(0)
    return (err.getvalue() if expect else out.read()).strip()
