"""Definitions for tests, and ways to watch them take effect."""

import inspect
import os

from tests.waiting import eventually

SLEEP = {"command": "/bin/sleep", "args": ["600"]}
PATIENCE_S = 60
URL = "http://127.0.0.1:4646"  # never reached: every test that calls it has its own transport
DASK, PYTHON = "/v1/provisioners/dask", "/v1/environments/python"
TEMPLATE = "scheduler.lyon.template.python"


def provisioner(**fields):
    sizes = {"cores_per_job": 0.5, "memory_per_job": "16Mi", "max_cores": 2, "max_jobs": 4}
    return {"driver": "raw_exec", "config": SLEEP, **sizes, **fields}


def environment(pool_size=1, **fields):
    sizes = {"cpu": 0.1, "memory": "16Mi", "prewarming_pool_size": pool_size}
    return {"driver": "raw_exec", "config": SLEEP, **sizes, **fields}


def worker(slot):
    return f"scheduler.lyon.worker.dask.{slot}"


def runner(runner_id):
    return f"scheduler.lyon.runner.{runner_id}"


def plain_job(job_id, **fields):
    task = {"Name": "t", "Driver": "raw_exec", "Config": SLEEP, "Resources": {"CPU": 10, "MemoryMB": 16}}
    return {"Job": {"ID": job_id, "Type": "batch", "TaskGroups": [{"Name": "g", "Tasks": [task]}], **fields}}


class Tasks:
    """Tasks that each leave a file named by their process id, so that a test sees what really runs."""

    def __init__(self, folder):
        self.folder = folder / "tasks"
        self.folder.mkdir()
        script = f'echo "$ORCHESTRATOR_URL $WORKER_CORES" > {self.folder}/$$; exec sleep 600'
        self.config = {"command": "/bin/sh", "args": ["-c", script]}

    def started(self):
        return {int(file.name): file.read_text().strip() for file in self.folder.iterdir()}

    def alive(self):
        return {pid for pid in self.started() if _runs(pid)}


def _runs(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def working_until(site, condition):
    """Run the chores until the condition holds. The clock stands still."""

    async def holds():
        await site.federation.work()
        value = condition()
        if not (value := await value if inspect.isawaitable(value) else value):
            await site.peer.ledger.changed(within_s=0.1)  # rounds without a pause would starve the agents
        return value

    return await eventually(holds, PATIENCE_S)


async def stats_reach(site, name="dask", **wanted):
    async def reached():
        stats = (await site.call("GET", f"/v1/provisioners/{name}"))["stats"]
        return wanted.items() <= stats.items() and stats

    return await working_until(site, reached)


async def runners_reach(site, name="python", *, idle, starting=0, used=0):
    async def reached():
        view = await site.call("GET", f"/v1/environments/{name}")
        counts = view["idle_runners"], view["starting_runners"], view["used_runners"]
        return counts == (idle, starting, used) and view

    return await working_until(site, reached)


async def claim(site, name="python", *, expect=201, headers=None, **fields):
    return await site.call(
        "POST", "/v1/runners", {"environment": name, **fields}, expect=expect, headers=headers
    )
