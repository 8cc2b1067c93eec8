"""The examples in the docs, exactly as they are printed."""

import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
EXAMPLES = DOCS.parent / "examples"
GPU = {"instances": [{"id": "a100", "capacity": {"gpu": 2}, "access": {"ssh": "a100.example"}}]}


def first_example(page, language):
    return re.search(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)[1]


def run_python(source, **variables):
    """The lines that a program prints."""
    command = [sys.executable, "-c", source]
    run = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60, check=False)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout.splitlines()
