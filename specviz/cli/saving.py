"""Saves `--out` periodically during the work, so that a crash or a kill loses little."""

import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from specviz.errors import SpecvizError
from specviz.record.formats import Format

T = TypeVar("T")

THROTTLE_FACTOR = 20  # after a write, wait this many times its duration, so that saving stays cheap


class Autosave(Generic[T]):
    """Saves on `keep`, throttled, and again on exit. Within the block, SIGTERM acts as Ctrl-C.

    Only the write on exit can raise, so print the result inside the block. Nothing is written before the first `keep`.
    """

    def __init__(self, saved_as: Format[T], path: str | None) -> None:
        self._format, self._path = saved_as, path
        self._value: T | None = None
        self._due = 0.0
        self._handler: Any = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        return self

    @property
    def throttled(self) -> bool:
        """Whether `keep` would skip its write, because the last one was too recent."""
        return time.monotonic() < self._due

    def keep(self, value: T) -> None:
        """Saves `value` unless throttled, and remembers it for the write on exit. Call it after each new result."""
        self._value, began = value, time.monotonic()
        if self._path is None or began < self._due:
            return
        with suppress(SpecvizError, OSError):
            if Path(self._path).is_file() or not Path(self._path).exists():  # a pipe is written only once, on exit
                self._format.save(value, self._path)
        self._due = time.monotonic() + THROTTLE_FACTOR * (time.monotonic() - began)

    def __exit__(self, *exception: object) -> None:
        try:
            if self._path is not None and self._value is not None:
                self._format.save(self._value, self._path)
        finally:
            if self._handler is not None:
                signal.signal(signal.SIGTERM, self._handler)
