"""The `sbatch`, `srun` and `kubectl` commands that put a job into a booking on a back end.

`access` may come from another peer, so each value must have the form that it claims before it is an argument.
The pages build the same lines, in `schedulings/jobs.js`.
"""

import json
import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from scheduler_svc.cli.folding import spell_ids
from scheduler_svc.cli.output import say
from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import Amounts, to_amounts

Reservation = Sequence[BookingView]  # bookings on one resource, over the same time

GPU = "nvidia.com/gpu"
MOST_SHOWN = 5
LATE_S = 30  # how long a job may take to start, and still end within its reservation

_LABEL = r"([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9][\w.-]{0,62}=[\w.-]{0,63}"
_FORMS = {
    "slurm_reservation": r"\w[\w.-]{0,1023}",
    "namespace": r"[a-z0-9][a-z0-9-]{0,62}",
    "priority_class": r"[a-z0-9][a-z0-9.-]{0,252}",
    "node_selector": rf"{_LABEL}(,{_LABEL})*",
}


def on_slurm(booking: BookingView) -> bool:
    return "slurm_reservation" in booking.access


def on_kubernetes(booking: BookingView) -> bool:
    return booking.access.keys() >= {"namespace", "priority_class", "node_selector"}


def has_way_in(booking: BookingView) -> bool:
    return on_slurm(booking) or on_kubernetes(booking)


def reservations(bookings: Iterable[BookingView]) -> list[list[BookingView]]:
    """The bookings on back ends that are not over, grouped by reservation, soonest first.

    A coordinator of an earlier release gives no `enforcement`, so `access` counts too.
    """
    found: dict[object, list[BookingView]] = {}
    for each in sorted(bookings, key=lambda each: each.start):
        if each.enforcement or (has_way_in(each) and (each.end is None or each.end > datetime.now(UTC))):
            name = each.access.get("slurm_reservation") or each.access.get("node_selector")
            found.setdefault((each.resource, each.start, each.end, name), []).append(each)
    return list(found.values())


def slurm_options(reservation: Reservation) -> list[str]:
    """One task on each node, with all that is booked there."""
    first, share = reservation[0], _share(reservation)
    options = {
        "reservation": _checked(first, "slurm_reservation"),
        "nodes": len({each.instance for each in reservation}),
        "ntasks-per-node": 1,
        "cpus-per-task": math.ceil(share.get("cpu", 0) / 1000),
        "mem": (mebibytes := share.get("memory", 0) // 2**20) and f"{mebibytes}M",
        "gres": share.get("gpu") and f"gpu:{share['gpu']}",
    }
    if first.end:
        # Slurm does not start a job whose time limit reaches into the next reservation.
        left_s = (first.end - max(first.start, datetime.now(UTC))).total_seconds()
        options |= {"time": max(1, int(left_s - LATE_S) // 60), "time-min": 1}
    return [f"--{name}={value}" for name, value in options.items() if value]


def kubectl(reservation: Reservation) -> list[str]:
    return ["kubectl", f"--namespace={_checked(reservation[0], 'namespace')}"]


def kubectl_run(reservation: Reservation, pod: str, image: str) -> list[str]:
    """One pod, with all that is booked on one node."""
    first, share = reservation[0], _share(reservation)
    amounts = {"cpu": f"{share.get('cpu', 0)}m", "memory": str(share.get("memory", 0))}
    gpus = {GPU: str(share["gpu"])} if share.get("gpu") else {}
    spec: dict[str, object] = {
        "priorityClassName": _checked(first, "priority_class"),
        "nodeSelector": dict(pair.split("=") for pair in _checked(first, "node_selector").split(",")),
        "containers": [{"name": pod, "resources": {"requests": amounts | gpus, "limits": gpus}}],
    }
    if "one_pod_per" in first.access:
        apart = [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}]
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
    overrides = json.dumps({"spec": spec}, separators=(",", ":"))
    options = ["--restart=Never", "--override-type=strategic", f"--overrides={overrides}"]
    return [*kubectl(reservation), "run", pod, *options, f"--image={image}"]


def line_to_paste(reservation: Reservation) -> str:
    if on_slurm(reservation[0]):
        return shlex.join(["sbatch", *slurm_options(reservation), "job.sh"])
    return shlex.join(kubectl_run(reservation, "job", "IMAGE"))


def standing(reservation: Reservation) -> str | None:
    """A sentence such as `lyon/gpu (g[1-2]) is at risk: g1 is down.`"""
    first = reservation[0]
    if not first.enforcement:
        return None
    why = f": {first.enforcement_detail.rstrip('.')}" if first.enforcement_detail else ""
    return f"{_place(reservation)} is {first.enforcement.replace('_', ' ')}{why}."


def is_at_risk(bookings: Iterable[BookingView]) -> bool:
    return any(each.enforcement is Enforcement.AT_RISK for each in bookings)


def show_reservations(bookings: Sequence[BookingView]) -> None:
    """The first few, and those at risk before any others."""
    found = sorted(reservations(bookings), key=lambda each: not is_at_risk(each))
    for reservation in found[:MOST_SHOWN]:
        say(standing(reservation) or f"{_place(reservation)} is on a back end.")
        if has_way_in(reservation[0]):
            try:
                say(f"  {line_to_paste(reservation)}")
            except Invalid as problem:
                say(f"  {problem.detail}.")
    if rest := found[MOST_SHOWN:]:
        say(f"And {len(rest)} more reservations, {sum(map(is_at_risk, rest))} at risk: --json has them all.")


def _place(reservation: Reservation) -> str:
    first = reservation[0]
    which = "" if first.occurrence is None else f" in occurrence {first.occurrence}"
    return f"{first.resource} ({spell_ids(each.instance for each in reservation)}){which}"


def _share(reservation: Reservation) -> Amounts:
    """What is booked on every one of its nodes."""
    nodes: dict[str | None, Counter[str]] = {}
    for each in reservation:
        nodes.setdefault(each.instance, Counter()).update(to_amounts(dict(each.demand), "demand"))
    return {name: min(node[name] for node in nodes.values()) for name in ("cpu", "memory", "gpu")}


def _checked(booking: BookingView, name: str) -> str:
    if not re.fullmatch(_FORMS[name], value := booking.access[name], re.ASCII):
        raise Invalid(f"{booking.resource} gives a `{name}` that is not valid: {value[:80]!r}")
    return value
