import gzip
import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from scheduler_svc.cli import main
from scheduler_svc.replay.plot import mean_levels
from tests.replay.traces import row, swf

TWO_JOBS = swf(row(cores=4, run=10), row(submit=2, cores=4, run=30))


@pytest.fixture
def replay(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def replay(content, *options, name="trace.swf"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.raises(SystemExit) as ended:
            main(["replay", name, *options])
        out, err = capsys.readouterr()
        figures = json.loads(out) if "--json" in options else None
        return SimpleNamespace(code=ended.value.code, out=out, err=err, json=figures)

    return replay


def test_json_has_the_figures_and_nothing_else_is_printed(replay):
    ran = replay(TWO_JOBS, "--json")
    assert (ran.code, ran.err) == (0, "")
    assert (ran.json["jobs"], ran.json["mean_response_s"], ran.json["utilisation"]) == (2, 24, 1)
    assert ran.json["mean_bounded_slowdown"] == pytest.approx((1 + 38 / 30) / 2)


def test_the_text_gives_the_figures_and_what_was_skipped(replay):
    lines = [" ".join(line.split()) for line in replay(TWO_JOBS + row(run=-1)).out.splitlines()]
    assert {"Mean response 24 s", "Later than promised 0", "Skipped no run time: 1 row (line 4)"} < set(lines)


def test_a_terminal_gets_a_progress_bar_on_standard_error(replay, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    ran = replay(TWO_JOBS, "--json")
    assert "2/2" in ran.err
    assert ran.json["jobs"] == 2


@pytest.mark.parametrize(
    ("header", "options", "cores"),
    [
        ("; MaxNodes: 4\n; MaxProcs: 8", [], 8),
        ("; MaxNodes: 6\n; MaxProcs: -1", [], 6),
        (";maxprocs :5 (one is a spare)", [], 5),
        ("; MaxProcs: 4", ["--cores", "9"], 9),
        ("", ["--cores", "9"], 9),
    ],
)
def test_the_capacity_comes_from_the_option_or_the_header(replay, header, options, cores):
    assert replay(swf(row(), header=header), "--json", *options).json["cores"] == cores


def test_the_machine_can_be_split_into_nodes(replay):
    trace = swf(row(cores=3), row(cores=1))
    assert replay(trace, "--json").json["max_wait_s"] == 0
    assert replay(trace, "--json", "--nodes", "2").json["max_wait_s"] == 100


def test_nodes_must_be_equal(replay):
    ran = replay(TWO_JOBS, "--nodes", "3")
    assert ran.code != 0
    assert "4 cores do not make 3 equal nodes" in ran.err


@pytest.mark.parametrize(("options", "longest_s"), [((), 990), (("--move-up", "near"), 900)])
def test_the_rule_decides_who_moves_first(replay, options, longest_s):
    blocker = row(cores=4, requested=5000, run=900)
    trace = swf(blocker, row(cores=4), row(submit=899, cores=4, requested=90, run=90))
    assert replay(trace, "--json", *options).json["max_wait_s"] == longest_s


def test_skipped_rows_are_counted_by_reason_with_their_first_lines(replay):
    unusable = [row(status=2), row(submit=-1), row(run=-1), row(cores=-1), row(cores=5), *[row(run=0)] * 6]
    figures = replay(swf(row(), *unusable), "--json").json
    assert (figures["jobs"], figures["skipped_rows"]) == (1, 11)
    assert figures["skipped"] == {
        "partial_record": {"rows": 1, "first_lines": [3]},
        "no_submit_time": {"rows": 1, "first_lines": [4]},
        "no_run_time": {"rows": 1, "first_lines": [5]},
        "no_processor_count": {"rows": 1, "first_lines": [6]},
        "wider_than_the_machine": {"rows": 1, "first_lines": [7]},
        "zero_run_time": {"rows": 6, "first_lines": [8, 9, 10, 11, 12]},
    }


@pytest.mark.parametrize(
    ("rows", "response_s", "adjusted"),
    [
        ([row(run=70, requested=-1)], 70, "run_time_booked_for_lack_of_a_request"),
        ([row(run=500, requested=60)], 60, "run_time_cut_to_the_request"),
        ([row(submit=50, cores=4), row(submit=0, cores=4)], 125, "sorted_by_submit_time"),
    ],
)
def test_an_adjusted_row_is_replayed_and_reported(replay, rows, response_s, adjusted):
    figures = replay(swf(*rows), "--json").json
    assert figures["mean_response_s"] == response_s
    assert figures["adjusted"] == {adjusted: {"rows": 1, "first_lines": [len(rows) + 1]}}


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TWO_JOBS.encode()),
        gzip.compress(TWO_JOBS.replace("\n", "\r\n").encode("utf-8-sig")),
        TWO_JOBS.encode("utf-16"),
        TWO_JOBS.replace("\n", "\r"),
        TWO_JOBS.replace(" ", "\t").replace("\n", " ; a note\n\n"),
        ("; Université\n" + TWO_JOBS).encode("latin-1"),
        swf(row(cores=4.0, run=9.2), row(submit="2.00", cores=-1, allocated=4, run="3e1")),
    ],
    ids=["gzip", "bom-crlf", "utf-16", "cr", "tabs-and-notes", "latin-1", "decimals-and-allocated"],
)
def test_a_trace_reads_the_same_however_it_was_saved(replay, content):
    assert replay(content, "--json").json == replay(TWO_JOBS, "--json").json


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "Cannot read it"),
        ("", "It has no job rows"),
        (swf(row(), "2 10 -1 50"), "line 3: Expected 18 fields with spaces between them, got 4"),
        (swf(row(), f"{row()} {row()}"), "line 3: Expected 18 fields"),
        (swf(row(run="1,5")), "line 2: Field 4 (run time) must be a number"),
        (swf(row(submit="nan")), "line 2: Field 2 (submit time)"),
        (swf(row(requested="1e30")), "line 2: Field 9 (requested time)"),
        (swf(row(), header="; MaxProcs: 1,024"), "MaxProcs or MaxNodes. Give --cores"),
        (swf(row(cores=8)), "wider than the machine: 1 row (line 2)"),
        (b"PK\x03\x04\x00\x00", "line 1: This is not SWF text"),
        (gzip.compress(TWO_JOBS.encode(), mtime=0)[:-6], "line 4: The gzip data is cut short"),
    ],
)
def test_a_bad_trace_is_refused_with_its_name_and_the_cause(replay, content, cause):
    ran = replay(content)
    assert (ran.code, ran.out) == (1, "")
    assert ran.err.startswith("Error: trace.swf: ")
    assert cause in ran.err


