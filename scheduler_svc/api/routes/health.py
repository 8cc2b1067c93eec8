"""Probes, metrics, and the replica's identity and thread pool."""

from collections.abc import Iterator

from litestar import Response, get, put
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler_svc.api.hooks import Body, CurrentCaller, CurrentPeer, admin_only
from scheduler_svc.model.booking import BookingState
from scheduler_svc.model.caller import Identity
from scheduler_svc.model.codec import Input, Message
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.login import Login
from scheduler_svc.owner.bindings import count_by_enforcement
from scheduler_svc.peer import Peer
from scheduler_svc.pool import Pool
from scheduler_svc.settings import Workers


class Health(Message, frozen=True):
    """`failing` names the chores whose last run failed, and `listeners` while one is behind the log."""

    status: str
    peer_id: str
    failing: list[str] = []


@get("/healthz", opt={"public": True})
async def live(peer: CurrentPeer) -> Health:
    """The process is alive."""
    return Health("alive", peer.settings.peer_id)


@get("/readyz", opt={"public": True, "errors": [503]})
async def ready(peer: CurrentPeer) -> Health:
    """The store can be read and written, and the bus answers."""
    if peer.ledger.stopped.done():
        raise Unavailable(peer.ledger.stopped.result())
    if peer.ledger.damage:
        raise Unavailable(peer.ledger.damage.detail)
    if not peer.ledger.writable:
        raise Unavailable("The store cannot be written")
    if not peer.ledger.healthy:
        raise Unavailable("The store does not answer")
    if not peer.bus.connected:
        raise Unavailable("NATS is not connected")
    if peer.filling:
        raise Unavailable("The demo is still booking its samples")
    # These would fail on every replica alike, so taking this one out of service would only add to the harm.
    failing = [chore.name for chore in peer.chores if chore.name in peer.background.failing]
    return Health("ready", peer.settings.peer_id, failing + ["listeners"] * bool(peer.ledger.behind))


@get("/metrics", media_type="text/plain")
async def get_metrics(peer: CurrentPeer) -> Response[bytes]:
    """This replica's metrics, for Prometheus."""
    return Response(generate_latest(_Metrics(peer)), media_type="text/plain; version=0.0.4")


@get("/v1/me")
async def get_identity(peer: CurrentPeer, caller: CurrentCaller) -> Identity:
    """Who the caller is to this peer."""
    return Identity(
        peer_id=peer.settings.peer_id,
        project=caller.project,
        projects=list(caller.roles),
        roles=caller.roles,
        user=caller.user,
        email=caller.email,
        role=caller.role,
        authenticated=peer.authenticator.required,
        nomad=bool(peer.settings.nomad),
    )


@get("/v1/login", opt={"public": True, "errors": [503]})
async def get_login(peer: CurrentPeer) -> Login:
    """Where people sign in to this peer."""
    return await peer.authenticator.login()


class PoolSize(Input, frozen=True):
    workers: Workers


class PoolView(Message, frozen=True):
    """`checks` are the heavy ones that run or wait. Past `workers` + `queue` of them, the next gets 503."""

    workers: int
    queue: int
    checks: int


@get("/v1/pool", guards=[admin_only])
async def get_pool(peer: CurrentPeer) -> PoolView:
    """This replica's threads for heavy checks."""
    return _pool_view(peer.pool)


@put("/v1/pool", guards=[admin_only])
async def resize_pool(peer: CurrentPeer, data: Body[PoolSize]) -> PoolView:
    """Change their number, until this replica restarts."""
    peer.pool.resize(data.workers)
    return _pool_view(peer.pool)


def _pool_view(pool: Pool) -> PoolView:
    return PoolView(pool.workers, pool.queue, pool.checks)


class _Metrics(Collector):
    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def collect(self) -> list[Metric]:
        process = ProcessCollector(registry=None)
        return [
            *_replica_metrics(self._peer),
            *_chore_metrics(self._peer),
            *_backend_metrics(self._peer),
            *self._peer.latencies.collect(),
            *process.collect(),
        ]


