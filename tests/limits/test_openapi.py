"""schemathesis against a real `serve`. SCHEDULER_TEST_EFFORT multiplies the examples."""

import os
import subprocess
import sys
from pathlib import Path

from tests.processes import Processes
from tests.sites import step

EXAMPLES = 3 * int(os.environ.get("SCHEDULER_TEST_EFFORT", "1"))
# Random names would meet only 404s, so most requests get those of things that exist.
HOOKS = Path(__file__).with_name("known_names.py")


def test_no_request_that_the_schema_suggests_gets_a_5xx(tmp_path):
    with Processes(tmp_path) as processes:
        lyon = processes.serve("lyon")
        instances = [{"id": name, "capacity": {"cpu": 64, "gpu": 8}} for name in "ab"]
        for name in ("known", "other"):
            lyon.call("PUT", f"/v1/resources/{name}", {"instances": instances}, expect=201)
        workflow = {"steps": [step("lyon/known", {"gpu": 1}, duration_s=60)]}
        lyon.call("PUT", "/v1/workflows/known", workflow, expect=201)
        held = lyon.call("POST", "/v1/workflows/known/check", {})["scheduling_id"]
        lyon.call("POST", f"/v1/schedulings/{held}/confirm")

        options = (
            f"--checks not_a_server_error --phases fuzzing --seed 1 --max-examples {EXAMPLES} --no-shrink"
        )
        options += " --suppress-health-check all --generation-database none"
        run = subprocess.run(
            [Path(sys.executable).with_name("st"), "run", f"{lyon.url}/openapi.json", *options.split()],
            env={"SCHEMATHESIS_HOOKS": str(HOOKS), "KNOWN_SCHEDULING": held},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )

        assert run.returncode == 0, run.stdout + run.stderr
        assert '"level": "error"' not in lyon.log
        assert 'route="PATCH /v1/schedulings/{id}"' in lyon.http.get("/metrics").text
