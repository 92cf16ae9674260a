"""Whether other programs took the processor."""

import os
from types import SimpleNamespace

import pytest

from specviz.host import busy


@pytest.mark.parametrize(
    ("cores", "needed", "others", "seconds", "expected"),
    [
        (2, 2, 0.0, 10, False),
        (2, 2, 0.4, 10, False),  # a browser drawing the race
        (2, 2, 0.9, 10, True),
        (2, 2, 0.9, 1, False),  # too short to tell
        (2, 1, 1.0, 10, False),
        (16, 1, 14.0, 10, False),  # a GPU needs one core
        (16, 16, 6.0, 10, True),
        (2, 8, 0.0, 10, False),  # more threads than cores is no other program's doing
    ],
)
def test_only_others_work_on_the_cores_that_are_needed_counts(monkeypatch, cores, needed, others, seconds, expected):
    clock, own = [0], min(needed, cores - others)

    def cpu_times(percpu):
        ours = [SimpleNamespace(user=clock[0] * (own + others) / cores, system=0)] * cores
        return [*ours, SimpleNamespace(user=clock[0], system=0)]  # the last is a core that this process may not use

    monkeypatch.setattr(busy.psutil, "cpu_times", cpu_times)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(cores)), raising=False)
    monkeypatch.setattr(busy, "time", SimpleNamespace(monotonic=lambda: clock[0], process_time=lambda: clock[0] * own))
    monkeypatch.setattr(busy, "MOST_LOST", 0.3)  # which conftest.py turns off
    watch = busy.Watch(needed)
    clock[0] = seconds
    assert watch.too_busy() == expected
