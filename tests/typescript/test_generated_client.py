"""A TypeScript client, generated from the OpenAPI of a running peer with no flags."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.client.served import serving

HERE = Path(__file__).parent
PROGRAMS = HERE / "node_modules" / ".bin"


@pytest.fixture
def project(tmp_path):
    if not PROGRAMS.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs Node.js and npm, and then `make typescript`"
        )
    for name in ("package.json", "booking.ts"):
        shutil.copy(HERE / name, tmp_path)
    (tmp_path / "node_modules").symlink_to(PROGRAMS.parent)
    return tmp_path


def test_it_compiles_and_books(project):
    def run(*command):
        done = subprocess.run(command, cwd=project, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    with serving(project) as client:
        run(PROGRAMS / "openapi-typescript", f"{client.url}/openapi.json", "--output", "api.ts")
        run(PROGRAMS / "tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "booking.ts")
        script = f"import('./booking.js').then(m => m.run('{client.url}')).then(r => console.log('%j', r))"
        assert json.loads(run("node", "--eval", script)) == {
            "stale": "changed",
            "conflicts": "absent",
            "gpus": 2,
            "state": "confirmed",
            "access": {"ssh": "a.example"},
            "gpuHours": 2,
        }
