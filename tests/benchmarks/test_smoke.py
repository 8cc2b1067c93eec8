"""Tiny runs on generated load. Each benchmark asserts that its answers are right; no time is judged."""

import pytest

from tests.benchmarks import (
    booking,
    checks,
    cluster,
    earliest_fit,
    federation,
    paths,
    pipelines,
    plot,
    priced,
    reconciliation,
    steady,
    streams,
    timeline,
    updates,
    waiters,
)
from tests.benchmarks.__main__ import report
from tests.benchmarks.figure import Figure


@pytest.fixture(autouse=True)
def no_traces(monkeypatch, tmp_path):
    monkeypatch.setenv("SCHEDULER_TEST_DATA", str(tmp_path))


def test_a_tiny_run_agrees_with_its_baseline_and_prints_a_table(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "140")
    figures = list(earliest_fit.run(sizes=[200], queries=3))
    assert report([*figures, Figure("Too slow", 2, "s", at_most=1)]) == 1
    printed = capsys.readouterr().out
    assert "200 generated bookings, dense: first query" in printed
    assert printed.split()[-6:] == ["s", "at", "most", "1", "s", "missed"]


def test_checks_and_updates_make_a_plot(tmp_path):
    figures = [
        *checks.run(sizes=(100, 200), seconds=0.05, rounds=1, requests=60),
        *updates.run(sizes=(100, 200), updates=10, rounds=1),
    ]
    assert {figure.curve[0] for figure in figures if figure.curve} == {"bare", *plot.CURVES}
    plot.save(figures, tmp_path / "cost.png")
    assert (tmp_path / "cost.png").read_bytes().startswith(b"\x89PNG")


def test_keyed_bookings_are_counted_with_their_log_entries(mongo):
    *rates, entries = booking.rates(mongo, booking.EIGHT, clients=1, seconds=0.05, rounds=1, keyed=True)
    assert min(rates) > 0
    assert entries >= 2  # a lone client's hold and confirmation have nothing to share an entry with


async def test_a_hold_reaches_the_store_and_a_look_only_check_does_not():
    check, hold = (await paths.calls_by_file()).values()
    assert "planning/fit.py" in check.keys() & hold.keys()
    assert "store/sqlite.py" in hold.keys() - check.keys()


def test_a_small_federation_reaches_the_cache():
    assert [figure.unit for figure in federation.run(most=20)] == ["B", "s"]


def test_a_few_streams_hear_of_changes():
    assert [figure.unit for figure in streams.run(streams=2, updates=10, rounds=1)] == ["x", "ms", "ms"]


def test_without_retention_the_stores_miss_their_target_under_a_steady_load():
    *_, stores = steady.run(hours=1, retention={})
    assert stores.missed


def test_a_small_cluster_gives_the_earliest_starts_of_a_scan_and_refuses_nobody():
    *_, refused = cluster.run(nodes=30, peers=2, requests=8, rounds=1)
    assert not refused.missed


def test_a_short_queue_settles_after_a_release(monkeypatch):
    monkeypatch.setattr(waiters, "QUIET_S", 1.5)
    figures = {figure.work: figure.value for figure in waiters.run(nodes=16, waiters=20, requests=20)}
    assert figures["The same: moves"] >= figures["The same: waiters that moved"] > 0


def assert_rounds_only_read(kind, settings):
    figures = list(reconciliation.measure(kind, settings, sizes=(2, 6), rounds=2))
    assert [figure for figure in figures if figure.missed] == []
    assert figures[0].value > 0


@pytest.mark.xdist_group("slurm")
def test_more_bookings_take_no_more_commands_on_slurm(slurm):
    assert_rounds_only_read("slurm", {"slurm": True})


@pytest.mark.xdist_group("kubernetes")
def test_more_bookings_than_a_page_holds_take_no_more_requests_on_kubernetes(kubernetes, monkeypatch):
    monkeypatch.setattr("scheduler_svc.backends.kubernetes.api.PER_PAGE", 2)
    kubernetes.add_node("n1")
    assert_rounds_only_read("kubernetes", kubernetes.settings)


@pytest.mark.xdist_group("nomad")
def test_more_bookings_take_no_more_requests_on_nomad(nomad_servers):
    with nomad_servers.namespace() as namespace:
        assert_rounds_only_read("nomad", namespace.settings)


def test_priced_checks_count_what_has_retired():
    assert [figure.unit for figure in priced.run(past=100, requests=10, rounds=1)] == ["x", "x"]


def test_flexible_plans_of_generated_pipelines_are_held_against_heft():
    mean, worst, *_ = (each for each in pipelines.run(starts=1, steps=30, rounds=1) if each.target)
    assert 0 < mean.value <= worst.value


def test_a_small_fleet_is_drawn_with_the_right_peak_and_its_data_and_frames_are_counted():
    figures = list(timeline.run(nodes=1000, bookings=2000, cold=1, warm=1, frames=4))
    assert [figure.unit for figure in figures if figure.target] == ["x", "kB", "x", "kB"]
    assert min(figure.value for figure in figures) > 0
