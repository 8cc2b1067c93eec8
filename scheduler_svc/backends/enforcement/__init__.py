"""Binding bookings: what Slurm and Kubernetes have in common.

`cluster` is the interface that each implements, `reservations` what the ledger wants of it, `outside` what it
runs by itself, and `enforcer` the back end that the reconciler drives.
"""
