"""Who comes during a storm. The usual mix has everything, and each other makes one rare meeting common."""

from msgspec import Struct, field

from tests.simulation.sites import H100

SELECTORS = (
    {},
    {"where": H100},
    {"nodes": 2},
    {"nodes": 3},
    {"nodes": 2, "where": H100},
    {"nodes": 2, "same": "rack"},
    {"copies": 3},
    {"copies": 2, "same": "rack"},
)
TERMS = ("plain", "window", "asap", "waits", "waits in a window", "preempts", "preempts on a", "series")
ACTIONS = {"close": 4, "reopen": 1, "evict": 4, "resize": 2, "set_quota": 1, "lift_quota": 0.5}


class Mix(Struct, frozen=True, kw_only=True):
    """A seed draws from each tuple, so what is listed twice comes twice as often."""

    flexible: float = 0.25  # of the requests
    priced: float = 0.6  # of the seeds
    rationed: float = 0.4  # of the seeds: they begin with a quota
    bad_days: float = 0  # of the seeds
    faults: dict | None = None  # their rates, where the seed does not choose them
    mishaps: tuple | None = None  # those that all happen, where the seed does not choose them
    rush_s: float | None = None  # within which all users come
    leads_s: tuple = (0, 0, 40, 400)  # how far ahead people book
    favourites: tuple = ("big", "small", "small")  # resources, each on some peer
    strays: int = 2  # how many picks of a resource are anywhere, for two of each favourite
    steps: tuple = (1, 2, 2, 3)  # of a rigid workflow
    selectors: tuple = SELECTORS
    terms: tuple = TERMS
    confirming: int = 8  # the weight of a confirmation as the first act, against 2 for the others
    cancelling: int = 2  # the weight of a cancellation as a later act, against 9
    pauses_s: tuple = (0, 0.05, 1, 6)  # the longest before a user's next act
    resizing: float = 0.5  # of the changes
    acts: int = 3  # of operators
    deals: int = 3  # changes to tariffs, partnerships and budgets
    actions: dict = field(default_factory=ACTIONS.copy)
    meddling: float = 0.2  # the chance that somebody acts on a booking just as it is prepared


def _narrow(**fields):
    """Rigid bookings that lie well ahead, on the favourites alone, with no prices and few operators."""
    usual = {"flexible": 0, "priced": 0, "rationed": 0, "leads_s": (400,), "strays": 0, "meddling": 0}
    return Mix(**usual | {"acts": 0, "steps": (1,)} | fields)


MIXES = {
    "usual": Mix(bad_days=0.5),
    "pipelines": Mix(
        flexible=0.7,
        rationed=0.2,
        leads_s=(0, 0, 40),
        terms=("preempts", "preempts on a"),
        actions={"close_over_a_step": 4, "close": 1, "reopen": 1, "resize": 0.5},
    ),
    "closures": _narrow(flexible=1, acts=6, actions={"close_over_a_step": 1}, faults={}),
    "claims": _narrow(favourites=("small",), terms=("plain", "preempts"), confirming=2, faults={}),
    "labels": _narrow(
        favourites=("big",),
        selectors=({"where": H100}, {"nodes": 2, "where": H100}, {"nodes": 2, "same": "rack"}),
        terms=("plain",),
        acts=8,
        actions={"relabel": 1, "close_over_a_step": 1},
    ),
    "queue": _narrow(
        favourites=("big",),
        selectors=({"nodes": 2},),
        terms=("plain", "waits", "waits"),
        acts=6,
        actions={"evict": 1},
        faults={},
    ),
    "rush": _narrow(favourites=("big",), terms=("plain",), rationed=1, rush_s=0.01, faults={}),
    "partners": _narrow(strays=20, steps=(3,), terms=("plain",), selectors=({},), faults={}),
    "echoes": _narrow(strays=20, terms=("plain",), cancelling=30, faults={"repeat": 1}),
    "stalls": _narrow(strays=20, terms=("plain",), faults={"write_late": 0.2}),
    "blackouts": _narrow(strays=20, terms=("plain",), faults={}, mishaps=("partition",) * 4),
    "losses": _narrow(strays=20, terms=("plain",), faults={"drop": 0.25}),
    "sizes": _narrow(
        priced=1, leads_s=(0,), strays=20, terms=("plain",), pauses_s=(20,), resizing=1, faults={}
    ),
    "trade": _narrow(priced=1, leads_s=(0, 40), terms=("plain",), deals=8, faults={}),
}
