"""All the code that uses Gradio's internals, which change in minor releases. So Gradio is pinned to one minor release,
and tests/ui/test_gradio_contract.py checks what we rely on. The browser side is static/js/page/queue.js.
"""

import asyncio
import uuid
from collections.abc import Callable, Coroutine, Mapping
from types import SimpleNamespace
from typing import Any

from gradio.server_messages import ProcessCompletedMessage
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from specviz.ui.server.admission import Validator, check_room, refusal
from specviz.ui.server.limits import Limits, set_current_request

# Gradio keeps unread replies in memory for up to 2,000 sessions, and a caller might never read them.
MOST_ENDED_SESSIONS = 64
LONGEST_SESSION_NAME = 200


def guard_queue(demo: Any, validators: Mapping[int, Validator], limits: Callable[[], Limits]) -> None:
    demo._queue.push = _GuardedPush(demo._queue, validators, limits)
    demo._queue.process_events = _JobTasks(demo._queue)


async def log_in(request: Request) -> Response:
    """Wraps Gradio's login route, which rejects a blank field with an error that its page does not display."""
    form = await request.form(max_files=0)
    given = SimpleNamespace(
        username=str(form.get("username", "")).strip() or "visitor", password=str(form.get("password", ""))
    )
    gradios = next(route for route in request.app.routes if getattr(route, "path", None) == "/login/")
    return await gradios.endpoint(request, given)


class _GuardedPush:
    """Replaces the queue's `push`, to validate and limit every job, whether from the page, `/race` or `/call`."""

    def __init__(self, queue: Any, validators: Mapping[int, Validator], limits: Callable[[], Limits]) -> None:
        self._queue, self._push, self._validators, self._limits = queue, queue.push, validators, limits

    async def __call__(self, body: Any, request: Request, username: str | None) -> Any:
        if body.fn_index not in self._validators or len(body.session_hash or "") > LONGEST_SESSION_NAME:
            raise refusal(400, "The request is malformed.")
        if len(body.data) != (wanted := len(self._queue.blocks.fns[body.fn_index].inputs)):
            raise refusal(400, f"The request has {len(body.data):,} values, and this endpoint takes {wanted}.")
        problem = await run_in_threadpool(self._validators[body.fn_index], body.data)
        # Nothing below yields to the event loop, so two requests cannot both take the last place in the queue.
        self._forget_ended_sessions()
        if problem:
            return True, self._fail_at_once(body.session_hash, problem), "success"
        waiting = [event for line in self._queue.event_queue_per_concurrency_id.values() for event in line.queue]
        others = [(event.session_hash, event.request) for event in waiting]
        check_room((body.session_hash, request), others, self._limits())
        return await self._push(body=body, request=request, username=username)

    def _fail_at_once(self, session: str | None, reason: str) -> str:
        """Sends a failure reply without queueing the job. A job that raises in the queue would leave its arguments in
        a reference cycle, which is seldom collected."""
        event = uuid.uuid4().hex
        session, replies = session or event, self._queue.pending_messages_per_session
        if session not in replies:
            replies[session] = asyncio.Queue()
        replies[session].put_nowait(ProcessCompletedMessage(output={"error": reason}, success=False, event_id=event))
        self._queue.pending_event_ids_session.setdefault(session, set()).add(event)
        return event

    def _forget_ended_sessions(self) -> None:
        replies = self._queue.pending_messages_per_session
        live = {event.session_hash for event in self._queue.event_ids_to_events.values()}
        for session in live & replies.keys():  # move to the end, to keep least-recently-active order
            replies[session] = replies.pop(session)
        for session in [session for session in replies if session not in live][:-MOST_ENDED_SESSIONS]:
            del replies[session]
            self._queue.pending_event_ids_session.pop(session, None)


class _JobTasks:
    """Replaces the queue's `process_events`, whose task Gradio's `/cancel` can cancel at any point.

    If cancelled before it starts, that task never frees its concurrency slot, and every later job waits for ever.
    If cancelled during cleanup, it leaks the job and its request. So the work runs in a separate task.
    """

    def __init__(self, queue: Any) -> None:
        self._queue, self._process = queue, queue.process_events
        self._running: set[asyncio.Task[None]] = set()  # the event loop holds a task only weakly

    def __call__(self, events: list[Any], *details: Any) -> Coroutine[Any, Any, None]:
        work = asyncio.create_task(self._work(events, *details))
        self._running.add(work)
        work.add_done_callback(self._running.discard)
        return _pass_on_cancellation(work)

    async def _work(self, events: list[Any], *details: Any) -> None:
        set_current_request(events[0].request)
        try:
            await self._process(events, *details)
        finally:
            for event in events:
                self._queue.event_ids_to_events.pop(event._id, None)


async def _pass_on_cancellation(work: asyncio.Task[None]) -> None:
    """Awaits `work`, so that a cancellation reaches it. Tasks start in order, so `work` has always started by then.

    A cancellation that arrives before this coroutine starts is lost, and the job runs.
    """
    await work
