"""Deduplicates slow work, such as loading a model, among concurrent callers."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Lock

from specviz.record.events import Work


@dataclass
class _UnderWay:
    work: Work[None]
    waiting: int = 0
    error: Exception | None = None


class SharedWork:
    """Callers with the same key share one generator. Any of them can advance it, so none waits for another.

    The generator is closed when its last caller leaves, which may happen on any thread.
    """

    def __init__(self) -> None:
        self._under_way: dict[Hashable, _UnderWay] = {}
        self._counting = Lock()

    def do(self, key: Hashable, start: Callable[[], Work[None]], done: Callable[[], bool]) -> Work[None]:
        """Returns once `done()` holds. It starts over if, say, the model was evicted before this caller resumed."""
        while not done():
            with self._counting:
                shared = self._under_way[key] = self._under_way.get(key) or _UnderWay(start())
                shared.waiting += 1
            try:
                # Not `yield from`: closing one caller would then close the shared generator too.
                while (step := next(shared.work, None)) is not None:
                    yield step
                if shared.error:
                    raise shared.error
            except Exception as error:
                shared.error = error
                raise
            finally:
                with self._counting:
                    shared.waiting -= 1
                    over = not shared.waiting or shared.work.gi_frame is None  # type: ignore[attr-defined]
                    if over and self._under_way.get(key) is shared:
                        del self._under_way[key]
                if over:
                    shared.work.close()
