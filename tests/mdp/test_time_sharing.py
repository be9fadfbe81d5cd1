"""When a solver gives way to another. The clock is simulated."""

import threading

import pytest

from planner.mdp.time_sharing import TUNING, Turn
from planner.runtime.driver import Progress
from planner.runtime.limits import GaveWay, Limits


@pytest.fixture
def steps_taken(monkeypatch):
    """How many steps of these durations a solver takes under a limit of 100 s."""

    def count(share, durations, steady_after=None):
        now, taken = [0.0], []
        monkeypatch.setattr("time.monotonic", lambda: now[0])
        limits = Limits(100)

        def steps():
            for number, duration in enumerate(durations, 1):
                now[0] += duration
                limits.check(0)
                yield Progress(number, str, number == len(durations))

        turn = Turn(limits, share, len(durations))
        try:
            for progress in turn.steps(steps(), lambda last: len(durations) - last.iteration):
                taken.append(progress)
                if progress.iteration == steady_after:
                    turn.become_steady()
        except GaveWay:
            return len(taken)
        return "all"

    return count


@pytest.mark.parametrize("share", [TUNING.finite_backups, TUNING.xadd_backups])
@pytest.mark.parametrize(
    ("durations", "expected"),
    [
        ([45, 1, 1, 1, 1], "all"),  # within half of the limit
        ([9] * 10, "all"),  # on course
        ([9] * 20, 5),  # not on course
        ([9] * 6 + [38, 1], 6),  # on course, until one step takes far longer
        ([60], 0),
    ],
)
def test_exact_solving_has_half_and_more_while_it_is_on_course(
    steps_taken, share, durations, expected
):
    assert steps_taken(share, durations) == expected


@pytest.mark.parametrize(
    ("durations", "expected"),
    [
        ([49] + [2] * 20, "all"),  # the first step tells nothing about the others
        ([45] + [1] * 10 + [9] + [1] * 20, "all"),  # nor does one slow step
        ([49] + [3] * 20, 2),
        ([45] + [1] * 10 + [30] + [1] * 20, 11),
    ],
)
def test_steady_steps_go_on_while_their_mean_is_on_course(steps_taken, durations, expected):
    assert steps_taken(TUNING.finite_backups, durations, steady_after=1) == expected


def test_quick_backups_go_on_although_they_cannot_end(steps_taken):
    assert steps_taken(TUNING.finite_backups, [0.5] * 150 + [9] * 999) == 150


def test_one_of_many_steps_has_a_smaller_share(steps_taken):
    assert steps_taken(TUNING.real_solver, [20] * 9) == 0
    assert steps_taken(TUNING.real_solver, [20] * 2) == "all"


@pytest.mark.parametrize(("outer", "inner", "stopped"), [(0, 99, "outer"), (99, 0, "inner")])
def test_the_share_that_is_over_gives_way_even_in_a_thread_with_no_timer(outer, inner, stopped):
    limits, seen = Limits(600), []

    def turn(name, seconds, work):
        try:
            limits.within(seconds, work)
        except GaveWay:
            seen.append(name)

    def nested():
        turn("outer", outer, lambda: turn("inner", inner, lambda: limits.budget.poll()))

    (thread := threading.Thread(target=nested)).start()
    thread.join()
    assert seen == [stopped]
    limits.budget.poll()  # the rest of the time is still there
