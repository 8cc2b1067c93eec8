"""docs/slurm.md, from a running cluster to a job in a booking."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.client.served import clean_environment, serving
from tests.guides.pages import DOCS, first_example
from tests.servers.slurm import OTHER_USER, USER

pytestmark = pytest.mark.xdist_group("slurm")


def test_the_guide_leads_to_an_enforced_booking(slurm, tmp_path):
    page = (DOCS / "slurm.md").read_text("utf-8")
    ping, serve, import_nodes, book, job = re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)
    admin = clean_environment(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")

    def shell(lines):
        done = subprocess.run(["bash", "-ec", lines], cwd=tmp_path, env=admin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    shell(ping)
    with serving(tmp_path, *shlex.split(serve)[2:]) as client:
        admin["SCHEDULER_URL"] = client.url
        shell(import_nodes)
        site = yaml.safe_load((tmp_path / "site.yaml").read_text())
        for resource in site["resources"].values():
            resource |= yaml.safe_load(first_example("slurm.md", "yaml").replace("alice", USER))
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
        shell(book)
        bookings = list(client.bookings())
        assert [each.enforcement for each in bookings] == ["enforced"] * 2

        command = shlex.split(job.replace("=NAME", f"={bookings[0].access['slurm_reservation']}"))
        assert sorted(slurm.run(*command, user=USER).stdout.split()) == ["n1", "n2"]
        assert "Access denied" in slurm.run(*command, user=OTHER_USER, check=False).stderr
