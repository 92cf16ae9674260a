"""Several users on one server at once. Each sends its next request as soon as its last is answered."""

import asyncio
import gc
import statistics
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from specviz.analysis.servers import text_loops
from specviz.backends.server.connection import Stalled
from specviz.backends.server.engine import ServingEngine
from specviz.backends.server.reply import Reply
from specviz.conversation import Conversation
from specviz.errors import SpecvizError
from specviz.record.traffic import Call, Wave
from specviz.settings import Sampling

# Setting up a request takes the client a millisecond or two. All at once, each would be timed waiting for the rest.
ARRIVAL_GAP_SECONDS = 0.002
USUAL_THRESHOLDS = gc.get_threshold()
OBJECTS_BETWEEN_COLLECTIONS = 200_000
SPARE_FILES = 64


async def wave(
    engine: ServingEngine,
    users: int,
    conversations: Sequence[Conversation],
    sampling: Sampling,
    max_tokens: int,
    answered: Callable[[], None] = lambda: None,
) -> tuple[Wave, list[SpecvizError]]:
    """The wave, and why any of its requests failed. It raises if the whole server has stalled."""
    replies = [Reply() for _ in conversations]
    waiting = iter(zip(conversations, replies, strict=True))
    arrivals: list[float] = []

    async def user(number: int) -> None:
        await asyncio.sleep(number * ARRIVAL_GAP_SECONDS)
        arrivals.append(time.perf_counter())
        for conversation, reply in waiting:
            await engine.answer(conversation, sampling, max_tokens, reply)
            if isinstance(reply.failure, Stalled) and engine.connection.silent:
                raise reply.failure
            answered()

    counted = await engine.counters()
    computed = time.thread_time()
    with collecting_seldom():
        try:
            async with asyncio.TaskGroup() as group:
                for number in range(users):
                    group.create_task(user(number))
        except* Stalled as stalls:
            raise stalls.exceptions[0] from None
    # From the average arrival: a user whom the client is still holding back gives the server nothing to do.
    seconds, client_seconds = time.perf_counter() - statistics.fmean(arrivals), time.thread_time() - computed
    drafted, accepted = await engine.guesses([r for r in replies if not r.failure], counted) or (None, None)
    measured = Wave([_call(reply) for reply in replies], seconds, client_seconds, drafted, accepted)
    return measured, [reply.failure for reply in replies if reply.failure]


def allow_connections(users: int) -> None:
    """Each user holds a socket, and macOS starts a process with room for 256 files."""
    if sys.platform == "win32":
        return
    import resource

    (soft, hard), needed = resource.getrlimit(resource.RLIMIT_NOFILE), users + SPARE_FILES
    if 0 <= hard < needed:
        raise SpecvizError(
            f"{users:,} users need {needed:,} open files, and this process may have only {hard:,}. Raise ulimit -n."
        )
    roomy = 2 * needed if hard < 0 else min(2 * needed, hard)  # a closed socket is freed a little later
    if 0 <= soft < roomy:
        resource.setrlimit(resource.RLIMIT_NOFILE, (roomy, hard))


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """At Python's usual pace, collecting garbage takes a fifth of a busy client's time, and halts every stream."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*USUAL_THRESHOLDS)


def _call(reply: Reply) -> Call:
    if reply.failure:
        return Call(reply.seconds, error=str(reply.failure))
    text, chunks = reply.text, sum(bool(piece.text) for piece in reply.pieces)
    return Call(
        reply.seconds,
        first_token_seconds=reply.pieces[0].seconds,
        tokens=reply.tokens,
        characters=len(text),
        checksum=zlib.crc32(text.encode()),
        cached_tokens=min(reply.cached_tokens or 0, 10**8) or None,
        accepted=min(reply.guesses.accepted, 10**8) if reply.guesses else None,
        loops=text_loops(text) or None,
        prompt_tokens=min(reply.prompt_tokens or 0, 10**8) or None,
        one_chunk=(chunks == 1 and (reply.tokens or 0) > 2) or None,  # the end of text is a token with no chunk
    )
