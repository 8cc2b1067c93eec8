"""What Slurm has and does, read from its commands. Amounts are millicores, bytes and counts.

One `cpu` is what Slurm calls a CPU, which on many nodes is a thread. Reservations take whole cores.
"""

import re
import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from scheduler_svc.backends.interface import Down
from scheduler_svc.backends.slurm.commands import Commands
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.ranges import expand
from scheduler_svc.model.time import FOREVER

MIB = 2**20
MOST_NODES = 1_000_000

_FIELD = re.compile(r"(?<!\S)([A-Za-z_]+)=(\S*)")
_GPUS = re.compile(r"(?:^|,|gres[:/])gpu(?::([^:,(=]+|\(null\)))??[:=](\d+)(?=$|[,(])")
_CORES = re.compile(r" NodeName=(\S+) CoreIDs=([\d,-]+)")
_NOTHING = ("", "(null)", "N/A", "None")
_UNUSABLE = {
    "DOWN": "down",
    "DRAIN": "drained",
    "FAIL": "failing",
    "FUTURE": "not yet in service",
    "INVALID_REG": "misconfigured",
    "NOT_RESPONDING": "not responding",
}
_JOB_FIELDS = ("JobID", "State", "EndTime", "NodeList", "Reservation", "tres-alloc")
_JOB_REQUESTS = ("tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket")


class Node(Struct, frozen=True, kw_only=True):
    name: str
    cores: int  # without those that are set aside for the system
    threads: int  # CPUs in each core
    sockets: int
    amounts: Amounts
    allocated: Amounts
    gpu_types: tuple[str, ...]
    features: tuple[str, ...]
    down: str | None


class Partition(Struct, frozen=True, kw_only=True):
    name: str
    nodes: frozenset[str]
    is_open: bool  # it is up, and for everybody
    max_time_s: int
    is_default: bool


class Job(Struct, frozen=True, kw_only=True):
    id: str
    is_pending: bool
    end: int
    nodes: list[str]
    reservation: str | None
    amounts: Amounts  # on all its nodes together
    asked_gpus: int  # only a hint at its share, where Slurm does not count GPUs


class SlurmReservation(Struct, frozen=True, kw_only=True):
    name: str
    start: int
    end: int
    nodes: list[str]
    core_count: int
    core_ids: dict[str, frozenset[int]]  # empty for whole nodes, and on 22.05 in its first seconds
    gpus: int
    users: frozenset[str]
    accounts: frozenset[str]
    groups: frozenset[str]
    flags: frozenset[str]


class Setup(Struct, frozen=True, kw_only=True):
    version: str
    tracked: frozenset[str]  # the resources that accounting counts, such as "gres/gpu:h100"
    shares_nodes: bool
    nodes: dict[str, Node]  # in Slurm's own order
    places: dict[str, int]  # of each node in that order
    partitions: list[Partition]  # those that suit bookings best come first

    def is_at_least(self, *version: int) -> bool:
        return tuple(map(int, re.findall(r"\d+", self.version))) >= version


async def read_setup(commands: Commands) -> Setup:
    config, nodes, partitions = [await _show(commands, each) for each in ("config", "nodes", "partitions")]
    settings = dict(re.findall(r"^(\w+) *= (.*)$", config, re.MULTILINE))
    if "SLURM_VERSION" not in settings:
        raise Down("Slurm cannot be read: `scontrol show config` gave no version")
    found = {each["NodeName"]: _node(each) for each in _records(nodes, "NodeName", "CPUTot")}
    return Setup(
        version=settings["SLURM_VERSION"].strip(),
        tracked=frozenset(_items(settings.get("AccountingStorageTRES", "").strip())),
        shares_nodes="linear" not in settings.get("SelectType", ""),
        nodes=found,
        places={name: place for place, name in enumerate(found)},
        partitions=sorted(map(_partition, _records(partitions, "PartitionName", "State")), key=_rank),
    )


async def read_reservations(commands: Commands, *name: str) -> dict[str, SlurmReservation]:
    """All, or the one of that name."""
    text = await _show(commands, "reservations", *name)
    found = re.finditer(r"^ReservationName=(.*?) (StartTime=\d+ EndTime=.*)$", text, re.MULTILINE)
    return {match[1]: _reservation(match[1], match[2]) for match in found}


async def read_jobs(commands: Commands, *, pending: bool = False) -> list[Job]:
    """Names and comments are not asked for. Fields end in a random word, which no user's text can hold."""
    mark, fields = f"|{secrets.token_hex(8)}|", (*_JOB_FIELDS, *_JOB_REQUESTS)
    states = "RUNNING,SUSPENDED" + ",PENDING" * pending
    form = ",".join(f"{field}:{mark}" for field in fields)
    text = await commands.read("squeue", "--all", "--noheader", f"--states={states}", f"--Format={form}")
    words = [word.strip() for word in text.split(mark)[:-1]]
    return [_job(*words[first : first + len(fields)]) for first in range(0, len(words), len(fields))]


async def _show(commands: Commands, *what: str) -> str:
    return await commands.read("scontrol", "--all", "--details", "--oneliner", "show", *what)


def _records(text: str, first: str, required: str) -> Iterator[dict[str, str]]:
    """An admin's reason or comment may run over several lines, which are left out."""
    for line in text.split("\n"):
        if line.startswith(f"{first}=") and required in (fields := _fields(line)):
            yield fields


