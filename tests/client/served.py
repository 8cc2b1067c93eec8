"""The program as a process of its own, for the tests of the client and the command line."""

import os
import subprocess
import sys
from contextlib import contextmanager

from scheduler_svc.client import Client, Unreachable
from tests.servers import free_port
from tests.waiting import until

PROGRAM = [sys.executable, "-m", "scheduler_svc"]
GPU = {"instances": [{"id": "a100", "capacity": {"cpu": 64, "gpu": 8}, "access": {"ssh": "a100.example"}}]}


def clean_environment(**variables):
    return {
        name: value for name, value in os.environ.items() if not name.startswith("SCHEDULER_")
    } | variables


@contextmanager
def started(command, folder, **variables):
    """The process, and a function that gives its output so far."""
    log = folder / "output"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=clean_environment(**variables), stdout=output, stderr=subprocess.STDOUT
        )

    def so_far():
        assert process.poll() in (None, 0), log.read_text()
        return log.read_text()

    try:
        yield process, so_far
    finally:
        process.kill()
        process.wait()


@contextmanager
def serving(folder, *flags, port=None, store="sqlite::memory:", **variables):
    port = port or free_port()
    command = [*PROGRAM, "serve", "--port", str(port), "--store", store, *flags]
    with (
        started(command, folder, **variables) as (_, so_far),
        Client(f"http://127.0.0.1:{port}", "") as client,
    ):

        def answers():
            so_far()
            try:
                return list(client.peers())
            except Unreachable:
                return None

        until(answers, 90)
        yield client


def reset(client):
    """Leave one empty resource, `gpu`."""
    for scheduling in list(client.schedulings()):
        if scheduling.state in ("held", "confirmed", "preempted"):
            client.cancel(scheduling.scheduling_id)
    until(lambda: not list(client.bookings()))
    for quota in list(client.quotas()):
        client.delete_quota(quota.id)
    for partnership in list(client.partnerships()):
        client.delete_partnership(partnership.id)
    for window in list(client.maintenance_windows()):
        client.delete_maintenance(window.id)
    for workflow in list(client.workflows()):
        client.delete_workflow(workflow.id)
    for resource in list(client.resources()):
        client.delete_resource(resource.id)
    client.put_resource("gpu", GPU)
    return client
