"""Detects whether other programs competed for the CPU while something was being timed."""

import os
import time
from dataclasses import dataclass
from typing import Self

import psutil

NOTE = "Other programs were using the processor, so the times that were measured here are not used."
MOST_LOST = 0.3  # the share of the needed cores that others may take; the browser showing the page takes less
LEAST_SECONDS = 3  # over a shorter time, any brief spike would count as busy


@dataclass(frozen=True)
class Usage:
    seconds: float
    others: float  # CPU seconds used by other processes, on the cores that this process may use
    cores: int

    @classmethod
    def now(cls) -> Self:
        times = dict(enumerate(psutil.cpu_times(percpu=True)))
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else times
        usable = [times[core] for core in allowed if core in times] or list(times.values())
        taken = sum(getattr(each, kind, 0) for each in usable for kind in ("user", "system", "nice", "steal"))
        return cls(time.monotonic(), taken - time.process_time(), len(usable))


class Watch:
    def __init__(self, cores_needed: int) -> None:
        self._needed, self._start = cores_needed, Usage.now()

    def too_busy(self) -> bool:
        """Whether the CPU was busy on average since construction. False until `LEAST_SECONDS` have passed."""
        return time.monotonic() - self._start.seconds >= LEAST_SECONDS and not self.was_idle()

    def was_idle(self) -> bool:
        """Whether other programs left enough cores free, on average since construction, however short that time."""
        now = Usage.now()
        left = now.cores - (now.others - self._start.others) / max(now.seconds - self._start.seconds, 1e-6)
        return left >= (1 - MOST_LOST) * min(self._needed, now.cores)
