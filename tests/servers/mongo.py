"""MongoDB, standalone or as a replica set."""

from contextlib import contextmanager
from uuid import uuid4

from pymongo import MongoClient

from tests.servers.process import START_TIMEOUT_S, Node, Servers, free_port, running
from tests.servers.programs import mongod
from tests.waiting import until

REPLICA_SET = "test"
NO_DIAGNOSTICS = ("--setParameter", "diagnosticDataCollectionEnabled=false")  # it samples every second
FAIL_POINTS = ("--setParameter", "enableTestCommands=1")


class Mongo(Servers):
    def fresh_url(self):
        """The URL of a database that nothing has used."""
        return f"{self.url}/test_{uuid4().hex}"

    def primary(self):
        """The node that takes writes, once there is one."""
        return until(lambda: next(filter(_takes_writes, self.nodes), None), START_TIMEOUT_S)

    @contextmanager
    def journal_paused(self):
        """Writes go no further than memory. The server must have been started with `FAIL_POINTS`."""
        point = "pauseJournalFlusherBeforeFlush"
        with MongoClient(self.primary().url, directConnection=True) as client:
            entered = client.admin.command("configureFailPoint", point, mode="alwaysOn")["count"]
            client.admin.command("waitForFailPoint", point, timesEntered=entered + 1, maxTimeMS=30_000)
            yield
            client.admin.command("configureFailPoint", point, mode="off")


@contextmanager
def mongo_standalone(options=()):
    with running(1, lambda _, folder: _node(folder, *options)) as nodes:
        yield Mongo(nodes[0].url, nodes)


@contextmanager
def mongo_replica_set(count=1, options=()):
    with running(count, lambda _, folder: _node(folder, "--replSet", REPLICA_SET, *options)) as nodes:
        hosts = [f"127.0.0.1:{node.port}" for node in nodes]
        config = {
            "_id": REPLICA_SET,
            "members": [{"_id": index, "host": host} for index, host in enumerate(hosts)],
            "settings": {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500},
        }
        with MongoClient(nodes[0].url, directConnection=True) as client:
            client.admin.command("replSetInitiate", config)
        servers = Mongo(f"mongodb://{','.join(hosts)}", nodes)
        servers.primary()
        # A new primary takes a moment more to commit on a majority.
        with MongoClient(servers.url, replicaSet=REPLICA_SET, w="majority") as client:
            client.ready.ready.insert_one({})
        yield servers


def _node(folder, *options):
    port = free_port()
    command = [mongod(), "--bind_ip", "127.0.0.1", "--port", str(port), "--dbpath", folder, "--nounixsocket"]
    command += ["--wiredTigerCacheSizeGB", "0.25", "--quiet", *NO_DIAGNOSTICS, *options]
    url = f"mongodb://127.0.0.1:{port}"
    return Node(command, port=port, url=url, folder=folder, ready_text="Waiting for connections")


def _takes_writes(node):
    if node.process.poll() is not None:
        return False
    with MongoClient(node.url, directConnection=True) as client:
        return client.admin.command("hello")["isWritablePrimary"]
