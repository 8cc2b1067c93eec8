"""The examples in the docs, exactly as they are printed."""

import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
GPU = {"instances": [{"id": "a100", "capacity": {"gpu": 2}, "access": {"ssh": "a100.example"}}]}


def first_example(page, language):
    return re.search(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)[1]


def run_python(page, **variables):
    """The lines that the page's first Python example prints."""
    command = [sys.executable, "-c", first_example(page, "python")]
    run = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60, check=False)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout.splitlines()
