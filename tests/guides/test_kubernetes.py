"""docs/site/kubernetes.md, from a running cluster to a booked pod that has evicted an outsider."""

import os

import pytest
import yaml

from scheduler_svc.client import Client
from tests.backends.kubernetes.users import GPU, ONE_PER_NODE, run_outside
from tests.guides.terminal import Terminal, blocks
from tests.servers.programs import CHECKOUT, kubernetes_programs
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")


def test_the_guide_leads_to_an_enforced_booking(kubernetes, tmp_path):
    connect, grants, book = (text for _, _, text in blocks("site/kubernetes.md"))
    job = (CHECKOUT / "examples/job.yaml").read_text()
    kubernetes.add_node("g1", gpu=4)
    run_outside(kubernetes, "outsider", {GPU: 4}, "g1")
    admin = {
        "PATH": f"{kubernetes_programs()}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "KUBECONFIG": str(kubernetes.kubeconfig()),
    }

    with Terminal(tmp_path, **admin) as terminal, Client(terminal.url, "") as client:
        terminal.type(connect)
        site = yaml.safe_load((tmp_path / "site.yaml").read_text())
        site["resources"]["gpu"] |= yaml.safe_load(grants)
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
        terminal.type(book)
        (booking,) = until(lambda: [each for each in client.bookings() if each.enforcement == "enforced"])

        namespace = booking.access["namespace"]
        (tmp_path / "job.yaml").write_text(job.replace("NAME", namespace.removeprefix("sched-")))
        kubernetes.kubectl("create", "--filename", tmp_path / "job.yaml", user="alice")
        until(lambda: list(kubernetes.pods(namespace).values()) == ["g1"])
    assert kubernetes.pods("default") == {}
    assert yaml.safe_load(job)["spec"]["template"]["spec"]["affinity"] == ONE_PER_NODE
