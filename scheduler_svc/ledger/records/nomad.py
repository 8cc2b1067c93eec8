"""What a peer keeps of its work on Nomad. A job of ours that no record accounts for is stopped."""

from collections.abc import Sequence

from scheduler_svc.ledger.records import Record
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.codec import Message
from scheduler_svc.model.runtime import Config
from scheduler_svc.model.time import FOREVER


class JobDefinition(Message, frozen=True, kw_only=True):
    """Everything that a Nomad job is built from. When it changes, the jobs are replaced."""

    driver: str
    config: Config
    cpu: int  # millicores
    memory: int
    orchestrator_url: str | None = None
    image: str | None = None
    network_access: bool | None = None
    ports: tuple[int, ...] = ()
    node_pool: str | None = None


class JobCounts(Message, frozen=True, kw_only=True):
    """A provisioner's jobs as the leader last counted them, stored so that any replica can report them."""

    cpu: int = 0
    active: int = 0
    running: int = 0


class StoredProvisioner(Record, frozen=True, kw_only=True):
    task: JobDefinition
    resource_id: str | None = None
    max_cpu: int
    max_jobs: int
    lead_s: int = 0
    target_cpu: int | None = None  # None: the target follows the bookings
    stop_on_exit: bool = False
    census: JobCounts = JobCounts()
    last_failure: str | None = None


class StoredEnvironment(Record, frozen=True, kw_only=True):
    task: JobDefinition
    pool_size: int = 0
    last_failure: str | None = None


class StoredRunner(Record, frozen=True, kw_only=True):
    """It is stored before its job is submitted. Once taken, it is never free again."""

    environment: str
    created_at: int
    allocation: str | None = None  # once it runs
    node: tuple[str, ...] = ()  # the name and the id of that allocation's node
    drain_at: int | None = None  # when a drain of the node will end it
    ports: dict[str, str] = {}
    project: str | None = None  # set once taken; empty if the user is not a local project
    booking: tuple[str, int] | None = None  # a key of the `owned` table, and a booking's number
    inactivity_timeout_s: int | None = None
    expires_at: int | None = None
    charge: Booking | None = None  # of a claim, if an instance names its node

    @property
    def taken(self) -> bool:
        return self.project is not None

    def booked(self) -> Sequence[Booking]:
        return (self.charge,) if self.charge else ()

    def due(self) -> int:
        # Times are rounded down, so add a second to keep the timeout from firing early.
        return FOREVER if self.expires_at is None else self.expires_at + 1
