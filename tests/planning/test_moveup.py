from scheduler_svc.planning.moveup import Move, Waiter, moves


def waiter(key, amount=1, length=60, not_before=0):
    return Waiter(key, amount * length, length, not_before)


def order(*waiters):
    return [turn.key for turn in moves(waiters, soonest=0)]


def test_the_smallest_by_amount_times_time_goes_first():
    narrow, short, small = waiter("narrow", 1, 900), waiter("short", 50, 10), waiter("small", 4, 60)
    assert order(narrow, short, small) == ["small", "short", "narrow"]


def test_equals_go_by_key_however_they_are_listed():
    assert order(waiter("b"), waiter("a")) == order(waiter("a"), waiter("b")) == ["a", "b"]


def test_a_waiter_may_move_to_any_start_from_the_soonest_and_its_own_bound():
    waiters = [waiter("a", not_before=40), waiter("b", not_before=500)]
    assert list(moves(waiters, soonest=100)) == [Move("a", 100), Move("b", 500)]
