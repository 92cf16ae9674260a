"""When the page hears of work in progress, on a clock that only the test moves."""

from itertools import chain, pairwise, repeat
from types import SimpleNamespace

import pytest

from specviz.ui.server import streaming


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(streaming, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def silences(clock, view_seconds):
    """Between the messages of a minute's work in steps of 10 ms, less the time of the views themselves."""
    worked = [0.0]

    def steps():
        for _ in range(6000):
            clock.now += 0.01
            worked[0] += 0.01
            yield None

    def view():
        clock.now += next(view_seconds)
        return worked[0]

    return [later - earlier for earlier, later in pairwise(sent["view"] for sent in streaming.stream(steps(), view))]


@pytest.mark.parametrize("quick_before", [0, 1, 20])
def test_one_slow_view_does_not_freeze_the_page(clock, quick_before):
    assert max(silences(clock, chain([0.001] * quick_before, [1.0], repeat(0.001)))) < 0.12


@pytest.mark.parametrize(("cost", "rest"), [(0.05, 0.45), (0.4, 0.6)])
def test_costly_views_take_a_tenth_of_the_time_but_come_at_least_every_second(clock, cost, rest):
    found = silences(clock, repeat(cost))[1:-1]
    assert len(found) > 30 and found == pytest.approx([rest] * len(found), abs=0.011)


def test_slow_work_can_be_stopped_after_any_step(clock):
    taken = []

    def steps():
        try:
            while True:
                clock.now += 0.2
                taken.append("step")
                yield None
        finally:
            taken.append("closed")

    messages = streaming.stream(steps(), lambda: len(taken))
    assert [next(messages)["view"] for _ in range(3)] == [1, 2, 3]
    messages.close()
    assert taken == ["step"] * 3 + ["closed"]
