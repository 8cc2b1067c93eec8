"""Which rows of a trace become jobs on a machine of a given size, and what each job books."""

from enum import StrEnum

from msgspec import Struct

from scheduler_svc.replay.swf import Row

LINES_SHOWN = 5


class Skip(StrEnum):
    PARTIAL_RECORD = "partial_record"
    NO_SUBMIT_TIME = "no_submit_time"
    NO_RUN_TIME = "no_run_time"
    ZERO_RUN_TIME = "zero_run_time"
    NO_PROCESSOR_COUNT = "no_processor_count"
    WIDER_THAN_THE_MACHINE = "wider_than_the_machine"


class Adjustment(StrEnum):
    RUN_TIME_BOOKED_FOR_LACK_OF_A_REQUEST = "run_time_booked_for_lack_of_a_request"
    RUN_TIME_CUT_TO_THE_REQUEST = "run_time_cut_to_the_request"
    SORTED_BY_SUBMIT_TIME = "sorted_by_submit_time"


class Job(Struct, frozen=True, kw_only=True, gc=False):
    submit: int
    cores: int
    booked_s: int
    run_s: int  # at most `booked_s`


class Tally(Struct, frozen=True):
    rows: int
    first_lines: list[int]


class Workload(Struct, frozen=True, kw_only=True):
    cores: int
    jobs: list[Job]  # in order of arrival
    skipped: dict[Skip, Tally]
    adjusted: dict[Adjustment, Tally]


def workload(rows: list[Row], cores: int) -> Workload:
    jobs: list[Job] = []
    skipped: dict[Skip, list[int]] = {reason: [] for reason in Skip}
    adjusted: dict[Adjustment, list[int]] = {reason: [] for reason in Adjustment}
    for row in rows:
        if reason := _skip(row, cores):
            skipped[reason].append(row.line)
            continue
        if row.requested_s <= 0:
            adjusted[Adjustment.RUN_TIME_BOOKED_FOR_LACK_OF_A_REQUEST].append(row.line)
        elif row.run_s > row.requested_s:
            adjusted[Adjustment.RUN_TIME_CUT_TO_THE_REQUEST].append(row.line)
        if jobs and row.submit < jobs[-1].submit:
            adjusted[Adjustment.SORTED_BY_SUBMIT_TIME].append(row.line)
        booked_s = row.requested_s if row.requested_s > 0 else row.run_s
        jobs.append(
            Job(submit=row.submit, cores=row.cores, booked_s=booked_s, run_s=min(row.run_s, booked_s))
        )
    return Workload(
        cores=cores,
        jobs=sorted(jobs, key=lambda job: job.submit),
        skipped={reason: _tally(lines) for reason, lines in skipped.items() if lines},
        adjusted={reason: _tally(lines) for reason, lines in adjusted.items() if lines},
    )


def _skip(row: Row, cores: int) -> Skip | None:
    if row.partial:
        return Skip.PARTIAL_RECORD
    if row.submit < 0:
        return Skip.NO_SUBMIT_TIME
    if row.run_s <= 0:
        return Skip.NO_RUN_TIME if row.run_s else Skip.ZERO_RUN_TIME
    if row.cores <= 0:
        return Skip.NO_PROCESSOR_COUNT
    return Skip.WIDER_THAN_THE_MACHINE if row.cores > cores else None


def _tally(lines: list[int]) -> Tally:
    return Tally(len(lines), lines[:LINES_SHOWN])
