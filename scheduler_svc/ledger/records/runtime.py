"""What a peer keeps of its work on Nomad."""

from scheduler_svc.ledger.records.record import Record


class StoredProvisioner(Record, frozen=True, kw_only=True):
    pass


class StoredEnvironment(Record, frozen=True, kw_only=True):
    pass


class StoredRunner(Record, frozen=True, kw_only=True):
    pass
