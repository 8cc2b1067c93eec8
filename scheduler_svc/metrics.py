"""Latencies, and their exposition to Prometheus together with other readings."""

from collections.abc import Iterable

from prometheus_client import Histogram, ProcessCollector, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    """Nothing is registered globally, as one process may hold several peers."""

    def __init__(self) -> None:
        self._latency = Histogram(
            "scheduler_request_seconds",
            "Time to answer a request.",
            ["route", "status"],
            buckets=BUCKETS_S,
            registry=None,
        )
        self._series: dict[tuple[str, int], Histogram] = {}

    def observe(self, route: str, status: int, seconds: float) -> None:
        if not (series := self._series.get((route, status))):
            series = self._series[route, status] = self._latency.labels(route, status)
        series.observe(seconds)

    def text(self, readings: Iterable[Metric]) -> bytes:
        process = ProcessCollector(registry=None)
        return generate_latest(_Collected([*readings, *self._latency.collect(), *process.collect()]))


class _Collected(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics
