"""Real faults under load, and an audit of the promises: `python -m tests.faults`.

A pause, a cut and a full disk each last 6 to 15 s. The seed chooses the requests and the faults but not their
timing, so counts differ between runs. A disk is filled only on Linux.
"""
