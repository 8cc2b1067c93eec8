"""The figures of a replay, worked out from when the jobs really started."""

from statistics import fmean

import numpy as np
from msgspec import Struct

from scheduler_svc.replay.machine import Run
from scheduler_svc.replay.workload import Adjustment, Skip, Tally, Workload

SLOWDOWN_BOUND_S = 10


class Summary(Struct, frozen=True, kw_only=True):
    jobs: int
    cores: int
    span_s: int  # from the first arrival to the last end
    utilisation: float
    mean_response_s: float
    mean_bounded_slowdown: float
    mean_wait_s: float
    median_wait_s: int
    p95_wait_s: int
    max_wait_s: int
    mean_promised_wait_s: float
    early_starts: int
    late_starts: int
    skipped_rows: int
    skipped: dict[Skip, Tally]
    adjusted: dict[Adjustment, Tally]


def summarise(workload: Workload, runs: list[Run]) -> Summary:
    waits = [run.wait_s for run in runs]
    median, p95 = np.percentile(waits, [50, 95], method="inverted_cdf")
    span_s = max(run.end for run in runs) - min(run.job.submit for run in runs)
    return Summary(
        jobs=len(runs),
        cores=workload.cores,
        span_s=span_s,
        utilisation=sum(run.job.cores * run.job.run_s for run in runs) / (workload.cores * span_s),
        mean_response_s=fmean(run.wait_s + run.job.run_s for run in runs),
        mean_bounded_slowdown=fmean(map(_bounded_slowdown, runs)),
        mean_wait_s=fmean(waits),
        median_wait_s=int(median),
        p95_wait_s=int(p95),
        max_wait_s=max(waits),
        mean_promised_wait_s=fmean(run.promised - run.job.submit for run in runs),
        early_starts=sum(run.start < run.promised for run in runs),
        late_starts=sum(run.start > run.promised for run in runs),
        skipped_rows=sum(tally.rows for tally in workload.skipped.values()),
        skipped=workload.skipped,
        adjusted=workload.adjusted,
    )


def _bounded_slowdown(run: Run) -> float:
    return max(1, (run.wait_s + run.job.run_s) / max(run.job.run_s, SLOWDOWN_BOUND_S))
