"""Which reservation a booking needs on this version of Slurm, and whether the one that is there will do.

From Slurm 23.11, each node gets the core count of the one that needs most. Counted GPUs take at least a core
on each socket. A booking with no end is reserved until 2100. The partition is the first that has all the
nodes, in the order of the import.
"""

from datetime import UTC, datetime

from msgspec import Struct

from scheduler_svc.backends.enforcement.cluster import Rejected, Reservation
from scheduler_svc.backends.interface import Facts
from scheduler_svc.backends.slurm.state import Node, Setup, SlurmReservation
from scheduler_svc.model.ranges import compress
from scheduler_svc.model.time import FOREVER

OPEN_END = int(datetime(2100, 1, 1, tzinfo=UTC).timestamp())  # Slurm's own "infinite" lasts for a year
CLOCK_SLACK_S = 5
EVEN_CORES_FROM = (23, 11)  # from which a reservation has the same count on each node, or all of each
GPU_COUNTS_FROM = (25, 11, 2)  # earlier versions let other jobs take reserved GPUs

_HARMLESS_FLAGS = {"SPEC_NODES", "IGNORE_JOBS"}


class Layout(Struct, frozen=True, kw_only=True):
    """A reservation in Slurm's terms."""

    start: int
    end: int
    cores: dict[str, int]  # by node, in Slurm's order
    gpus: int = 0  # on each node
    users: frozenset[str]
    accounts: frozenset[str]

    def is_whole(self, setup: Setup) -> bool:
        return all(count >= setup.nodes[node].cores for node, count in self.cores.items())

    def has_begun(self, now: int) -> bool:
        return self.start <= now


