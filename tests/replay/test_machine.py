import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.model.scheduling import MoveUpRule
from scheduler_svc.planning import moveup
from scheduler_svc.replay.machine import Run, runs, summarise
from scheduler_svc.replay.workload import Job, Skip, read_trace, workload
from tests.replay.traces import most_cores_in_use


def job(at=0, cores=4, books=100, takes=None):
    return Job(submit=at, cores=cores, booked_s=books, run_s=takes or books)


def promised_and_actual(*jobs, **machine):
    by_job = {id(run.job): (run.promised, run.start) for run in runs(list(jobs), cores=4, **machine)}
    return [by_job[id(each)] for each in jobs]


def test_a_short_job_fills_a_gap_and_a_long_one_does_not_delay_a_promise():
    starts = promised_and_actual(job(cores=2), job(at=1), job(at=2, cores=2), job(at=3, cores=2, books=97))
    assert starts == [(0, 0), (100, 100), (200, 200), (3, 3)]


def test_time_that_is_given_back_goes_to_the_smallest_waiter_first():
    starts = promised_and_actual(job(takes=10), job(at=1, books=80), job(at=2, books=20))
    assert starts == [(0, 0), (100, 30), (180, 10)]


def test_equal_waiters_move_up_in_order_of_arrival():
    starts = promised_and_actual(job(books=1000, takes=20), *(job(at=at, books=10) for at in range(1, 13)))
    assert [start for _, start in starts[1:]] == list(range(20, 140, 10))


def test_a_waiter_moves_into_time_that_overlaps_its_own_booking():
    assert promised_and_actual(job(takes=99), job(at=1)) == [(0, 0), (100, 99)]


def test_near_keeps_a_distant_gap_for_whoever_ranks_highest_when_it_comes_near():
    running = job(cores=2, books=50_000, takes=10), job(cores=2, books=10_000)
    jobs = *running, job(at=1, books=9_000), job(at=2, books=2_000)
    assert promised_and_actual(*jobs, rule=MoveUpRule.NEAR)[2:] == [(50_000, 12_000), (59_000, 10_000)]


def test_cores_that_are_free_on_different_nodes_do_not_add_up():
    jobs = job(cores=1), job(cores=1, takes=10), job(cores=1), job(cores=1, takes=10), job(at=20, cores=2)
    assert promised_and_actual(*jobs)[-1] == (20, 20)
    assert promised_and_actual(*jobs, nodes=2)[-1] == (100, 100)


def test_a_job_wider_than_a_node_takes_whole_nodes():
    jobs = job(cores=3, takes=40), job(cores=1)
    assert promised_and_actual(*jobs)[-1] == (0, 0)
    assert promised_and_actual(*jobs, nodes=2)[-1] == (100, 40)


def test_the_replay_follows_the_turns_of_the_service(monkeypatch):
    monkeypatch.setattr(moveup, "moves", lambda waiters, now, rule: [moveup.Move(waiters[0].key, 50)])
    assert promised_and_actual(job(takes=10), job(at=1)) == [(0, 0), (100, 50)]


def test_the_figures_come_from_the_actual_starts():
    late = Run(job=job(at=10, cores=2, takes=5), promised=20, start=55)
    early = Run(job=job(at=10, cores=1, takes=50), promised=30, start=10)
    summary = summarise(workload([], cores=4), [late, early])
    assert (summary.late_starts, summary.early_starts) == (1, 1)
    assert (summary.mean_wait_s, summary.max_wait_s, summary.mean_promised_wait_s) == (22.5, 45, 15)
    assert (summary.mean_response_s, summary.mean_bounded_slowdown) == (50, 3)
    assert (summary.span_s, summary.utilisation) == (50, 0.3)


@st.composite
def jobs(draw):
    books = draw(st.integers(1, 30))
    return job(draw(st.integers(0, 40)), draw(st.integers(1, 4)), books, draw(st.integers(1, books)))


@pytest.mark.parametrize("rule", MoveUpRule)
@given(st.lists(jobs(), min_size=1, max_size=25), st.sampled_from([1, 2, 4]))
def test_every_job_runs_once_within_capacity_and_by_its_promise(rule, arrivals, nodes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(moveup, "NEAR_S", 10)
        ran = list(runs(sorted(arrivals, key=lambda each: each.submit), 4, nodes, rule))
    assert sorted(id(run.job) for run in ran) == sorted(map(id, arrivals))
    assert all(run.job.submit <= run.start <= run.promised for run in ran)
    assert most_cores_in_use(ran) <= 4


def test_the_kth_trace_meets_its_targets(shared_data):
    trace = read_trace(shared_data / "data/swf/KTH-SP2-1996.swf.gz")
    load = workload(trace.rows, trace.cores)
    ran = list(runs(load.jobs, load.cores))
    summary = summarise(load, ran)
    assert (summary.jobs, summary.skipped[Skip.ZERO_RUN_TIME].rows) == (28_481, 8)
    assert summary.late_starts == 0
    assert most_cores_in_use(ran) == 100
    assert all(run.wait_s >= 0 for run in ran)
    assert summary.mean_response_s <= 15_300
    assert summary.mean_bounded_slowdown <= 72
