"""docs/site/slurm.md, from a running cluster to a job in a booking."""

import shlex

import pytest
import yaml

from scheduler_svc.client import Client
from tests.guides.terminal import Terminal, blocks
from tests.servers.slurm import OTHER_USER, USER

pytestmark = pytest.mark.xdist_group("slurm")


def test_the_guide_leads_to_an_enforced_booking(slurm, tmp_path):
    connect, grants, book, job = (text for _, _, text in blocks("site/slurm.md"))
    with Terminal(tmp_path) as terminal, Client(terminal.url, "") as client:
        terminal.type(connect)
        site = yaml.safe_load((tmp_path / "site.yaml").read_text())
        for resource in site["resources"].values():
            resource |= yaml.safe_load(grants.replace("alice", USER))
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
        terminal.type(book)
        bookings = list(client.bookings())
        assert [each.enforcement for each in bookings] == ["enforced"] * 2

        command = shlex.split(job.replace("=NAME", f"={bookings[0].access['slurm_reservation']}"))
        assert sorted(slurm.run(*command, user=USER).stdout.split()) == ["n1", "n2"]
        assert "Access denied" in slurm.run(*command, user=OTHER_USER, check=False).stderr
