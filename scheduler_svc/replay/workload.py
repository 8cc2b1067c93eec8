"""Reads a trace in the Standard Workload Format, and picks the jobs to replay on a machine of a given size.

A trace has `;` comments, and then one row of 18 fields for each job.
"""

import codecs
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator
from enum import IntEnum, StrEnum
from pathlib import Path

from msgspec import Struct

from scheduler_svc.model.errors import Invalid

FIELDS = 18
LARGEST = 10**11  # the limit for any field: 3,000 years, which keeps planned times below FOREVER
LONGEST_LINE = 10_000
PARTIAL_STATUSES = (2, 3, 4)  # one part of a checkpointed job; another row covers the whole job

_SIZE = re.compile(r"[;\s]*(MaxProcs|MaxNodes)\s*:\s*([1-9]\d{0,10})(\s|$)", re.IGNORECASE)

LINES_SHOWN = 5


class Field(IntEnum):
    """The fields that are read, counted from 1 as the format does."""

    SUBMIT_TIME = 2
    RUN_TIME = 4
    ALLOCATED_PROCESSORS = 5
    REQUESTED_PROCESSORS = 8
    REQUESTED_TIME = 9
    STATUS = 11


class Row(Struct, frozen=True, kw_only=True, gc=False):
    """A row with its numbers rounded up. Unknown values are negative."""

    line: int
    submit: int
    run_s: int
    requested_s: int
    cores: int  # requested, or else allocated
    partial: bool


class Trace(Struct, frozen=True, kw_only=True):
    rows: list[Row]
    cores: int | None  # the machine's size, if the header gives it


def read_trace(path: Path) -> Trace:
    """Read a trace, or raise `Invalid` with the number of the bad line. The caller adds the file's name."""
    rows: list[Row] = []
    sizes: dict[str, int] = {}
    width = 0
    for line, text in enumerate(_lines(path), 1):
        if len(text) > LONGEST_LINE or "\0" in text:
            raise Invalid(f"line {line}: This is not SWF text, plain or in gzip")
        data, _, comment = text.lstrip("\ufeff").partition(";")
        if fields := data.split():
            width = width or max(len(fields), FIELDS)
            if len(fields) != width:
                raise Invalid(
                    f"line {line}: Expected {width} fields with spaces between them, got {len(fields)}. "
                    "A comment starts with `;`"
                )
            rows.append(_row(line, fields))
        elif size := _SIZE.match(comment):
            sizes.setdefault(size[1].lower(), int(size[2]))
    if not rows:
        raise Invalid("It has no job rows")
    return Trace(rows=rows, cores=sizes.get("maxprocs") or sizes.get("maxnodes"))


def _lines(path: Path) -> Iterator[str]:
    """Detect gzip and the encoding from the content: browsers unpack a download but keep its name."""
    read = 0
    try:
        with path.open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            wide = source.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            with io.TextIOWrapper(source, "utf-16" if wide else "utf-8", errors="replace") as text:
                while line := text.readline(LONGEST_LINE + 1):
                    read += 1
                    yield line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Invalid(f"line {read + 1}: The gzip data is cut short or damaged ({error})") from None
    except OSError as error:
        raise Invalid(f"Cannot read it: {error.strerror}") from None


def _row(line: int, fields: list[str]) -> Row:
    def number(field: Field) -> int:
        text = fields[field - 1]
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) <= LARGEST:
            name = field.name.lower().replace("_", " ")
            raise Invalid(
                f"line {line}: Field {field.value} ({name}) must be a number up to {LARGEST:,}, "
                f"such as 90 or 1.5, or -1 if unknown: got {text[:40]!r}"
            )
        return math.ceil(value) if value >= 0 else -1

    requested, allocated = number(Field.REQUESTED_PROCESSORS), number(Field.ALLOCATED_PROCESSORS)
    return Row(
        line=line,
        submit=number(Field.SUBMIT_TIME),
        run_s=number(Field.RUN_TIME),
        requested_s=number(Field.REQUESTED_TIME),
        cores=requested if requested > 0 else allocated,
        partial=number(Field.STATUS) in PARTIAL_STATUSES,
    )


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
        run_s = min(row.run_s, booked_s)
        jobs.append(Job(submit=row.submit, cores=row.cores, booked_s=booked_s, run_s=run_s))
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
