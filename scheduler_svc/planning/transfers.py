"""How long a step's output takes to reach another peer. These are estimates, and book nothing."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from scheduler_svc.model.check import Transfer
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.time import to_time
from scheduler_svc.planning.graph import Graph

Bandwidths = Mapping[str, int]  # bytes a second, of the peers that publish one


def transfer_s(size: int, source: str, target: str, bandwidths: Bandwidths) -> int:
    """Where one peer's bandwidth is unknown, the other's decides. With neither, it takes no time."""
    if not size or source == target:
        return 0
    known = [bandwidths[peer] for peer in (source, target) if peer in bandwidths]
    return -(-size // min(known)) if known else 0


def with_lags(graph: Graph, bandwidths: Bandwidths) -> Graph:
    """For a rigid plan, in which every step has its peer already."""
    peers = [peer_of(step.target.resource) for step in graph.steps]
    lags = {
        (index, each): lag
        for index, step in enumerate(graph.steps)
        for each in graph.successors[index]
        if (lag := transfer_s(step.output, peers[index], peers[each], bandwidths))
    }
    return structs.replace(graph, lags=lags)


def transfers(
    graph: Graph, peers: Sequence[str], ends: Sequence[int], bandwidths: Bandwidths
) -> tuple[list[Transfer], list[str]]:
    """Given each step's peer and end: one for each other peer that reads its output, and the warnings."""
    found = [
        Transfer(
            step=step.name,
            source=peers[index],
            target=target,
            bytes=step.output,
            start=to_time(ends[index]),
            end=to_time(ends[index] + transfer_s(step.output, peers[index], target, bandwidths)),
        )
        for index, step in enumerate(graph.steps)
        if step.output
        for target in dict.fromkeys(peers[each] for each in graph.successors[index])
        if target != peers[index]
    ]
    silent = sorted({peer for each in found for peer in (each.source, each.target)} - bandwidths.keys())
    return found, [
        f"The `bandwidth` of {peer} is unknown, so it is taken to delay no transfer" for peer in silent
    ]
