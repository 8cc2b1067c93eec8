"""Detects failed jobs, and delays their replacement with exponential back-off.

The state is in the leader's memory only, so a new leader starts afresh. A user can end their booking's
runner, so that runner's failures delay only that booking.

A job has failed if it ends, vanishes, is refused, or is pending for over `nomad_pending_s`. One that Nomad
finds invalid is sent again only after a change or a restart.
"""

from random import Random

import structlog
from msgspec import Struct

from scheduler_svc.backends.nomad.client import Nomad, for_each
from scheduler_svc.backends.nomad.jobs import Job, JobKind, JobPhase, Listing, why_pending
from scheduler_svc.backends.nomad.specs import BookingKey, RoundPlan, Spec, Submit
from scheduler_svc.model.time import FOREVER, Clock, spell_length, spell_time

FIRST_WAIT_S = 1
LONGEST_WAIT_S = 60
RESET_AFTER_S = 120  # without a failure, on top of the time that a job may stay pending

log = structlog.get_logger()


class BackoffKey(Struct, frozen=True):
    """Jobs with the same key share one back-off."""

    definition: tuple[JobKind, str, str]  # kind, name and version, so that a new version is tried at once
    booking: BookingKey | None


class _Failure(Struct, frozen=True):
    wait_s: float
    retry_at: float
    cause: str


def backoff_key(each: Job | Spec, booking: BookingKey | None = None) -> BackoffKey:
    return BackoffKey((each.kind, each.owner, each.version), booking)


class Backoff:
    def __init__(self, nomad: Nomad, pending_s: int, clock: Clock, random: Random) -> None:
        self._nomad = nomad
        self._pending_s = pending_s
        self._clock = clock
        self._random = random
        self._expected: dict[str, BackoffKey] = {}  # by job
        self._booked: dict[str, BookingKey] = {}  # by job
        self._pending_since: dict[tuple[str, int], float] = {}
        self._failures: dict[BackoffKey, _Failure] = {}  # oldest first

    async def review(self, listing: Listing) -> dict[str, Job]:
        """Return the healthy jobs, and record a failure for each expected job that is not healthy."""
        now = self._clock()
        self._pending_since = {
            (job.id, job.age_rank): self._pending_since.get((job.id, job.age_rank), now)
            for job in listing.jobs.values()
            if job.phase is JobPhase.PENDING and job.kind is not JobKind.TEMPLATE
        }
        late = {job_id for (job_id, _), since in self._pending_since.items() if now - since > self._pending_s}
        healthy = {job.id: job for job in listing.jobs.values() if job.active and job.id not in late}
        failed = {key: job_id for job_id, key in self._expected.items() if job_id not in healthy}
        self._expected = {job_id: key for job_id, key in self._expected.items() if job_id in healthy}

        async def record(key: BackoffKey) -> None:
            job = listing.jobs.get(failed[key])
            if job and job.id in late:
                why = await why_pending(self._nomad, job)
                self.fail(key, job.id, f"was pending for over {spell_length(self._pending_s)}", why)
            elif job:
                self.fail(key, job.id, "ended", job.cause)
            else:
                self.fail(key, failed[key], "vanished", "Nomad no longer lists it")

        await for_each(failed, record)
        return healthy

    def expect(self, plan: RoundPlan) -> None:
        """Watch the plan's kept jobs, and forget old failures and those of replaced specs."""
        self._booked = plan.booked
        self._expected = {job.id: backoff_key(job, self._booked.get(job.id)) for job in plan.keep}
        current = {backoff_key(spec).definition for spec in plan.specs}
        self._failures = {
            key: each
            for key, each in self._failures.items()
            if key.definition in current and not self._expired(each)
        }

    def submitted(self, job_id: str, spec: Spec) -> None:
        self._expected[job_id] = backoff_key(spec, self._booked.get(job_id))

    def fail(self, key: BackoffKey, job_id: str, what: str, why: str, *, for_good: bool = False) -> None:
        """Start or double the wait. Jobs submitted together fail together, so one wait covers them all."""
        now, last = self._clock(), self._failures.pop(key, None)
        if last and now < last.retry_at:
            wait_s, retry_at = last.wait_s, last.retry_at
        else:
            again = last and not self._expired(last)
            wait_s = min(2 * last.wait_s, LONGEST_WAIT_S) if last and again else FIRST_WAIT_S
            retry_at = now + wait_s * self._random.uniform(0.9, 1)
        cause = f"{spell_time(int(now))}: {job_id} {what}: {why}"
        self._failures[key] = _Failure(wait_s, FOREVER if for_good else retry_at, cause)
        log.warning(f"a Nomad job {what}", job=job_id)

    def waiting(self, submit: Submit) -> bool:
        keys = backoff_key(submit.spec), backoff_key(submit.spec, self._booked.get(submit.job["ID"]))
        return any(self._clock() < each.retry_at for each in map(self._failures.get, keys) if each)

    def cause(self, spec: Spec) -> str | None:
        definition, latest_first = backoff_key(spec).definition, reversed(self._failures.items())
        return next((each.cause for key, each in latest_first if key.definition == definition), None)

    def next_retry(self, after: float) -> float:
        return min((s.retry_at for s in self._failures.values() if s.retry_at > after), default=FOREVER)

    def _expired(self, failure: _Failure) -> bool:
        return self._clock() >= failure.retry_at + self._pending_s + RESET_AFTER_S
