"""Benchmarks, run by `python -m tests.benchmarks`. Each module's `run` yields its figures."""
