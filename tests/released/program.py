"""The released program, built from git history, and today's beside it.

It is kept in `.released_cache/`, and runs with today's dependencies. Without its commit, as in a shallow
clone, the tests skip.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
COMMIT = "34b29c6"
PARTS = ["scheduler_svc", "schemas", "tests/sites.py"]


class NoHistory(Exception):
    """The checkout cannot give the released commit."""


@dataclass(frozen=True)
class Program:
    """A source tree. Its `tests.sites` comes with it, so that one script can start peers of either tree."""

    name: str
    tree: Path

    def start(self, module, *arguments, env=None):
        """Start `python -m module`. Test modules that the tree lacks come from the checkout."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SCHEDULER_")}
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            env={**inherited, "PYTHONPATH": f"{self.tree}{os.pathsep}{CHECKOUT}", **(env or {})},
            cwd=self.tree,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, module, *arguments, env=None, expect=0):
        """What the module prints. It must end with the exit code `expect`."""
        with self.start(module, *arguments, env=env) as process:
            try:
                printed, complaints = process.communicate()
            finally:
                process.kill()
        assert process.returncode == expect, f"{self.name}: {module}\n{printed[-1000:]}\n{complaints[-4000:]}"
        return printed


TODAY = Program("today", CHECKOUT)


def build_released(checkout=CHECKOUT):
    """The tree is kept between runs. It appears by one rename, so test workers may race to build it."""
    tree = checkout / ".released_cache" / COMMIT
    if not tree.is_dir():
        archive = _archive(checkout)
        tree.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=tree.parent) as scratch, tarfile.open(fileobj=archive) as tar:
            tar.extractall(Path(scratch, "tree"), filter="data")
            try:
                Path(scratch, "tree").rename(tree)
            except OSError:
                if not tree.is_dir():
                    raise
    return Program("released", tree)


def _archive(checkout):
    command = ["git", "-C", checkout, "archive", COMMIT, *PARTS]
    try:
        return io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)
    except FileNotFoundError:
        raise NoHistory("building the released program needs git") from None
    except subprocess.CalledProcessError as error:
        raise NoHistory(
            f"building the released program needs commit {COMMIT} in git history: {error.stderr.decode()}"
        ) from None
