"""Find Chromium for the tests of the pages, and install Debian's if it is missing and we are root."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.servers.programs import Missing, from_npm

# The headless shell is Chromium without its windows, and loads a page with about 40% less work.
SHELL = "chromium-headless-shell"
NAMES = (SHELL, "chromium", "chromium-browser", "google-chrome")
ADVICE = "The tests of the pages need Chromium on PATH. On Debian: `sudo apt-get install chromium`."
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    if found := next(filter(None, map(shutil.which, NAMES)), None):
        return Path(found)
    raise Missing(ADVICE)


def chromium():
    """As `find_chromium`, after installing it where that is needed and allowed."""
    if not shutil.which(SHELL) and shutil.which("apt-get") and os.geteuid() == 0:
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for command in (["update"], ["install", "--yes", "--no-install-recommends", SHELL]):
            done = subprocess.run(["apt-get", *command], env=quiet, capture_output=True, text=True)
            if done.returncode and not any(map(shutil.which, NAMES)):
                raise Missing(f"{done.stderr.strip()}\n{ADVICE}")
    return find_chromium()


def axe_script():
    """The accessibility checker that the tests run in a page."""
    return from_npm("axe", Path(__file__).with_name("axe")) / "axe-core/axe.min.js"
