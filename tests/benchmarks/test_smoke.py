from tests.benchmarks import earliest_fit
from tests.benchmarks.__main__ import report
from tests.benchmarks.figure import Figure


def test_a_tiny_run_agrees_with_its_baseline_and_prints_a_table(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("SCHEDULER_TEST_DATA", str(tmp_path))
    monkeypatch.setenv("COLUMNS", "140")
    figures = list(earliest_fit.run(sizes=[200], queries=3))
    assert report([*figures, Figure("Too slow", 2, "s", at_most=1)]) == 1
    printed = capsys.readouterr().out
    assert "200 generated bookings, dense: first query" in printed
    assert printed.split()[-6:] == ["s", "at", "most", "1", "s", "missed"]