@pytest.mark.parametrize("trace", [TWO_JOBS, swf(row(run=1))], ids=["with-waits", "one-second"])
def test_a_plot_is_saved_whatever_the_trace_is_called(replay, tmp_path, trace):
    assert replay(trace, "--plot", "load.png", name="$_{$.swf").code == 0
    assert (tmp_path / "load.png").read_bytes().startswith(b"\x89PNG")


def test_the_plot_shows_the_mean_level_of_each_stretch():
    assert mean_levels([(0, 15, 2), (10, 20, 1)], np.array([0.0, 10, 20, 30])).tolist() == [2, 2, 0]


@pytest.mark.parametrize(("name", "cause"), [("load.txt", ".png"), ("absent/load.png", "no folder absent")])
def test_a_bad_plot_name_is_refused_before_the_replay(replay, name, cause):
    ran = replay(TWO_JOBS, "--plot", name)
    assert (ran.code, ran.out) == (2, "")
    assert cause in ran.err


def test_a_plot_that_cannot_be_written_leaves_the_figures(replay, tmp_path):
    (tmp_path / "load.png").mkdir()
    ran = replay(TWO_JOBS, "--json", "--plot", "load.png")
    assert (ran.code, ran.json["jobs"]) == (1, 2)
    assert "Cannot write load.png" in ran.err


def test_only_the_plot_needs_matplotlib(replay, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    refused = replay(TWO_JOBS, "--plot", "load.png")
    assert (refused.code, refused.out) == (1, "")
    assert "extra `plot`" in refused.err
    assert replay(TWO_JOBS).code == 0
