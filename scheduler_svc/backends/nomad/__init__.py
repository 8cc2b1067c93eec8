"""The Nomad back end: worker jobs, warm runners and live load.

Start at `backend`, which wires the parts together, and `rounds`, which compares Nomad with the ledger. A
provisioner keeps worker jobs running for booked cores. An environment keeps a pool of runners, which are idle
jobs that a user or a booking can take.

A job is ours only if its meta `scheduler_peer` names this peer, and its id is `scheduler.PEER.` followed by
`worker.PROVISIONER.SLOT`, `template.ENVIRONMENT` or `runner.ID`. Ids are fixed, so after a crash the jobs are
adopted and none is doubled.
"""
