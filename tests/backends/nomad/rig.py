"""The real Nomad, for the contract suite. Each thing that is wanted is the one worker of a provisioner."""

from contextlib import ExitStack
from itertools import count

import httpx

from scheduler_svc.backends.nomad import backend, client
from tests.backends.nomad.builders import plain_job, provisioner, runner
from tests.backends.rig import Rig

PLANTED = ("scheduler.lyon.worker.theirs.0", runner("theirs"), "scheduler.lyon.template.theirs")
READING_POSTS = ("/v1/validate/job", "/v1/jobs/parse")


class NomadRig(Rig):
    kind = "nomad"
    has_credentials = True

    def __init__(self, federation, request):
        super().__init__(federation, request)
        self._stack = ExitStack()
        self._nomad = self._stack.enter_context(request.getfixturevalue("nomad_servers").namespace())
        self._numbers = count()
        key = self._nomad.cluster.key.read_text().splitlines()[1]
        self.secrets = [self._nomad.settings["nomad_token"], key]
        request.getfixturevalue("monkeypatch").setattr(backend, "Nomad", self._connect)

    def _connect(self, settings):
        return client.Nomad(settings, _Wired(self.wire, verify=client._trust(settings)))

    async def start(self, peer_id):
        site = await self.federation.site(peer_id, **self._nomad.settings)
        await site.offer(cpu=8)
        return site

    async def want(self, site):
        path = f"/v1/provisioners/p{next(self._numbers)}"
        await site.put(path, **provisioner(cores_per_job=0.1, target_cores=0.1))
        return path

    async def drop(self, site, wanted):
        await site.call("DELETE", wanted, expect=204)

    def held(self, peer_id):
        jobs = self._nomad.jobs().items()
        ours = [name for name, job in jobs if job.get("Meta", {}).get("scheduler_peer") == peer_id]
        return {job["ID"]: (job["Stop"], job["TaskGroups"]) for job in map(self._job, ours)}

    def plant(self):
        for job_id in PLANTED:
            self._nomad.call("POST", "/v1/jobs", plain_job(job_id, ParameterizedJob={}))

    def foreign(self):
        return {job_id: self._job(job_id)["JobModifyIndex"] for job_id in PLANTED}

    def alter(self, name):
        job = self._job(name)
        job["TaskGroups"][0]["Tasks"][0]["Resources"]["MemoryMB"] += 1
        self._nomad.call("POST", "/v1/jobs", {"Job": job})

    def delete(self, name):
        self._nomad.call("DELETE", f"/v1/job/{name}", purge=True)

    async def is_at_rest(self, site):
        return all(each["stats"]["running_jobs"] == 1 for each in await site.items("/v1/provisioners"))

    async def close(self):
        await super().close()
        self._stack.close()

    def _job(self, name):
        return self._nomad.call("GET", f"/v1/job/{name}")


class _Wired(httpx.AsyncHTTPTransport):
    def __init__(self, wire, **options):
        super().__init__(**options)
        self._wire = wire

    async def handle_async_request(self, request):
        if not self._wire.carry(write=request.method != "GET" and request.url.path not in READING_POSTS):
            raise httpx.ConnectError(f"No route for {request.headers.raw}")
        return await super().handle_async_request(request)
