"""The state of a replica, as metrics."""

from collections.abc import Iterator

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from scheduler_svc.model.booking import BookingState
from scheduler_svc.peer import Peer


def readings(peer: Peer) -> Iterator[Metric]:
    ledger, cache = peer.ledger, peer.cache
    state = ledger.state
    overdue = state.due(state.owned, ledger.now()).values()
    gauges = {
        "store_up": ("Whether the store answers.", ledger.healthy),
        "bus_up": ("Whether NATS is connected.", peer.bus.connected),
        "leader": ("Whether this replica does the once-per-peer work.", peer.lease.held),
        "ledger_seq": ("The last entry of the log.", ledger.seq),
        "holds": ("Open holds that this peer coordinates.", state.holds.total()),
        "schedulings": ("Schedulings in memory.", len(state.schedulings)),
        "bookings": ("Bookings in this peer's planner.", len(cache.planner(ledger.peer_id).bookings)),
        "bookings_in_doubt": (
            "Prepared bookings whose coordinator is overdue with its decision.",
            sum(len(share.having(BookingState.PREPARED)) for share in overdue),
        ),
        "events_undelivered": ("Events that have not yet reached NATS and the history.", len(state.events)),
        "requests_under_way": ("Requests that are being answered.", peer.throttle.requests),
        "heavy_checks": ("Heavy checks that run or wait.", peer.pool.checks),
        "streams": ("Open streams and waiting requests.", peer.throttle.streams.total()),
        **{name.removeprefix("scheduler_"): ("Nomad.", value) for name, value in peer.nomad.gauges().items()},
    }
    for name, (meaning, value) in gauges.items():
        yield GaugeMetricFamily(f"scheduler_{name}", meaning, value)
    yield CounterMetricFamily("scheduler_cache_resyncs", "Planner snapshots fetched.", cache.resyncs)

    age = GaugeMetricFamily("scheduler_cache_age_seconds", "Since a peer was last heard.", labels=["peer"])
    fresh = GaugeMetricFamily("scheduler_cache_fresh", "Whether a peer's planner is used.", labels=["peer"])
    for view in map(cache.view, list(cache.peers)):
        age.add_metric([view.peer_id], view.age_s)
        fresh.add_metric([view.peer_id], view.fresh)
    yield from (age, fresh)
