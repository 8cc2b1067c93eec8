import json
import time

import pytest

from scheduler_svc.backends.slurm.commands import Commands
from scheduler_svc.backends.slurm.resources import resources_of
from scheduler_svc.backends.slurm.state import read_setup
from scheduler_svc.model.codec import encode
from tests.servers.slurm import OTHER_USER, USER

GRANTS = {"peer:lyon": {"users": [USER]}, "peers": {"users": [OTHER_USER]}}


@pytest.fixture
async def federation(federation):
    """Slurm keeps real time."""
    federation.clock = time.time
    return federation


@pytest.fixture
async def lyon(slurm, federation):
    """It offers `main` and `gpu`, as they are imported."""
    site = await federation.site("lyon", slurm=True, asap_buffer_s=0)
    resources, _ = resources_of(await read_setup(Commands()), [])
    for key, resource in resources.items():
        body = json.loads(encode(resource)) | {"backend": {"kind": "slurm", "grants": GRANTS}}
        await site.put(f"/v1/resources/{key}", **body)
    await federation.work()
    return site
