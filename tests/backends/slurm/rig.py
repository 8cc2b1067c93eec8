"""The contract suite's rig for Slurm."""

import re
import time
from datetime import datetime, timedelta

from scheduler_svc.backends.slurm.cluster import SlurmCluster
from scheduler_svc.backends.slurm.commands import Commands
from scheduler_svc.model.backend import BackendKind
from tests.backends.rig import Rig
from tests.servers.slurm import OTHER_USER, USER
from tests.sites import at

PLANTED = "scheduler.lyon"
DEFINING = ("StartTime", "EndTime", "Nodes", "CoreCnt", "Users", "Accounts")


class WiredCommands(Commands):
    """Slurm keeps real time, so it is given all times `shift_s` later than the service means them."""

    def __init__(self, wire, shift_s=0):
        self._wire = wire
        self._shift_s = shift_s

    async def run(self, program, *arguments):
        if not self._wire.carry(write=program != "squeue" and "show" not in arguments):
            return "", "Unable to contact slurm controller (connect failure)"
        output, complaint = await super().run(program, *map(self._later, arguments))
        earlier = re.sub(r"(?<=Time=)\d{10}\b", lambda found: str(int(found[0]) - self._shift_s), output)
        return earlier, complaint

    def _later(self, argument):
        key, _, value = argument.partition("=")
        if key not in ("StartTime", "EndTime"):
            return argument
        return f"{key}={(datetime.fromisoformat(value) + timedelta(seconds=self._shift_s)).isoformat()}"


def connect(site, commands):
    site.peer.backends.enforcers[BackendKind.SLURM].cluster = SlurmCluster(site.id, commands)


class SlurmRig(Rig):
    kind = "slurm"

    def __init__(self, federation, request):
        super().__init__(federation, request)
        self._slurm = request.getfixturevalue("slurm")
        self._commands = WiredCommands(self.wire, int(time.time() - at("00:00").timestamp()))

    async def start(self, peer_id):
        site = await self.federation.site(peer_id)
        connect(site, self._commands)
        grants = {f"peer:{peer_id}": {"users": [USER]}}
        await site.offer(instances=["n1"], cpu=4, backend={"kind": "slurm", "grants": grants})
        return site

    async def restart(self, site):
        await site.restart()
        connect(site, self._commands)

    def held(self, peer_id):
        listed = self._slurm.reservations().items()
        ours = ((name, each) for name, each in listed if name.startswith(f"scheduler.{peer_id}."))
        return {name: [each[field] for field in DEFINING] for name, each in ours}

    def plant(self):
        what = f"ReservationName={PLANTED}", "Nodes=n1", "CoreCnt=1", "StartTime=now+3600", "Duration=1-0"
        self._slurm.run("scontrol", "create", "reservation", *what, f"Users={USER}")

    def foreign(self):
        return [self._slurm.reservations()[PLANTED][field] for field in DEFINING]

    def alter(self, name):
        self._slurm.run("scontrol", "update", f"ReservationName={name}", f"Users={OTHER_USER}", "Duration=5")

    def delete(self, name):
        self._slurm.run("scontrol", "delete", f"ReservationName={name}")
