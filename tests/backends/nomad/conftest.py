import asyncio
import json
from functools import partial

import httpx
import pytest

from scheduler_svc.backends.nomad import backend
from scheduler_svc.backends.nomad.client import Nomad


class Scripted:
    """A Nomad that lists the given jobs, and fails as it is told. If it `runs` jobs, they start at once."""

    def __init__(self):
        self.outage = httpx.ConnectError("")
        self.refusal = ""
        self.hangs = False
        self.runs = False
        self.forbids = lambda request: False
        self.jobs = []
        self.submitted = []
        self.nodes = []
        self.placed = {}  # by job: its node, if that is not n1

    async def __call__(self, request):
        if self.hangs:
            await asyncio.Event().wait()
        if isinstance(self.outage, Exception):
            raise self.outage
        if self.outage:
            return self.outage
        path = request.url.path
        if request.method == "GET" and not self.forbids(request):
            lists = {"/v1/jobs": self.jobs, "/v1/allocations": self._allocations(), "/v1/nodes": self.nodes}
            return httpx.Response(200, json=lists.get(path, []))
        if (request.method, path) == ("POST", "/v1/jobs"):
            self.submitted.append(json.loads(request.content)["Job"])
        if self.forbids(request):
            return httpx.Response(403, text="Permission denied")
        if not self.runs:
            return httpx.Response(500, text=self.refusal)
        if path == "/v1/jobs":
            job = self.submitted[-1]
            self.lose(job["ID"])
            self.jobs.append(job | {"Status": "running", "Stop": False, "CreateIndex": 1})
        elif request.method == "DELETE":
            self.lose(path.removeprefix("/v1/job/"))
        parsed = {"TaskGroups": [{"Tasks": [{"Name": "runner"}]}]}
        return httpx.Response(200, json=parsed if path == "/v1/jobs/parse" else {})

    def lose(self, job_id):
        self.jobs = [job for job in self.jobs if job["ID"] != job_id]

    def _allocations(self):
        running = {"CreateIndex": 2, "ClientStatus": "running", "DesiredStatus": "run"}
        nodes = {job["ID"]: self.placed.get(job["ID"], "n1") for job in self.jobs if self.runs}
        return [
            {"ID": job, "JobID": job, "NodeID": f"id-{node}", "NodeName": node, **running}
            for job, node in nodes.items()
        ]


@pytest.fixture
def nomad(monkeypatch):
    scripted = Scripted()
    monkeypatch.setattr(backend, "Nomad", partial(Nomad, transport=httpx.MockTransport(scripted)))
    return scripted
