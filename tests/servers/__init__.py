"""Real MongoDB and NATS servers on loopback. `python -m tests.servers` fetches the programs."""

from tests.servers.mongo import mongo_replica_set, mongo_standalone
from tests.servers.nats import nats_cluster
from tests.servers.process import free_port, three_free_ports

__all__ = ["free_port", "mongo_replica_set", "mongo_standalone", "nats_cluster", "three_free_ports"]
