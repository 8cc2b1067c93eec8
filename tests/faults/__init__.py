"""Real faults under load, and an audit of the promises: `python -m tests.faults`."""
