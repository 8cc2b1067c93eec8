"""Benchmarks, run by `python -m tests.benchmarks`. Each module's `run` yields its figures.

To add one, write such a module, and list it in `BENCHMARKS` in `__main__.py`. `--plot docs/develop/cost.png`
with `checks updates` renews the manual's plot.
"""
