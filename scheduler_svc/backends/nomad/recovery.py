"""Recovers environments and runners from Nomad when the store is new or was restored.

This happens once in each epoch. After that the ledger knows every job, so an unknown job is a leftover.

A stopped or malformed template is logged and skipped. What an admin has deleted meanwhile stays deleted.
"""

import msgspec

from scheduler_svc.backends.nomad.jobs import Job, JobKind, Listing
from scheduler_svc.ledger.records.nomad import StoredEnvironment, StoredRunner
from scheduler_svc.ledger.records.site import Counter
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.names import is_id
from scheduler_svc.model.runtime import MOST_JOBS

GRACE_S = 3600  # how long a recovered runner lives on, since someone may be using it

_DELETED = "nomad-deleted-"


def recovered(state: LedgerState, epoch: str) -> bool:
    return _mark(epoch) in state.counters


def note_deletion(tx: Transaction, epoch: str, kind: JobKind, name: str) -> None:
    """If recovery has not run yet, tell it not to bring this deleted job back."""
    if not recovered(tx, epoch):
        tx.counters.put(f"{_DELETED}{kind}.{name}", Counter(value=1))


def recover(tx: Transaction, epoch: str, listing: Listing) -> None:
    if recovered(tx, epoch):
        return
    deleted = {key for key in tx.counters if key.startswith(_DELETED)}

    def wanted(kind: JobKind) -> list[Job]:
        return [job for job in listing.of(kind) if f"{_DELETED}{kind}.{job.name}" not in deleted]

    for job in wanted(JobKind.TEMPLATE):
        if job.name not in tx.environments and not isinstance(environment := read_template(job), str):
            tx.environments.put(job.name, environment)
    # Any running runner may have been claimed in the lost part of the log, so none counts as free.
    for key in [key for key, runner in tx.runners.items() if not runner.taken]:
        tx.runners.delete(key)
    for job in wanted(JobKind.RUNNER):
        if job.allocation and job.owner in tx.environments and job.name not in tx.runners and is_id(job.name):
            runner = StoredRunner(
                environment=job.owner,
                created_at=tx.now,
                allocation=job.allocation,
                ports=job.ports,
                project="",
                inactivity_timeout_s=GRACE_S,
                expires_at=tx.now + GRACE_S,
            )
            tx.runners.put(job.name, runner)
    for key in sorted(deleted):
        tx.counters.delete(key)
    tx.counters.put(_mark(epoch), Counter(value=1))


def read_template(job: Job) -> StoredEnvironment | str:
    """The environment that a template job stores, or a word for why it cannot be read."""
    if not job.active:
        return "stopped"
    try:
        environment = msgspec.json.decode(job.definition, type=StoredEnvironment)
    except (msgspec.DecodeError, RecursionError):
        return "malformed"
    return environment if is_id(job.name) and 0 <= environment.pool_size <= MOST_JOBS else "malformed"


def _mark(epoch: str) -> str:
    return f"nomad-recovered-{epoch}"
