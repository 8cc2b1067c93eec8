"""Slurm as a back end: each booking is a reservation.

`commands` runs Slurm's own programs, and `state` reads what they print. `layout` says which reservation a
booking needs, `busy` what else takes up the nodes, and `changes` how to get there. `cluster` joins them.
`resources` is what `import slurm` prints.
"""