def _replica_metrics(peer: Peer) -> Iterator[Metric]:
    ledger, cache = peer.ledger, peer.cache
    state = ledger.state
    overdue = state.due(state.owned, ledger.now()).values()
    gauges = {
        "store_up": ("Whether the store can be read and written.", ledger.healthy and ledger.writable),
        "listeners_behind": ("Views of the log, such as the timeline, that have failed.", len(ledger.behind)),
        "bus_up": ("Whether NATS is connected.", peer.bus.connected),
        "leader": ("Whether this replica does the once-per-peer work.", peer.lease.held),
        "clock_offset_seconds": (
            "A jump of the system clock that is not followed yet.",
            ledger.clock.offset_s,
        ),
        "recovering": ("Whether it sells nothing, as it compares after a restore.", state.recovering),
        "ledger_seq": ("The last entry of the log.", ledger.seq),
        "holds": ("Open holds that this peer coordinates.", state.holds.total()),
        "schedulings": ("Schedulings in memory.", len(state.schedulings)),
        "bookings": ("Bookings in this peer's planner.", len(cache.planner(ledger.peer_id).bookings)),
        "bookings_in_doubt": (
            "Prepared bookings whose coordinator is overdue with its decision.",
            sum(len(owned.having(BookingState.PREPARED)) for owned in overdue),
        ),
        "events_undelivered": ("Events that have not yet reached NATS and the history.", len(state.events)),
        "requests_under_way": ("Requests that are being answered.", peer.throttle.requests),
        "heavy_checks": ("Heavy checks that run or wait.", peer.pool.checks),
        "streams": ("Open streams and waiting requests.", peer.throttle.streams.total()),
        **{
            name: ("Whether Nomad answers." if name == "nomad_up" else "A sum over this peer's jobs.", value)
            for name, value in peer.nomad.gauges().items()
        },
    }
    for name, (meaning, value) in gauges.items():
        yield GaugeMetricFamily(f"scheduler_{name}", meaning, value)
    jumps = ledger.clock.jumps + peer.wind_back.count
    yield CounterMetricFamily("scheduler_clock_jumps", "Seen in the system clock, or in the log.", jumps)
    yield CounterMetricFamily("scheduler_cache_resyncs", "Planner snapshots fetched.", cache.resyncs)

    age = GaugeMetricFamily("scheduler_cache_age_seconds", "Since a peer was last heard.", labels=["peer"])
    fresh = GaugeMetricFamily("scheduler_cache_fresh", "Whether a peer's planner is used.", labels=["peer"])
    disputed = GaugeMetricFamily(
        "scheduler_peer_warning", "Whether `/v1/peers` warns of it.", labels=["peer"]
    )
    for view in map(cache.view, list(cache.peers)):
        age.add_metric([view.peer_id], view.age_s)
        fresh.add_metric([view.peer_id], view.fresh)
        disputed.add_metric([view.peer_id], bool(view.warning))
    yield from (age, fresh, disputed)


def _backend_metrics(peer: Peer) -> Iterator[Metric]:
    up = GaugeMetricFamily("scheduler_backend_up", "Whether a back end answers.", labels=["kind"])
    for each in peer.backends.reconcilers:
        if each.backend.in_use:
            up.add_metric([each.backend.kind], each.reachable)
    meaning = "Confirmed bookings on a back end that are not over."
    bookings = GaugeMetricFamily("scheduler_backend_bookings", meaning, labels=["kind", "enforcement"])
    for labels, count in count_by_enforcement(peer.ledger.state, peer.ledger.now()).items():
        bookings.add_metric(labels, count)
    yield from (up, bookings)


def _chore_metrics(peer: Peer) -> Iterator[Metric]:
    background, names, by = peer.background, [chore.name for chore in peer.chores], ["chore"]
    failures = CounterMetricFamily("scheduler_chore_failures", "Background work that failed.", labels=by)
    for name in dict.fromkeys([*names, *background.failures]):
        failures.add_metric([name], background.failures[name])
    age = GaugeMetricFamily("scheduler_chore_success_age_seconds", "Since a chore succeeded.", labels=by)
    for name in names:
        age.add_metric([name], background.since_success_s(name))
    yield from (failures, age)
