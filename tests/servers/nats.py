"""NATS, as one server or a cluster."""

import json
import socket
from contextlib import contextmanager

from tests.servers.process import START_TIMEOUT_S, Node, Servers, free_port, running
from tests.servers.programs import nats_server
from tests.waiting import until


@contextmanager
def nats_cluster(count=1, config="", advertise=None):
    """`config` is added to each node's configuration file. `.url` has commas between the nodes.

    `advertise(port)` gives the port that a node tells its clients to use in place of its own.
    """
    routes = [f"127.0.0.1:{free_port()}" for _ in range(count)]

    def make_node(index, folder):
        port = free_port()
        lines = [f'listen: "127.0.0.1:{port}"', config]
        if advertise:
            lines.append(f'client_advertise: "127.0.0.1:{advertise(port)}"')
        if count > 1:
            others = json.dumps([f"nats://{route}" for route in routes if route != routes[index]])
            lines.append(f'cluster {{ name: "test", listen: "{routes[index]}", routes: {others} }}')
        (folder / "nats.conf").write_text("\n".join(lines))
        command = [nats_server(), "--config", folder / "nats.conf"]
        url = f"nats://127.0.0.1:{port}"
        return Node(command, port=port, url=url, folder=folder, ready_text="Server is ready")

    with running(count, make_node) as nodes:
        if count > 1:
            until(lambda: all(_cluster_size(node) == count for node in nodes), START_TIMEOUT_S)
        yield Servers(",".join(node.url for node in nodes), nodes)


def _cluster_size(node):
    with socket.create_connection(("127.0.0.1", node.port), timeout=10) as link, link.makefile() as lines:
        return len(json.loads(lines.readline().removeprefix("INFO")).get("connect_urls", []))
