"""Real peers on a virtual clock, with a store and a bus that fail by a seed. See docs/develop/testing.md.

Start at `run`. `users`, `operators` and `trade` act, while `weather` says what fails. `auditor`, `money`,
`nodes` and `pipelines` hold the rules for every entry, `at_rest` and `bills` those for afterwards, and
`aftermath` those for a bad day. A run begins a minute before a new year, so that bookings lie on both sides
of a budget's period. On the same code, a seed gives the same run in any process.

The rules allow for the limits of recovery. A scheduling that its coordinator has forgotten ends, and a change
that it has forgotten is undone. Until a stranger hears a partner, it can book its own resources. A store goes
back only while its replicas are stopped.
"""
