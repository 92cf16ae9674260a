"""Runs HTTP streams on their own thread, so that a slow consumer of events cannot distort their timings."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Coroutine, Generator, Iterable
from typing import Any, TypeVar

Event = TypeVar("Event")
T = TypeVar("T")

TICK_SECONDS = 0.1
CLOSING_SECONDS = 2


def run_in_background(work: Coroutine[Any, Any, T], events: Callable[[], Iterable[Event]]) -> Generator[Event, None, T]:
    """Runs `work` on a thread, and yields `events()` at each tick. Closing the generator cancels `work`."""
    result: concurrent.futures.Future[T] = concurrent.futures.Future()
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def run() -> None:
        try:
            with runner:
                value = loop.run_until_complete(task)
            result.set_result(value)
        except BaseException as error:
            result.set_exception(error)

    thread = threading.Thread(target=run, name="specviz-streams", daemon=True)
    thread.start()
    try:
        while not result.done():
            yield from events()
            thread.join(TICK_SECONDS)
        return result.result()
    finally:
        if not result.done():
            with contextlib.suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(task.cancel)
            thread.join(CLOSING_SECONDS)
