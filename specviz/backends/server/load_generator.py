"""A closed-loop load generator: each simulated user sends its next request as soon as its last is answered."""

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

# Users start staggered. A request takes 1-2 ms to set up, which would inflate the latency of others sent with it.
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
    """Returns the measured wave and the errors of its failed requests. Raises if the whole server has stalled."""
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
    with infrequent_gc():
        try:
            async with asyncio.TaskGroup() as group:
                for number in range(users):
                    group.create_task(user(number))
        except* Stalled as stalls:
            raise stalls.exceptions[0] from None
    # Timed from the users' mean start, since a user that has not started yet puts no load on the server.
    seconds, client_seconds = time.perf_counter() - statistics.fmean(arrivals), time.thread_time() - computed
    drafted, accepted = await engine.draft_counts([r for r in replies if not r.failure], counted) or (None, None)
    measured = Wave([_call(reply) for reply in replies], seconds, client_seconds, drafted, accepted)
    return measured, [reply.failure for reply in replies if reply.failure]


def allow_connections(users: int) -> None:
    """Raises the limit on open files to allow a socket per user. On macOS the default is only 256."""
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
def infrequent_gc() -> Iterator[None]:
    """Raises the GC threshold. At the default, GC takes a fifth of a busy client's time, and pauses every stream."""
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
        accepted=min(reply.draft_counts.accepted, 10**8) if reply.draft_counts else None,
        loops=text_loops(text) or None,
        prompt_tokens=min(reply.prompt_tokens or 0, 10**8) or None,
        one_chunk=(chunks == 1 and (reply.tokens or 0) > 2) or None,  # EOS counts as a token but has no text
    )
