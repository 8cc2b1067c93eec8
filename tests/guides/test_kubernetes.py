"""docs/kubernetes.md, from a running cluster to a booked pod that has evicted an outsider."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.backends.kubernetes.users import GPU, ONE_PER_NODE, run_outside
from tests.client.served import clean_environment, serving
from tests.guides.pages import DOCS
from tests.servers.programs import CHECKOUT, kubernetes_programs
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")


def examples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / "kubernetes.md").read_text("utf-8"), re.M | re.S)


def test_the_guide_leads_to_an_enforced_booking(kubernetes, tmp_path):
    install, make_kubeconfig, serve, import_nodes, book = examples("sh")
    grants, job, affinity = examples("yaml")
    kubernetes.add_node("g1", gpu=4)
    run_outside(kubernetes, "outsider", {GPU: 4}, "g1")
    (tmp_path / "deploy").symlink_to(CHECKOUT / "deploy")
    path = f"{kubernetes_programs()}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    admin = clean_environment(PATH=path, HOME=str(tmp_path), KUBECONFIG=str(kubernetes.kubeconfig()))

    def shell(lines):
        done = subprocess.run(["bash", "-ec", lines], cwd=tmp_path, env=admin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    shell(install)
    shell(make_kubeconfig)
    with serving(tmp_path, *shlex.split(serve)[2:]) as client:
        admin["SCHEDULER_URL"] = client.url
        shell(import_nodes)
        site = yaml.safe_load((tmp_path / "site.yaml").read_text())
        site["resources"]["gpu"] |= yaml.safe_load(grants)
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
        shell(book)
        (booking,) = until(lambda: [each for each in client.bookings() if each.enforcement == "enforced"])

        namespace = booking.access["namespace"]
        (tmp_path / "job.yaml").write_text(job.replace("NAME", namespace.removeprefix("sched-")))
        kubernetes.kubectl("create", "--filename", tmp_path / "job.yaml", user="alice")
        until(lambda: list(kubernetes.pods(namespace).values()) == ["g1"])
    assert kubernetes.pods("default") == {}
    assert yaml.safe_load(affinity) == {"affinity": ONE_PER_NODE}