def layout_of(reservation: Reservation, setup: Setup) -> Layout:
    """It may hold more than was booked: cores are whole, and so are nodes whose GPUs cannot be counted."""
    if unknown := reservation.nodes.keys() - setup.nodes.keys():
        raise Rejected(f"It has no node {compress(unknown)}", of_nodes=True)
    nodes = [setup.nodes[name] for name in sorted(reservation.nodes, key=setup.places.__getitem__)]
    gpus = max(amounts.get("gpu", 0) for amounts in reservation.nodes.values())
    if not all(_counts_gpus(node, setup) and node.gpu_types == nodes[0].gpu_types for node in nodes):
        gpus = 0

    def needed(node: Node) -> int:
        booked = reservation.nodes[node.name]
        if not setup.shares_nodes or (booked.get("gpu") and not gpus):
            return node.cores
        # Slurm adds a core on each socket to reserved GPUs.
        least = min(node.sockets, node.cores) if gpus else 1
        return max(least, -(-booked.get("cpu", 0) // (1000 * node.threads)))

    cores = {node.name: needed(node) for node in nodes}
    if setup.is_at_least(*EVEN_CORES_FROM):
        most = max(cores.values())
        is_even = all(most < node.cores and gpus <= node.amounts["gpu"] for node in nodes)
        cores = {node.name: most if is_even else max(node.cores, cores[node.name]) for node in nodes}
        gpus *= is_even  # with all its cores, a node's GPUs are out of others' reach
    return Layout(
        start=reservation.start,
        end=OPEN_END if reservation.end >= FOREVER else reservation.end,
        cores=cores,
        gpus=gpus,
        users=frozenset(reservation.grant.users),
        accounts=frozenset(map(str.lower, reservation.grant.accounts)),  # as accounting keeps them
    )


def layout_as_held(held: SlurmReservation, setup: Setup) -> Layout:
    """Where Slurm does not say how the cores are spread, they are taken to be spread evenly."""
    known = sorted(setup.nodes.keys() & held.nodes, key=setup.places.__getitem__)
    every = {name: setup.nodes[name].cores for name in known}
    if held.core_ids:
        cores = {name: len(held.core_ids[name]) if name in held.core_ids else every[name] for name in known}
    elif held.core_count >= sum(every.values()):
        cores = every
    else:
        cores = {name: min(every[name], -(-held.core_count // len(known))) for name in known}
    return Layout(
        start=held.start,
        end=held.end,
        cores=cores,
        gpus=-(-held.gpus // len(known)) if known else 0,
        users=held.users,
        accounts=held.accounts,
    )


def fixed_difference(held: SlurmReservation, wanted: Layout, setup: Setup, now: int) -> str | None:
    """How it differs in what Slurm cannot update."""
    if set(held.nodes) != wanted.cores.keys():
        return "its nodes differ"
    if held.gpus != wanted.gpus * len(wanted.cores) and not wanted.is_whole(setup):
        return "its GPUs differ"
    if not _has_cores(held, wanted, setup):
        return "its cores differ"
    if held.flags - _HARMLESS_FLAGS or held.groups:
        return "it has flags or groups"
    if held.end <= now:
        return "it has ended"
    if held.start <= now and not wanted.has_begun(now):
        return "it has begun"
    return None


def difference(held: SlurmReservation, wanted: Layout, setup: Setup, now: int) -> str | None:
    if fixed := fixed_difference(held, wanted, setup, now):
        return fixed
    if held.end != wanted.end or not has_start(held, wanted, now):
        return "its times differ"
    if (held.users, held.accounts) != (wanted.users, wanted.accounts):
        return "its users or accounts differ"
    return None


def has_start(held: SlurmReservation, wanted: Layout, now: int) -> bool:
    """A reservation cannot begin in the past, so any past start is as good as another."""
    return held.start <= now + CLOCK_SLACK_S if wanted.has_begun(now) else held.start == wanted.start


def size_arguments(layout: Layout, setup: Setup) -> list[str]:
    """Without a core count, Slurm would put a reservation on top of one that has some of a node's cores."""
    counts = list(layout.cores.values())
    if not setup.shares_nodes:
        return []
    if not setup.is_at_least(*EVEN_CORES_FROM):
        return [f"CoreCnt={','.join(map(str, counts))}"]
    if layout.is_whole(setup):
        return [f"CoreCnt={sum(counts)}"]
    types = setup.nodes[next(iter(layout.cores))].gpu_types
    gpus = f",gres/gpu:{types[0]}={layout.gpus}" if layout.gpus else ""
    return [f"TRESPerNode=cpu={counts[0]}{gpus}"]  # here, `cpu` counts cores


def facts_of(setup: Setup) -> Facts:
    cannot = ["Memory cannot be reserved: on a shared node, other jobs may take what was booked."]
    whole = [
        node.name for node in setup.nodes.values() if node.amounts["gpu"] and not _counts_gpus(node, setup)
    ]
    if not setup.shares_nodes:
        cannot.append("With select/linear, cores cannot be reserved, so each booking takes whole nodes.")
    elif whole and not setup.is_at_least(*GPU_COUNTS_FROM):
        cannot.append("Before 25.11.2, GPUs cannot be reserved, so a booking of GPUs takes its nodes whole.")
    elif whole:
        cannot.append(
            f"A booking of GPUs takes {compress(whole)} whole, as they can be reserved only on a node"
            " that has one type, which AccountingStorageTRES names."
        )
    if any(node.amounts["gpu"] for node in setup.nodes.values()):
        cannot.append("A booking's jobs may use GPUs of its nodes that nobody has reserved.")
    return Facts(version=setup.version, not_enforced=cannot)


def _counts_gpus(node: Node, setup: Setup) -> bool:
    """A count without the type would not keep off jobs that ask for the type."""
    is_tracked = len(node.gpu_types) == 1 and f"gres/gpu:{node.gpu_types[0]}" in setup.tracked
    return is_tracked and setup.shares_nodes and setup.is_at_least(*GPU_COUNTS_FROM)


def _has_cores(held: SlurmReservation, wanted: Layout, setup: Setup) -> bool:
    if wanted.is_whole(setup) or not held.core_ids:
        total = sum(wanted.cores.values())
        return held.core_count >= total if wanted.is_whole(setup) else held.core_count == total
    # With GPUs, Slurm may round the count up to the same on each socket.
    return all(
        0 <= count - wanted.cores[node] < (setup.nodes[node].sockets if wanted.gpus else 1)
        for node, count in layout_as_held(held, setup).cores.items()
    )
