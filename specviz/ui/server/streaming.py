"""Streams a job's progress and results to the page, with an error message if it fails."""

import logging
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from specviz.errors import SpecvizError, TokenExpired
from specviz.record.events import Progress

DEVICE = "device"  # Gradio's concurrency id: everything that uses a model shares this queue
LONGEST_GAP = 1.0  # the most seconds between two views, however slow they are to build

Update = dict[str, Any]


def stream(
    updates: Generator[Progress | None, None, None], snapshot: Callable[[], Any], gap: float = 0.1
) -> Generator[Update, None, None]:
    """Messages of {status, view}, where `snapshot()` gives the view. An update of None has no progress to show.

    Gradio can only stop a generator at a yield, so messages keep coming, `gap` seconds apart, even when nothing
    has changed.
    """
    due = cost = 0.0
    try:
        with closing(updates):
            stage = None
            for update in updates:
                # Always send the first update of a new stage, because the next may be a long time coming.
                previous, stage = stage, update and update.stage
                if (now := time.monotonic()) >= due or stage != previous:
                    sent = _update("running", snapshot(), update)
                    # Send views less often when they are slow to build. Using the lower of the last two times ignores a
                    # one-off delay, such as a garbage collection.
                    earlier, cost = cost, time.monotonic() - now
                    due = now + max(gap, min(10 * min(earlier, cost), LONGEST_GAP))
                    yield sent
    except SpecvizError as error:
        yield _update("error", snapshot(), Progress(str(error)), expired=isinstance(error, TokenExpired))
    except Exception as error:
        logging.getLogger("specviz").exception("Unexpected failure")
        yield _update(
            "error",
            snapshot(),
            Progress(f"Something went wrong ({type(error).__name__}). The server's log has the details."),
        )
    else:
        yield _update("done", snapshot())


def _update(state: str, view: Any, progress: Progress | None = None, expired: bool = False) -> Update:
    text, fraction = (progress.text, progress.fraction) if progress else ("", None)
    return {"status": {"state": state, "text": text, "fraction": fraction, "expired": expired}, "view": view}