def _fields(line: str) -> dict[str, str]:
    """The first of each name counts, as free text comes last."""
    return dict(reversed(_FIELD.findall(line)))


def _node(fields: Mapping[str, str]) -> Node:
    def number(name: str) -> int:
        return int(fields[name]) if fields.get(name, "").isdecimal() else 0

    sockets = number("Sockets") or 1
    threads = max(1, number("CPUTot") // (sockets * (number("CoresPerSocket") or 1)))
    cpus = number("CPUEfctv") or number("CPUTot") - number("CoreSpecCount") * threads
    gpus, states = _gpus(fields.get("Gres", "")), re.findall(r"[A-Z_]+", fields.get("State", ""))
    return Node(
        name=fields["NodeName"],
        cores=cpus // threads,
        threads=threads,
        sockets=sockets,
        amounts={
            "cpu": cpus * 1000,
            "memory": (number("RealMemory") - number("MemSpecLimit")) * MIB,
            "gpu": gpus.total(),
        },
        allocated={
            "cpu": number("CPUAlloc") * 1000,
            "memory": number("AllocMem") * MIB,
            "gpu": _gpus(fields.get("GresUsed", "")).total(),
        },
        gpu_types=tuple(sorted(gpus)),
        features=tuple(_items(fields.get("AvailableFeatures", ""))),
        down=next((word for state, word in _UNUSABLE.items() if state in states), None),
    )


def _partition(fields: Mapping[str, str]) -> Partition:
    for_all = all(fields.get(name, "ALL") == "ALL" for name in ("AllowGroups", "AllowAccounts"))
    limit = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", fields.get("MaxTime", ""))
    parts = zip(limit.groups("0"), (86_400, 3600, 60, 1), strict=True) if limit else [("1", FOREVER)]
    return Partition(
        name=fields["PartitionName"],
        nodes=frozenset(_hosts(fields.get("Nodes", ""))),
        is_open=for_all and fields["State"] == "UP" and fields.get("RootOnly") != "YES",
        max_time_s=sum(int(count) * unit_s for count, unit_s in parts),
        is_default=fields.get("Default") == "YES",
    )


def _rank(partition: Partition) -> tuple[bool, int, int, bool, str]:
    """So `gpu` comes before `all`, and `main` before a `debug` that allows only short jobs."""
    each = partition
    return not each.is_open, -each.max_time_s, len(each.nodes), not each.is_default, each.name


def _reservation(name: str, line: str) -> SlurmReservation:
    fields = _fields(line)
    return SlurmReservation(
        name=name,
        start=int(fields["StartTime"]),
        end=_time(fields["EndTime"]),
        nodes=_hosts(fields.get("Nodes", "")),
        core_count=int(count) if (count := fields.get("CoreCnt", "")).isdecimal() else 0,
        core_ids={node: _numbers(ids) for node, ids in _CORES.findall(line.partition(" TRES=")[0])},
        gpus=_tres(fields.get("TRES", "")).get("gpu", 0),
        users=frozenset(_items(fields.get("Users", ""))),
        accounts=frozenset(_items(fields.get("Accounts", ""))),
        groups=frozenset(_items(fields.get("Groups", ""))),
        flags=frozenset(_items(fields.get("Flags", ""))),
    )


def _job(job_id: str, state: str, end: str, nodes: str, reservation: str, tres: str, *requests: str) -> Job:
    return Job(
        id=job_id,
        is_pending=state == "PENDING",
        end=_time(end),
        nodes=_hosts(nodes),
        reservation=None if reservation in _NOTHING else reservation,
        amounts=_tres(tres),
        asked_gpus=max(_gpus(each).total() or int("gpu" in each) for each in requests),
    )


def _tres(text: str) -> Amounts:
    """As in "cpu=4,mem=1.50G,gres/gpu=2,gres/gpu:h100=2"."""
    amounts = {}
    if cpus := re.search(r"(?:^|,)cpu=(\d+)", text):
        amounts["cpu"] = int(cpus[1]) * 1000
    if memory := re.search(r"(?:^|,)mem=([\d.]+)([KMGTP]?)", text):
        amounts["memory"] = round(float(memory[1]) * 1024 ** " KMGTP".index(memory[2] or "M"))
    if gpus := _gpus(text):
        amounts["gpu"] = gpus[""] or gpus.total()
    return amounts


def _gpus(text: str) -> Counter[str]:
    """By type, from "gpu:h100:4(S:0-1),shard:8" or "gres/gpu=2". Without a type, it is ""."""
    counts = Counter[str]()
    for kind, count in _GPUS.findall(text):
        counts["" if kind in _NOTHING else kind] += int(count)
    return counts


def _time(text: str) -> int:
    return int(text) if text.isdecimal() else FOREVER


def _items(text: str) -> Collection[str]:
    return [] if text in _NOTHING else text.split(",")


def _hosts(text: str) -> list[str]:
    try:
        return [] if text in _NOTHING else expand(text, "Nodes", most=MOST_NODES)
    except Invalid as error:
        raise Down(f"Slurm cannot be read: {error.detail}") from None


def _numbers(text: str) -> frozenset[int]:
    spans = (part.split("-") for part in text.split(","))
    return frozenset(number for span in spans for number in range(int(span[0]), int(span[-1]) + 1))
