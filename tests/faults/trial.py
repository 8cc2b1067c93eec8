"""One trial: load and faults, then rest, then the audit."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, cycle
from random import Random
from threading import Event

import httpx

from tests.faults.audit import audit, overbooked, span
from tests.faults.clients import HOUR, Client
from tests.faults.cluster import CAPACITY, HOLD_TTL_S, running_cluster
from tests.faults.mishaps import Mishaps
from tests.waiting import until

CLIENTS = 12
REST_WITHIN_S = HOLD_TTL_S + 45
# An audit of a service that did nothing would pass.
LEAST_PER_MINUTE = {"held": 60, "confirmed": 40, "cancelled": 15, "changed": 3}


@dataclass(frozen=True)
class Report:
    faults: Counter
    counts: Counter
    breaches: dict[str, list[str]]
    surprises: list[str]

    @property
    def failures(self):
        return [f"{kind}: {line}" for kind, lines in self.breaches.items() for line in lines] + self.surprises

    def __str__(self):
        audited = {kind: len(lines) for kind, lines in self.breaches.items()}
        audited["other failures"] = len(self.surprises)
        lines = []
        for title, figures in {"Faults": self.faults, "Load": self.counts, "Audit": audited}.items():
            lines += [title, *(f"{number:>7}  {name}" for name, number in figures.items())]
        return "\n".join([*lines, *self.failures[:20], "FAILED" if self.failures else "PASSED"])


def run_trial(folder, seconds, seed):
    with running_cluster(folder) as cluster:
        until(lambda: not any(cluster.stale_caches()), 30)
        numbers, origin = count(), (int(time.time()) // HOUR + 48) * HOUR
        clients = [Client(cluster.peers, numbers, origin, Random(f"{seed}/{n}")) for n in range(CLIENTS)]
        faults, glimpses = _strike(cluster, clients, seconds, seed)

        told = [each for client in clients for each in client.told]
        seen, stale = _at_rest(cluster, told)
        breaches = audit(told, seen)
        breaches["overbooked"] = sorted(set(breaches["overbooked"]).union(*glimpses))

        counts = Counter(dict(sorted(sum((client.counts for client in clients), Counter()).items())))
        counts["moved up"] = _moved_up(told, seen)
        counts["bookings audited at rest"] = len(seen.bookings)
        counts["planners audited under load"] = len(glimpses)
        surprises = [line for client in clients for line in client.surprises]
        surprises += [*stale, *_too_few(counts, seconds), *_tracebacks(cluster)]
        return Report(Counter(sorted(faults)), counts, breaches, surprises)


def _strike(cluster, clients, seconds, seed):
    """The faults that were caused, and what was overbooked at each look meanwhile."""
    stop = Event()
    on_peers, on_servers = (Mishaps(cluster, seconds, Random(f"{seed}/{on}"), stop) for on in "ps")
    with ThreadPoolExecutor(len(clients) + 3) as threads:
        try:
            load = [threads.submit(client.run, stop) for client in clients]
            watch = threads.submit(_watch, cluster, stop)
            for series in [threads.submit(on_peers.strike_peers), threads.submit(on_servers.strike_servers)]:
                series.result()
        finally:
            stop.set()
    for client in load:
        client.result()
    return on_peers.done + on_servers.done, watch.result()


def _watch(cluster, stop):
    """One page is a view of one moment, which several pages are not."""
    glimpses, processes = [], cycle(cluster.processes)
    while not stop.wait(0.5):
        with suppress(httpx.TransportError):
            response = next(processes).http.get("/v1/bookings", params={"limit": 1000}, timeout=1)
            if response.is_success:
                glimpses.append(list(overbooked(CAPACITY, response.json()["items"])))
    return glimpses


def _at_rest(cluster, told):
    """What the API shows once nothing changes or is amiss any more, or else when the time is up."""
    for process in cluster.processes:
        until(process.ready, REST_WITHIN_S)
    deadline, before = time.monotonic() + REST_WITHIN_S, None
    while True:
        seen, stale = cluster.look(), list(cluster.stale_caches())
        if time.monotonic() > deadline or (
            seen == before and not stale and not any(audit(told, seen).values())
        ):
            return seen, stale
        before = seen
        time.sleep(0.5)


def _moved_up(told, seen):
    promised = {each.scheduling_id: each.window for each in told if each.not_before is not None}
    confirmed = [each for each in seen.schedulings if each["state"] == "confirmed"]
    return sum(span(each) < promised.get(each["scheduling_id"], ()) for each in confirmed)


def _too_few(counts, seconds):
    for name, rate in LEAST_PER_MINUTE.items():
        if counts[name] < (least := max(1, rate * seconds // 60)):
            yield f"only {counts[name]} {name}, and {least} are needed for the audit to mean something"


def _tracebacks(cluster):
    for process in cluster.processes:
        if (found := process.log.find("Traceback")) >= 0:
            yield f"{process.peer_id} logged an exception:\n{process.log[found : found + 3000]}"
