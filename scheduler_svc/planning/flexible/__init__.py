"""Flexible plans: each step takes its own instance, peer and time, in any gap that is long enough.

`gaps` finds where one step fits, `schedule` places all of them in one order, and `search` tries several
orders, keeps the best, and puts it to the admission rules.
"""
